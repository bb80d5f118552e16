"""The `Dataset` that `apply` returns. It differs only in how fast it hands a batch to a `DataLoader`."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from hf_textcorpora.datasets_internals import is_unformatted, row_order
from hf_textcorpora.row_index import RowIndex
from hf_textcorpora.steps.row_batch import RowBatch, holds_ids

# An index is built over all stored rows, which a smaller selection of them would not repay.
SMALLEST_SHARE = 0.01


class TokenDataset(Dataset):
    @classmethod
    def of(cls, dataset: Dataset) -> Dataset:
        """Changes the class of a dataset that was just made, which keeps its format and fingerprint."""
        dataset.__class__ = cls
        return dataset

    def select(self, *args: Any, **kwargs: Any) -> Dataset:
        """`shuffle`, `sort`, `shard` and `train_test_split` all end here."""
        return self.of(super().select(*args, **kwargs))

    @cached_property
    def _readers(self) -> dict[str, RowIndex | np.ndarray] | None:
        """None unless every column holds numbers, or lists of whole numbers, without nulls."""
        if len(self) < len(self.data) * SMALLEST_SHARE:
            return None
        readers: dict[str, RowIndex | np.ndarray] = {}
        order = row_order(self)
        for name, column in zip(self.column_names, self.data.columns, strict=True):
            kind = column.type
            if column.null_count:
                return None
            if holds_ids(column):
                readers[name] = RowIndex(self, name)
            elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
                readers[name] = column.to_numpy() if order is None else column.to_numpy()[order]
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
