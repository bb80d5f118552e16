"""The `Dataset` that `apply` returns. It differs only in how fast it hands a batch to a `DataLoader`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from hf_textcorpora.datasets_internals import is_unformatted, row_order
from hf_textcorpora.ragged import Ragged, is_list
from hf_textcorpora.row_index import RowIndex


class RowBatch(list[dict[str, Any]]):
    """A list of rows that is filled on first use. Our collators read `columns` and never fill it."""

    def __init__(self, columns: dict[str, Ragged | np.ndarray]) -> None:
        # None once the rows exist, since a caller may have changed them.
        self.columns: dict[str, Ragged | np.ndarray] | None = columns

    def fill(self) -> None:
        if (columns := self.columns) is not None:
            self.columns = None
            cells = [
                column.to_lists() if isinstance(column, Ragged) else column.tolist() for column in columns.values()
            ]
            list.extend(self, (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)))

    def __radd__(self, other: list[Any]) -> list[Any]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _filling_first(name: str) -> Callable[..., Any]:
    def method(self: RowBatch, *args: Any, **kwargs: Any) -> Any:
        for batch in (self, *args):
            if isinstance(batch, RowBatch):
                batch.fill()
        return getattr(list, name)(self, *args, **kwargs)

    return method


for _name in vars(list).keys() - {
    "__new__",
    "__init__",
    "__getattribute__",
    "__class_getitem__",
    "__doc__",
    "__hash__",
}:
    setattr(RowBatch, _name, _filling_first(_name))


class TokenDataset(Dataset):
    @cached_property
    def _readers(self) -> dict[str, RowIndex | np.ndarray] | None:
        """None unless every column holds numbers, or lists of whole numbers, without nulls."""
        readers: dict[str, RowIndex | np.ndarray] = {}
        for name, column in zip(self.column_names, self.data.columns, strict=True):
            kind = column.type
            if column.null_count or row_order(self) is not None:
                return None
            if is_list(kind) and pa.types.is_integer(kind.value_type):
                if any(chunk.values.null_count for chunk in column.chunks):
                    return None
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
