"""The `Dataset` that `apply` returns. It differs only in how fast it hands a batch to a `DataLoader`."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from hf_textcorpora.datasets_internals import is_unformatted, row_order
from hf_textcorpora.row_index import RowIndex
from hf_textcorpora.steps.row_batch import RowBatch, holds_ids


class TokenDataset(Dataset):
    @cached_property
    def _readers(self) -> dict[str, RowIndex | np.ndarray] | None:
        """None unless every column holds numbers, or lists of whole numbers, without nulls."""
        readers: dict[str, RowIndex | np.ndarray] = {}
        for name, column in zip(self.column_names, self.data.columns, strict=True):
            kind = column.type
            if column.null_count or row_order(self) is not None:
                return None
            if holds_ids(column):
                readers[name] = RowIndex(self, name)
            elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
                readers[name] = column.to_numpy()
            else:
                return None
        return readers

    def __getitems__(self, keys: list[int]) -> list[dict[str, Any]]:
        if not is_unformatted(self) or not self._readers:
            return list(super().__getitems__(keys))
        rows = np.array(keys, np.int64)
        return RowBatch({name: reader.take(rows) for name, reader in self._readers.items()})

    def __getstate__(self) -> dict[str, Any]:
        # `datasets` changes columns on a copy, which must not inherit readers of the old ones.
        return {name: value for name, value in vars(self).items() if name != "_readers"}
