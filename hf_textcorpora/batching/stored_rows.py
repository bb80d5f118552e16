"""Any rows of a dataset, read where they lie. Arrow's own offsets find them, so memory does not grow with the rows."""

from itertools import accumulate

import numpy as np
import pyarrow as pa
from datasets import Dataset
from datasets.table import InMemoryTable

from hf_textcorpora.batching.rows import BatchColumns, columns_of_table, holds_ids
from hf_textcorpora.core.datasets_internals import row_order
from hf_textcorpora.core.ragged import Ragged, offsets_of, widened


class StoredRows:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._order, table = dataset, row_order(dataset), dataset.data.table
        self._names, self._batches = table.column_names, [batch for batch in table.to_batches() if len(batch)]
        self._first_rows = offsets_of(np.array([len(batch) for batch in self._batches], np.int64))
        ids = [name for name in self._names if holds_ids(table[name]) and pa.types.is_list(table[name].type)]
        # For each column of ids, the values and offsets of the record batches that have been touched.
        self._views: dict[str, dict[int, tuple[memoryview, memoryview]]] = {name: {} for name in ids}
        self._others = InMemoryTable(table.drop_columns(ids)) if len(ids) < len(self._names) else None

    def __reduce__(self) -> tuple[type, tuple[Dataset]]:
        return StoredRows, (self._dataset,)

    def table(self, rows: np.ndarray) -> pa.Table:
        return self._dataset.data.fast_gather(rows if self._order is None else self._order[rows]).combine_chunks()

    def columns(self, rows: np.ndarray) -> BatchColumns:
        rows = rows if self._order is None else self._order[rows]
        owners = self._first_rows.searchsorted(rows, side="right") - 1
        places = list(zip(owners.tolist(), (rows - self._first_rows[owners]).tolist(), strict=True))
        others = {} if self._others is None else columns_of_table(self._others.fast_gather(rows))
        return {name: others[name] if name in others else self._ids(name, places) for name in self._names}

    def _ids(self, name: str, places: list[tuple[int, int]]) -> Ragged:
        views, cells = self._views[name], []
        for owner, row in places:
            if owner not in views:
                chunk = self._batches[owner].column(name)
                views[owner] = chunk.values.to_numpy().data, chunk.offsets.to_numpy().data
            values, offsets = views[owner]
            cells.append(values[offsets[row] : offsets[row + 1]])
        flat = np.frombuffer(bytearray().join(cells), values.format)
        return Ragged(widened(flat), np.array([0, *accumulate(map(len, cells))]))
