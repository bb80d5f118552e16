"""A sequence of tokens with the columns that have a value for each, which are cut and padded as one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices

IGNORED = -100
# For each row that holds several sequences, their lengths.
EDGES = "seq_lengths"
# Where these are 0, a token is context and not a target.
TARGET_MASKS = ("completion_mask", "assistant_masks")
Side = Literal["right", "left"]


def is_ids(name: str) -> bool:
    return name.endswith("_ids") and not name.endswith(("position_ids", "token_type_ids"))


def is_labels(name: str) -> bool:
    return name == "labels" or name.endswith("_labels")


class Layout:
    """Where rows of these lengths lie in a matrix of `width` columns. Padding is told by length, never by id."""

    def __init__(self, lengths: np.ndarray, width: int, side: Side = "right") -> None:
        self.side = side
        self.shape = (len(lengths), width)
        if lengths.min(initial=width) == width:
            self.real = np.ones(self.shape, bool)
        else:
            self.real = (np.arange(width) if side == "right" else np.arange(width - 1, -1, -1)) < lengths[:, None]

    def pad(self, values: np.ndarray, fill: float, dtype: type = np.int64) -> np.ndarray:
        if len(values) == self.real.size:
            return values.astype(dtype).reshape(self.shape)
        matrix: np.ndarray = np.empty(self.shape, dtype)
        matrix.fill(fill)
        matrix[self.real] = values
        return matrix


@dataclass(slots=True)
class TokenSequence:
    """`columns` are without padding. The one called `name` holds the tokens: ids, or the labels of a decoder."""

    name: str
    columns: dict[str, Ragged]
    # The column that tells its padding. Labels have none, since -100 tells theirs.
    mask_name: str | None = None
    # The width and the side of the padding that the rows came with.
    width: int = 0
    side: Side | None = None

    @classmethod
    def unpadded(cls, name: str, columns: dict[str, Ragged], mask_name: str) -> "TokenSequence":
        """From columns of equal lengths. The mask, if it is among them, is used up."""
        if (mask := columns.pop(mask_name, None)) is None:
            return cls(name, columns, mask_name)
        width = int(mask.lengths.max(initial=0))
        if mask.values.all():
            return cls(name, columns, mask_name, width)
        real = mask.values.nonzero()[0]
        side: Side | None = "left" if ((mask.first(1) == 0) & (mask.last(0) != 0)).any() else None
        return cls(name, {member: rows.select(real) for member, rows in columns.items()}, mask_name, width, side)

    @classmethod
    def of_labels(cls, name: str, columns: dict[str, Ragged]) -> "TokenSequence":
        """Without the -100 before the first label and after the last."""
        labels = columns[name]
        if labels.values.min(initial=0) != IGNORED:
            return cls(name, columns)
        scored = labels.with_values(labels.positions()).filter(labels.values != IGNORED)
        first = scored.first(0)
        bare = {
            member: rows.spans(rows.starts + first, scored.last(-1) + 1 - first) for member, rows in columns.items()
        }
        return cls(name, bare, None, int(labels.lengths.max()), "left" if first.any() else None)

    @property
    def tokens(self) -> Ragged:
        return self.columns[self.name]

    @property
    def is_packed(self) -> bool:
        """Whether positions start again inside a row."""
        positions = self.columns.get("position_ids")
        return positions is not None and bool(self._openings().sum() > np.count_nonzero(positions.lengths))

    def _openings(self) -> np.ndarray:
        positions = self.columns["position_ids"]
        opens = np.append(positions.values == 0, True)
        opens[positions.offsets] = True
        return opens[:-1]

    def edges(self) -> Ragged:
        """For each row, the lengths of the sequences that are packed in it."""
        tokens = self.tokens
        starts = self._openings().nonzero()[0]
        return Ragged(np.diff(starts, append=len(tokens.values)).astype(np.int32), starts.searchsorted(tokens.offsets))

    def take_positions_from(self, edges: Ragged) -> None:
        """`SFTTrainer` keeps `seq_lengths` and drops `position_ids`, and may have cut the rows since."""
        lengths, inner = self.tokens.lengths, offsets_of(edges.values)
        positions = Ragged(Ragged(np.empty(inner[-1], bool), inner).positions(), inner[edges.offsets])
        if (positions.lengths < lengths).any():
            raise ValueError(f"{EDGES} must add up to the length of {self.name} in every row.")
        self.columns["position_ids"] = positions.spans(positions.starts, lengths).astype(np.int32)

    def fill(self, member: str, pad_id: int) -> int:
        if is_labels(member):
            return IGNORED
        return pad_id if member == self.name else int(member.endswith("special_tokens_mask"))

    def cut(self, length: int, closing: np.ndarray | None = None) -> "TokenSequence":
        """[1, 5, 6, 7, 2] to a length of 4, with one `closing` token to keep, is [1, 5, 6, 2].

        The text of a row that is cut has not ended, so the closing tokens that it keeps are no targets.
        """
        tokens = self.tokens
        lengths = np.minimum(tokens.lengths, length)
        offsets = offsets_of(lengths)
        head = places = span_indices(tokens.starts, lengths, offsets)
        if closing is not None:
            in_tail = Ragged(head, offsets).positions() >= (lengths - closing).repeat(lengths)
            places = head + in_tail * (tokens.lengths - lengths).repeat(lengths)
        columns = {}
        for member, rows in self.columns.items():
            values = rows.values.take(head if member.endswith("position_ids") else places)
            if is_labels(member) or member in TARGET_MASKS:
                values[places != head] = self.fill(member, 0)
            columns[member] = Ragged(values, offsets)
        return replace(self, columns=columns)


def cut_sequences(
    sequences: list[TokenSequence], length: int, closing_of: Callable[[Ragged], np.ndarray] | None
) -> tuple[list[TokenSequence], int]:
    """Each cut to `length`, and the number of rows that were. With `closing_of`, ids keep their closing tokens."""
    over = np.logical_or.reduce([sequence.tokens.lengths > length for sequence in sequences])
    if not over.any():
        return sequences, 0
    cut = [
        sequence.cut(length, closing_of(sequence.tokens) if closing_of and sequence.mask_name else None)
        for sequence in sequences
    ]
    return cut, int(over.sum())
