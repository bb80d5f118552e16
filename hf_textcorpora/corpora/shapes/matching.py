"""The shape of a dataset that we did not load, told from its columns and from what the user declares of them."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from datasets import Features

from hf_textcorpora.corpora.readers.chat_records import BESIDE, LAYOUT_NAMES
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.dialogs import Dialogs
from hf_textcorpora.corpora.shapes.documents import Documents
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.corpora.shapes.translations import Translations

# Each shape that columns can tell, and the names that it goes by.
COLUMNS: dict[type[Shape], tuple[str, ...]] = {
    Documents: ("text",),
    Dialogs: ("post", "response"),
    Translations: ("translation",),
    Conversations: tuple(name for name in LAYOUT_NAMES if name != "post"),
}
IN_MESSAGES = {"role", "content"}
OUR_NAMES = {*BESIDE, *IN_MESSAGES, *(name for names in COLUMNS.values() for name in names)}


def renamed_paths(schema: pa.Schema, options: Mapping[str, Any]) -> dict[str, str]:
    """From our paths to the user's. Keys of `columns` that are not our names are languages."""
    columns = options.get("columns") or {}
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns.values()):
        raise ValueError(
            f"columns maps the expected column names to yours, like {{'text': 'content'}}; got {columns!r}."
        )
    languages = options.get("languages") or [name for name in columns if name not in OUR_NAMES]
    if len(languages) not in (0, 2) or not columns.keys() <= {*OUR_NAMES, *languages}:
        raise ValueError(
            f"The keys of columns= are among {sorted(OUR_NAMES)}, or are two languages; got {list(columns)}."
        )
    names = {ours: theirs for ours, theirs in columns.items() if ours in OUR_NAMES - IN_MESSAGES and ours != theirs}
    if not columns.keys().isdisjoint(languages) or (languages and set(languages) <= set(schema.names)):
        names |= {f"translation.{language}": columns.get(language, language) for language in languages}
    return names


def shape_of(features: Features, options: Mapping[str, Any]) -> Shape:
    declared = set(options.get("columns") or ())
    if others := [name for name in options.get("columns") or () if name not in OUR_NAMES]:
        options = {"languages": others} | {name: value for name, value in options.items() if value is not None}
    declared |= {"translation"} if options.get("languages") else set()
    named = {kind: len(declared.intersection(names)) for kind, names in COLUMNS.items()}
    kinds = [kind for kind, count in named.items() if count == max(named.values())]
    found = [shape for kind in kinds if (shape := kind.of_rows(features, options)) is not None]
    if len(found) > 1:
        picks = " or ".join(
            f"columns={ {name: name for name in COLUMNS[type(shape)] if name in features} }" for shape in found
        )
        raise ValueError(f"These rows could be {' or '.join(shape.name for shape in found)}. Pass {picks}.")
    if not found:
        wanted = "; ".join(
            f"{' and '.join(map(repr, COLUMNS[kind][: 1 if kind is Conversations else 2]))} for {kind.name}"
            for kind in kinds
        )
        raise ValueError(
            f"The dataset has the columns {list(features)}, and needs {wanted}. "
            "Map these names to your columns, as in columns={'text': 'content'}."
        )
    return found[0]
