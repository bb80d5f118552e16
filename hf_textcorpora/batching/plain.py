"""`PaddingCollator`, for any model that is not a language model, such as two towers or a classifier."""

from dataclasses import replace
from numbers import Number
from typing import Any, Unpack

import numpy as np

from hf_textcorpora.batching.collator import Collator, Columns, Shaping, as_ragged
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import fill_for, holds_token_ids, without_padding


class PaddingCollator(Collator):
    """post_ids [5, 6] and [7], with label 1 and 0, become

    post_ids [[5, 6], [7, pad]]    post_mask [[1, 1], [1, 0]]    label [1, 0]
    """

    def __init__(
        self, tokenizer: Any, *, pad_id: int | None = None, batch_first: bool = True, **shaping: Unpack[Shaping]
    ) -> None:
        if tokenizer is None and pad_id is None:
            raise ValueError("PaddingCollator needs a tokenizer or pad_id.")
        super().__init__(tokenizer, **shaping)
        if pad_id is not None:
            self.specials = replace(self.specials, pad=pad_id)
        self.batch_first = batch_first

    def collate(self, columns: Columns) -> dict[str, Any]:
        sequences = {name: _numbers(columns, name) for name, column in columns.items() if _holds_sequences(column)}
        if not any(map(holds_token_ids, sequences)):
            raise self.untokenized(columns)
        batch: dict[str, Any] = {}
        tokens = self.cut(without_padding(sequences), self.specials)
        ids = tokens.pop("input_ids", None)
        if ids is not None:
            beside_ids = self.input_layout(ids, columns)
            batch = self.inputs(ids, beside_ids)
        for name, rows in tokens.items():
            layout = beside_ids if ids is not None and rows.aligned_with(ids) else self.layout(rows)
            batch[name] = layout.pad(rows.values, fill_for(name, self.specials.padding), _tensor_type(rows.values))
            if holds_token_ids(name):
                batch.setdefault(f"{name.removesuffix('_ids')}_mask", layout.real.astype(np.int64))
        if not self.batch_first:
            batch = {name: np.ascontiguousarray(matrix.T) for name, matrix in batch.items()}
        return batch | row_values(columns)


def row_values(columns: Columns) -> dict[str, Any]:
    """The columns that are not sequences of numbers. Numbers are stacked, and anything else stays a list."""
    values: dict[str, Any] = {}
    for name, column in columns.items():
        if _holds_sequences(column):
            continue
        if isinstance(column, list) and any(cell is None for cell in column) and any(map(_is_number, column)):
            raise ValueError(f"Column {name!r} is null in some rows of the batch. Fill it, or filter those rows out.")
        stacked = np.asarray(column) if _is_number(column[0]) else None
        values[name] = list(column) if stacked is None else stacked.astype(_tensor_type(stacked))
    return values


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Number) or (getattr(cell, "ndim", None) == 0 and not isinstance(cell, str))


def _first_cell(column: Any) -> Any:
    """The first cell of the first row that has one."""
    return next((row[0] for row in column if row is not None and len(row)), 0)


def _holds_sequences(column: Any) -> bool:
    if isinstance(column, Ragged):
        return True
    first = column[0]
    return (isinstance(first, list | tuple) or getattr(first, "ndim", 0) == 1) and _is_number(_first_cell(column))


def _numbers(columns: Columns, name: str) -> Ragged:
    if isinstance(columns[name], Ragged) or holds_token_ids(name):
        return as_ragged(columns, name)
    rows = as_ragged(columns, name, np.float64)
    whole_numbers = np.asarray(_first_cell(columns[name])).dtype.kind != "f" and (rows.values % 1 == 0).all()
    return rows.astype(np.int64) if whole_numbers else rows


def _tensor_type(values: np.ndarray) -> type:
    return np.float32 if values.dtype.kind == "f" else np.int64
