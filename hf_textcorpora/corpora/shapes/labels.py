"""The optional `label` column: int64 for whole numbers, float64 for other numbers, and strings for words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import WiderColumns
from hf_textcorpora.corpora.readers.request import LINE, Request

# From the narrowest to the widest.
LABEL_TYPES = {"none": None, "int": "int64", "float": "float64", "string": "string"}
WHOLE = r"^-?\d{1,18}$"
NUMBER = r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
MISSING = pa.array(["", "nan", "na", "n/a", "null", "none"])


def label_type_of(table: pa.Table) -> str:
    if "label" not in table.column_names or table["label"].null_count == len(table):
        return "none"
    labels = _spelled(table["label"])
    if not pa.types.is_string(labels.type):
        return "float" if pa.types.is_floating(labels.type) else "int"
    numbers = _matches(labels, NUMBER)
    if labels.null_count == len(labels):
        return "none"
    # "true" and "false" beside "unsure" are words.
    has_words = numbers.sum() + labels.null_count < len(labels)
    if has_words and not (numbers & _matches(one_chunk(table["label"]).cast(pa.string()), r"\d")).any():
        return "string"
    return "int" if _matches(labels, WHOLE)[numbers].all() else "float"


def with_labels(table: pa.Table, sides: Sequence[str], label_type: str, request: Request, fixed: bool) -> pa.Table:
    """The sides and, unless `label_type` is "none", the label. A record without one gets null."""
    order, found = list(LABEL_TYPES), label_type if fixed else label_type_of(table)
    # Words among numbers are an error, wherever in the file they stand.
    if order.index(found) > order.index(label_type) and (found != "string" or label_type == "none"):
        raise WiderColumns(
            f"{request.where(table[LINE][0].as_py())} or later has {found} labels, unlike the first records. "
            f'Pass label_type="{found}".',
            found,
        )
    if label_type == "none":
        return table.select(sides)
    if label_type == "string":
        given = table["label"] if "label" in table.column_names else pa.nulls(len(table))
        words = pc.utf8_trim_whitespace(given.cast(pa.string()))
        return table.select(sides).append_column("label", pc.if_else(pc.equal(words, ""), None, words))
    labels = _spelled(table["label"]) if "label" in table.column_names else pa.nulls(len(table), pa.int64())
    if label_type == "int" and pa.types.is_floating(labels.type):
        labels = labels.cast(pa.string())
    if pa.types.is_string(labels.type):
        good = _matches(labels, WHOLE if label_type == "int" else NUMBER) | np.asarray(labels.is_null())
        for row in (~good).nonzero()[0].tolist():
            shown = printable(str(table["label"][row])[:40])
            request.broken(
                table[LINE][row].as_py(),
                f"the label '{shown}' is not a number like the others ({label_type}); to keep it, pass "
                f'label_type="string"',
            )
        table, labels = table.filter(good), labels.filter(good)
    return table.select(sides).append_column("label", labels.cast(LABEL_TYPES[label_type], safe=False))


def _spelled(column: pa.ChunkedArray) -> pa.Array:
    """Numbers as they are, and text in the one spelling that Arrow casts."""
    labels = one_chunk(column)
    if pa.types.is_integer(labels.type) or pa.types.is_floating(labels.type):
        return labels
    labels = pc.utf8_lower(pc.utf8_trim_whitespace(labels.cast(pa.string())))
    # `1,000` could be one or a thousand, so it stays as it is and is refused.
    spellings = [("^true$", "1"), ("^false$", "0"), (r"^\+", ""), ("^\u2212", "-")]
    spellings += [(r"^(-?\d+),(\d{1,2}|\d{4,})$", r"\1.\2"), (r"^(-?0),(\d+)$", r"\1.\2")]
    if not _matches(labels, NUMBER).all():
        for pattern, replacement in spellings:
            labels = pc.replace_substring_regex(labels, pattern, replacement)
    return pc.if_else(pc.is_in(labels, MISSING), None, labels)


def _matches(labels: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(labels, pattern).fill_null(False))
