"""Cutting and padding, for `Pad` and every collator. Padding is told by length, never by id."""

from collections.abc import Mapping

import numpy as np

from hf_textcorpora.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.tokenization.specials import Specials

IGNORED = -100


class Layout:
    """Where rows of these lengths lie in a matrix of `width` columns."""

    def __init__(self, lengths: np.ndarray, width: int, side: str = "right") -> None:
        self.side = side
        self.shape = (len(lengths), width)
        columns = np.arange(width) if side == "right" else np.arange(width - 1, -1, -1)
        self.real = columns < lengths[:, None]

    def pad(self, values: np.ndarray, fill: float, dtype: type = np.int64) -> np.ndarray:
        if len(values) == self.real.size:
            return values.astype(dtype).reshape(self.shape)
        matrix: np.ndarray = np.empty(self.shape, dtype)
        matrix.fill(fill)
        matrix[self.real] = values
        return matrix


def fill_for(name: str, pad_id: int) -> int:
    if name == "labels":
        return IGNORED
    return pad_id if holds_token_ids(name) else 0


def holds_token_ids(name: str) -> bool:
    return name.endswith("_ids") and name not in ("position_ids", "token_type_ids")


def closing_counts(ids: Ragged, specials: Specials) -> np.ndarray:
    """How many ids at the end of each row close it, and so must outlive a cut."""
    last = ids.last(-1)
    counts = (last == specials.end).astype(np.int64)
    if specials.suffix:
        counts[last == specials.suffix[-1]] = len(specials.suffix)
    return np.minimum(counts, ids.lengths)


def cut(rows: Ragged, length: int, closing: np.ndarray | None = None) -> Ragged:
    """[1, 5, 6, 7, 2] to a length of 4, with one closing id, is [1, 5, 6, 2]."""
    lengths = np.minimum(rows.lengths, length)
    offsets = offsets_of(lengths)
    kept = Ragged(span_indices(rows.starts, lengths, offsets), offsets)
    if closing is not None:
        in_tail = kept.positions() >= (lengths - closing).repeat(lengths)
        kept.values += in_tail * (rows.lengths - lengths).repeat(lengths)
    return kept.with_values(rows.values.take(kept.values))


def cut_together(
    columns: Mapping[str, Ragged], length: int, specials: Specials | None
) -> tuple[dict[str, Ragged], int]:
    """Each column cut to `length`, and the number of rows that were. With `specials`, rows keep their closing ids."""
    over = np.logical_or.reduce([rows.lengths > length for rows in columns.values()])
    if not over.any():
        return dict(columns), 0
    ids = columns.get("input_ids")
    result = {}
    for name, rows in columns.items():
        closing = closing_counts(rows, specials) if specials else None
        if closing is not None and specials and ids is not None and not holds_token_ids(name):
            # What is aligned with the ids must lose the same places.
            closing = np.where(rows.lengths == ids.lengths, closing_counts(ids, specials), closing)
        result[name] = cut(rows, length, closing)
    return result, int(over.sum())


def without_padding(columns: Mapping[str, Ragged]) -> dict[str, Ragged]:
    """Undo earlier padding, by `attention_mask`, which is taken out."""
    mask = columns.get("attention_mask")
    rest = {name: rows for name, rows in columns.items() if name != "attention_mask"}
    if mask is None or mask.values.all():
        return rest
    real = mask.values.nonzero()[0]
    return {name: rows.select(real) if rows.aligned_with(mask) else rows for name, rows in rest.items()}
