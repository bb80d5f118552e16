"""What the collators share: reading rows of any kind as columns, and fitting them to one width."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.batching.tensors import check_tensor_kind, converter
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import Layout, cut_together, without_padding
from hf_textcorpora.steps.row_batch import RowBatch
from hf_textcorpora.tally import logger
from hf_textcorpora.tokenization.specials import Specials

Columns = Mapping[str, Any]


class Shaping(TypedDict, total=False):
    length: int | None
    pad_to_multiple_of: int | None
    padding_side: str
    return_tensors: str


class Collator:
    def __init__(self, tokenizer: Any, **shaping: Unpack[Shaping]) -> None:
        if unknown := shaping.keys() - Shaping.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} takes no argument {unknown.pop()!r}.")
        # Trainer saves this beside the model.
        self.tokenizer = tokenizer
        self.specials = Specials() if tokenizer is None else Specials.of(tokenizer)
        self.length, self.pad_to_multiple_of = shaping.get("length"), shaping.get("pad_to_multiple_of")
        self.padding_side = shaping.get("padding_side", "right")
        self.return_tensors = shaping.get("return_tensors", "pt")
        check_count("length", self.length, optional=True)
        check_count("pad_to_multiple_of", self.pad_to_multiple_of, optional=True)
        check_choice("padding_side", self.padding_side, ("right", "left"))
        check_tensor_kind(self.return_tensors)
        # In this process. A DataLoader's workers count and log their own.
        self.rows_cut = 0

    def __call__(self, rows: Sequence[Any] | Columns) -> dict[str, Any]:
        convert = converter(self.return_tensors)
        columns = _columns_of(rows)
        if "attention_mask" in columns:
            # It is read twice: to undo earlier padding, and to tell that padding's side.
            columns = {**columns, "attention_mask": as_ragged(columns, "attention_mask")}
        batch = self.collate(columns)
        return {name: convert(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}

    def collate(self, columns: Columns) -> dict[str, Any]:
        raise NotImplementedError

    def untokenized(self, columns: Columns) -> ValueError:
        return ValueError(
            f"{type(self).__name__} needs input_ids, but the rows have {list(columns)}. "
            "Tokenize them first: apply(dataset, Tokenize(tokenizer)), or TokenizePairs or TokenizeDialog."
        )

    def tokens(self, columns: Columns, *aligned: str) -> dict[str, Ragged]:
        """`input_ids` and those of the `aligned` columns that the rows have, with any earlier padding undone."""
        if "input_ids" not in columns:
            raise self.untokenized(columns)
        found = {
            name: as_ragged(columns, name) for name in ("input_ids", "attention_mask", *aligned) if name in columns
        }
        for name, rows in found.items():
            if name != "input_ids" and not rows.aligned_with(found["input_ids"]):
                raise ValueError(
                    f"{type(self).__name__} needs {name} as long as input_ids. Translation pairs take Seq2SeqCollator."
                )
        return without_padding(found)

    def cut(self, tokens: dict[str, Ragged], specials: Specials | None) -> dict[str, Ragged]:
        """To `length`. With `specials`, rows keep their closing ids."""
        if self.length is None:
            return tokens
        tokens, over = cut_together(tokens, self.length, specials)
        self.count_cuts(over)
        return tokens

    def count_cuts(self, over: int) -> None:
        if over and not self.rows_cut:
            name = type(self).__name__
            logger.warning("%s: %d rows of a batch cut to length=%d. Its rows_cut counts on.", name, over, self.length)
        self.rows_cut += over

    def layout(self, rows: Ragged, side: str | None = None, least: int = 0) -> Layout:
        lengths = rows.lengths
        width = self.length or max(int(lengths.max(initial=0)), least)
        if self.pad_to_multiple_of:
            width += -width % self.pad_to_multiple_of
        return Layout(lengths, width, side or self.padding_side)

    def input_layout(self, ids: Ragged, columns: Columns) -> Layout:
        """Rows that came padded keep their width and their side."""
        if "attention_mask" not in columns:
            return self.layout(ids)
        mask = columns["attention_mask"]
        return self.layout(ids, None if mask.first(1).all() else "left", int(mask.lengths.max()))

    def inputs(self, ids: Ragged, layout: Layout, position_offset: int | None = 0) -> dict[str, Any]:
        """Left padding would shift the positions that a model counts for itself, so it brings `position_ids`."""
        batch = {
            "input_ids": layout.pad(ids.values, self.specials.padding),
            "attention_mask": layout.real.astype(np.int64),
        }
        if layout.side == "left" and position_offset is not None:
            batch["position_ids"] = layout.pad(ids.positions() + position_offset, 0)
        return batch


def _columns_of(rows: Sequence[Any] | Columns) -> Columns:
    if isinstance(rows, RowBatch) and rows.columns is not None:
        return rows.columns
    if isinstance(rows, Mapping):
        return rows
    if not len(rows):
        raise ValueError("A batch needs at least one row.")
    if not isinstance(rows[0], Mapping):
        return {"input_ids": rows}
    try:
        return {name: [row[name] for row in rows] for name in rows[0]}
    except KeyError as error:
        raise ValueError(f"Only some rows of the batch have the column {error}.") from None


def as_ragged(columns: Columns, name: str, dtype: type = np.int64) -> Ragged:
    column = columns[name]
    try:
        return column if isinstance(column, Ragged) else Ragged.from_rows(column, dtype)
    except (TypeError, ValueError):
        raise ValueError(f"Column {name!r} must hold a list of numbers in every row.") from None
