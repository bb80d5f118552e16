"""A batch that is a list of rows to anyone who asks, and columns to our collators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.ragged import Ragged, is_list


def holds_ids(column: pa.ChunkedArray) -> bool:
    """Lists of whole numbers, with no null in or among them."""
    kind = column.type
    if not is_list(kind) or not pa.types.is_integer(kind.value_type) or column.null_count:
        return False
    return not any(chunk.values.null_count for chunk in column.chunks)


class RowBatch(list[dict[str, Any]]):
    """A list of rows that is filled on first use. Our collators read `columns` and never fill it."""

    def __init__(self, columns: dict[str, Ragged | np.ndarray | list[Any]]) -> None:
        # None once the rows exist, since a caller may have changed them.
        self.columns: dict[str, Any] | None = columns

    @classmethod
    def of(cls, table: pa.Table) -> "RowBatch":
        named = zip(table.column_names, table.columns, strict=True)
        return cls({name: Ragged.from_arrow(cells) if holds_ids(cells) else cells.to_pylist() for name, cells in named})

    def fill(self) -> None:
        if (columns := self.columns) is not None:
            self.columns = None
            cells = [column if isinstance(column, list) else column.tolist() for column in columns.values()]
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
