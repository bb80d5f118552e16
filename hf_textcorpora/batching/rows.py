"""A batch as columns, which is how our collators read it, and as rows, which is how any other does."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Number
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged, flattened, is_list
from hf_textcorpora.core.sequences import is_ids

# Each column is a `Ragged`, an array or a list.
BatchColumns = Mapping[str, Any]


def holds_ids(column: pa.ChunkedArray) -> bool:
    """Lists of whole numbers, with no null in or among them."""
    kind = column.type
    if not is_list(kind) or not pa.types.is_integer(kind.value_type) or column.null_count:
        return False
    return not any(chunk.values.null_count for chunk in column.chunks)


def columns_of_table(table: pa.Table) -> BatchColumns:
    named = zip(table.column_names, table.columns, strict=True)
    return {name: Ragged.from_arrow(cells) if holds_ids(cells) else cells.to_pylist() for name, cells in named}


def columns_of_rows(rows: Sequence[Any] | BatchColumns) -> BatchColumns:
    if isinstance(rows, Mapping):
        return rows
    if isinstance(rows, Rows) and rows.are_unchanged():
        return rows.columns
    if not len(rows):
        raise ValueError("A batch needs at least one row.")
    if not isinstance(rows[0], Mapping):
        return {"input_ids": rows}
    if len(names := set().union(*rows)) * len(rows) != sum(map(len, rows)):
        raise ValueError(f"Only some rows of the batch have the column {min(names - names.intersection(*rows))!r}.")
    return {name: [row[name] for row in rows] for name in rows[0]}


class Rows(list[dict[str, Any]]):
    """An ordinary list of ordinary rows. It keeps the columns that they were made from, for our collators."""

    def __init__(self, columns: BatchColumns) -> None:
        self.columns = columns
        # Each column's values in one flat list, by which an edit of the rows is noticed.
        self._values = {name: _flat_list(column) for name, column in columns.items()}
        for place, (name, column) in enumerate(columns.items()):
            cells = self._values[name]
            if isinstance(column, Ragged):
                cells = [cells[start:stop] for start, stop in pairwise(column.offsets.tolist())]
            if not place:
                super().__init__([{name: cell} for cell in cells])
                continue
            for row, cell in zip(self, cells, strict=True):
                row[name] = cell

    def are_unchanged(self) -> bool:
        try:
            return sum(map(len, self)) == len(self) * len(self.columns) and all(map(self._is_unchanged, self.columns))
        except (KeyError, TypeError, ValueError):
            return False

    def _is_unchanged(self, name: str) -> bool:
        cells, column = list(map(itemgetter(name), self)), self.columns[name]
        if not isinstance(column, Ragged):
            return cells == self._values[name]
        return list(map(len, cells)) == column.lengths.tolist() and flattened(cells) == self._values[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _flat_list(column: Ragged | np.ndarray | list[Any]) -> list[Any]:
    if isinstance(column, list):
        return column
    return (column.values if isinstance(column, Ragged) else column).tolist()


def as_ragged(columns: BatchColumns, name: str, dtype: type = np.int64) -> Ragged:
    column = columns[name]
    try:
        return column if isinstance(column, Ragged) else Ragged.from_rows(column, dtype)
    except (TypeError, ValueError):
        raise ValueError(f"Column {name!r} must hold a list of numbers in every row.") from None


def as_numbers(columns: BatchColumns, name: str) -> Ragged:
    """Floats stay floats."""
    if isinstance(columns[name], Ragged) or is_ids(name):
        return as_ragged(columns, name)
    rows = as_ragged(columns, name, np.float64)
    whole_numbers = np.asarray(_first_cell(columns[name])).dtype.kind != "f" and (rows.values % 1 == 0).all()
    return rows.astype(np.int64) if whole_numbers else rows


def row_values(columns: BatchColumns, name: str) -> Any:
    """Numbers, and vectors of one size, are stacked. Anything else stays a list."""
    column = columns[name]
    if holds_lists(column):
        rows = as_numbers(columns, name)
        if (rows.lengths != rows.lengths[0]).any():
            return rows.tolist()
        return rows.values.reshape(len(rows), rows.lengths[0]).astype(tensor_type(rows.values))
    if isinstance(column, list) and any(cell is None for cell in column) and any(map(_is_number, column)):
        raise ValueError(
            f"Column {name!r} is null in some rows of the batch. Give it a value, or filter those rows out."
        )
    if not _is_number(column[0]):
        return list(column)
    return (stacked := np.asarray(column)).astype(tensor_type(stacked))


def holds_lists(column: Any) -> bool:
    """Lists of numbers."""
    if isinstance(column, Ragged):
        return True
    first = next((cell for cell in column if cell is not None), None)
    return (isinstance(first, list | tuple) or getattr(first, "ndim", 0) == 1) and _is_number(_first_cell(column))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Number) or (getattr(cell, "ndim", None) == 0 and not isinstance(cell, str))


def _first_cell(column: Any) -> Any:
    """The first cell of the first row that has one."""
    return next((row[0] for row in column if row is not None and len(row)), 0)


def tensor_type(values: np.ndarray) -> type:
    return np.float32 if values.dtype.kind == "f" else np.int64
