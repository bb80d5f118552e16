"""The batches that plain `map` hands to a function, as Arrow tables, and results in the forms that it takes back.

This is the one module that looks inside `LazyBatch`. The tests of plain `map` fail when that changes.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from datasets.formatting.formatting import LazyBatch, PythonFormatter

from hf_textcorpora.core.json_cells import as_json, json_lists

NOT_A_BATCH = "A step takes a batch of rows: use apply(dataset, step) or dataset.map(step, batched=True)."


def as_table(batch: Any, texts: Sequence[str] | None, objects: Sequence[str] = ()) -> pa.Table:
    """If `texts` names any columns, a dict's other columns are converted only where they hold lists."""
    if isinstance(batch, pa.Table):
        return batch
    if isinstance(batch, LazyBatch):
        # A function that calls a step may have changed some columns first.
        opened = {name: cells for name, cells in batch.data.items() if isinstance(cells, list | np.ndarray)}
        stored = dict(zip(batch.pa_table.column_names, batch.pa_table.columns, strict=True)) if opened else None
        return batch.pa_table if stored is None else pa.table(stored | _as_arrays(opened, texts, objects))
    if not isinstance(batch, Mapping) or any(isinstance(column, str | Mapping) for column in batch.values()):
        raise TypeError(NOT_A_BATCH)
    table = pa.table(_as_arrays(batch, texts, objects) or _as_arrays(batch, None, objects))
    if not texts and "input_ids" in table.column_names and pa.types.is_integer(table["input_ids"].type):
        raise TypeError(NOT_A_BATCH)
    return table


def _as_arrays(columns: Mapping[str, Any], texts: Sequence[str] | None, objects: Sequence[str]) -> dict[str, pa.Array]:
    wanted = {name for path in texts or columns for name in (path, path.partition(".")[0])}
    # A struct gives all of its objects the same keys, by adding nulls.
    first = columns.get(objects[0], ()) if objects else ()
    from_structs = (
        len({tuple(item) for cell in first if isinstance(cell, list) for item in cell if isinstance(item, dict)}) == 1
    )
    return {
        name: _as_json(cells, from_structs) if name in objects else _as_array(cells)
        for name, cells in columns.items()
        if name in wanted or (len(cells) and (isinstance(cells[0], list) or getattr(cells[0], "ndim", 0) == 1))
    }


def _as_json(column: Any, from_structs: bool) -> pa.Array:
    if any(isinstance(cell, str) for cell in column):
        return pa.array(column)
    cells = _without_nulls(list(column)) if from_structs else column
    return json_lists([None if cell is None else [*map(as_json, cell)] for cell in cells])


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


def _as_array(column: Any) -> pa.Array:
    if hasattr(column, "tolist"):
        column = column.tolist()
    if len(column) and hasattr(column[0], "tolist"):
        column = [cell.tolist() for cell in column]
    return pa.array(column)


def as_result(
    batch: Mapping[str, Any],
    table: pa.Table,
    columns: dict[str, pa.Array],
    rows: np.ndarray | None,
    gone: Collection[str],
) -> Mapping[str, Any]:
    """New `columns` for `map`. Of the batch's own, which `table` has, those in `gone` go and others follow `rows`."""
    if isinstance(batch, LazyBatch):
        # `map` merges the result into this batch, after it has taken `remove_columns` out of the batch.
        for name in table.column_names:
            if name in gone and name in batch:
                del batch[name]
            elif name not in gone and rows is not None:
                batch[name] = table[name].take(rows)
        if columns and columns.keys().isdisjoint(table.column_names):
            return AddedColumns(batch, pa.table(columns))
    elif not columns and rows is not None:
        return {name: [cells[row] for row in rows.tolist()] for name, cells in batch.items()}
    return {name: column.to_pylist() for name, column in columns.items()}


class AddedColumns(LazyBatch):
    """A lazy batch like the one that `map` hands out: a column becomes a list when it is read.

    `map` takes Arrow arrays only from the batch that it handed out, so they are added to that one too. A function
    that reads this result decides for itself what to return, and they are taken out of its batch again.
    """

    def __init__(self, batch: LazyBatch, table: pa.Table) -> None:
        super().__init__(table, PythonFormatter())
        self._batch = batch
        batch.update(zip(table.column_names, table.columns, strict=True))

    def __getitem__(self, name: str) -> Any:
        self._open()
        return super().__getitem__(name)

    def __delitem__(self, name: str) -> None:
        self._open()
        super().__delitem__(name)

    def _open(self) -> None:
        if self.keys_to_format:
            self._format_all()
            for name in self.pa_table.column_names:
                self._batch.pop(name, None)
