"""The batches that plain `map` hands to a function, as Arrow tables, and results in the forms that it takes back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from datasets.formatting.formatting import LazyBatch

NOT_A_BATCH = "A step takes a batch of rows: use apply(dataset, step) or dataset.map(step, batched=True)."


def as_result(
    batch: Mapping[str, Any], columns: dict[str, pa.Array], rows: np.ndarray | None, gone: Sequence[str]
) -> dict[str, Any]:
    """New `columns` for `map`. Of the batch's own, those in `gone` go and the others follow `rows`."""
    if not isinstance(batch, LazyBatch):
        return {name: column.to_pylist() for name, column in columns.items()}
    # `map` merges our result into this batch, and then takes `remove_columns` out of the batch.
    for name in batch.pa_table.column_names:
        if name in gone:
            del batch[name]
        elif rows is not None:
            batch[name] = batch.pa_table[name].take(rows)
    return {name: _ArrowColumn(column) for name, column in columns.items()}


def as_table(batch: Any, paths: Sequence[str] | None) -> pa.Table:
    """Of a dict, only the columns that hold `paths` are converted, if any are given."""
    if isinstance(batch, pa.Table):
        return batch
    if isinstance(batch, LazyBatch):
        return batch.pa_table
    if not isinstance(batch, Mapping) or any(isinstance(column, str | Mapping) for column in batch.values()):
        raise TypeError(NOT_A_BATCH)
    names = [name for name in batch if paths and any(name in (path, path.partition(".")[0]) for path in paths)]
    table = pa.table({name: _as_array(batch[name]) for name in names or batch})
    if not paths and "input_ids" in table.column_names and pa.types.is_integer(table["input_ids"].type):
        raise TypeError(NOT_A_BATCH)
    return table


def _as_array(column: Any) -> pa.Array:
    if hasattr(column, "tolist"):
        column = column.tolist()
    if len(column) and hasattr(column[0], "tolist"):
        column = [cell.tolist() for cell in column]
    return pa.array(column)


class _ArrowColumn(list[Any]):
    """An Arrow array that `map` accepts as a list and writes without making a Python object of each token.

    Returning a table would be as fast, but then `map` ignores `remove_columns`.
    """

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self.array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        found = self.array[index]
        return found.to_pylist() if isinstance(index, slice) else found.as_py()

    def __iter__(self) -> Iterator[Any]:
        # Arrow scalars, because `map` looks into every list of its first batch.
        return iter(self.array)
