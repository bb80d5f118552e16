"""The columns of a mixture whose sources do not all have the same."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
from datasets import ClassLabel, Features, Value

from hf_textcorpora.core.columns import has_usual_name
from hf_textcorpora.core.sequences import EDGES

READ_BY_MODELS = ("text", "post", "response", "translation", "messages")


def features_of_all(sources: Mapping[str, Features]) -> Features:
    """Every column of any source, in a type that holds the values of all."""
    found = Features()
    for name in dict.fromkeys(name for features in sources.values() for name in features):
        having = [features[name] for features in sources.values() if name in features]
        lacking = [source for source, features in sources.items() if name not in features]
        if lacking and (has_usual_name(name) or name in (*READ_BY_MODELS, EDGES)) and not _is_beside(name, sources):
            raise ValueError(
                f"mix needs the same columns for the model in all sources, and {lacking[0]!r} has no {name!r}."
            )
        found[name] = having[0] if all(feature == having[0] for feature in having) else _widest(name, having)
    if not any(all(name in features for features in sources.values()) for name in found):
        raise ValueError("mix needs the same columns for the model in all sources, and these share none.")
    return found


def _is_beside(name: str, sources: Mapping[str, Features]) -> bool:
    """Whether it is text that stands beside another text or ids, which all sources have."""
    return name in READ_BY_MODELS and any(
        all(main in it for it in sources.values()) for main in (*READ_BY_MODELS, "input_ids")
    )


def _widest(name: str, features: list[Any]) -> Any:
    if any(isinstance(feature, ClassLabel) for feature in features):
        raise ValueError(f"mix needs the same classes in all sources, and they differ in {name!r}.")
    schemas = [Features({name: feature}).arrow_schema.remove_metadata() for feature in features]
    with suppress(pa.ArrowException):
        return Features.from_arrow_schema(pa.unify_schemas(schemas, promote_options="permissive"))[name]
    if any(pa.types.is_nested(schema.types[0]) for schema in schemas):
        raise ValueError(
            f"The column {name!r} has incompatible types in different sources. Remove or rename it in one source."
        )
    return Value("string")
