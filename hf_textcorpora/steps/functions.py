"""Steps made of a user's function. It is called on one batch after another, so it may keep state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.steps.step import LABEL_COLUMNS, Change, ColumnStep, Context

BatchFunction = Callable[[dict[str, list[Any]]], Mapping[str, Any] | pa.Table]


class FunctionStep(ColumnStep):
    thread_safe = False

    def __init__(self, function: Callable[[dict[str, list[Any]]], Any]) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"Expected a step such as Pack(128), or a function of a batch, not {function!r}.")
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)

    @property
    def is_cacheable(self) -> bool:
        return False

    @property
    def qualified_name(self) -> str:
        return f"{super().qualified_name}({getattr(self.function, '__module__', '')}.{self.name})"

    @property
    def text_paths(self) -> None:
        return None


class MapFunction(FunctionStep):
    """As under `map`, the function gets a dict of lists, and its columns are added unless the row count changes."""

    def change(self, table: pa.Table, context: Context) -> Change:
        returned = self.function(table.to_pydict())
        if not isinstance(returned, Mapping | pa.Table):
            raise TypeError(
                f"{self.name} must return a dict of columns, not {type(returned).__name__}. "
                "For a function that returns a bool for each row, use Filter(function)."
            )
        result = pa.table(dict(returned)) if isinstance(returned, Mapping) else returned
        columns = {name: _typed_like(result[name], table, name) for name in result.column_names}
        if len(result) == len(table) or not columns:
            return Change(columns)
        for name in table.column_names:
            if name in columns:
                continue
            if name in LABEL_COLUMNS:
                raise ValueError(
                    f"{self.name} changed the number of rows and did not return {name!r}, which would be lost. "
                    "Return every column, or drop rows with Filter(function)."
                )
            context.counts.add(f"values of {name} dropped because {self.name} changed the number of rows", len(table))
        context.counts.add(f"rows dropped by {self.name}", max(len(table) - len(result), 0))
        return Change(columns, replaces_all=True)


def _typed_like(column: pa.ChunkedArray, table: pa.Table, name: str) -> pa.ChunkedArray:
    """Nulls and empty lists have no type of their own, and take that of the column that they replace."""
    untyped = pa.types.is_null(column.type) or column.type == pa.list_(pa.null())
    if not untyped or name not in table.column_names:
        return column
    kind = table.schema.field(name).type
    return column.cast(kind) if pa.types.is_null(column.type) or pa.types.is_list(kind) else column


class Filter(FunctionStep):
    """Keeps the rows for which a function returns True, and counts the rows that it drops.

    Args:
        function: It takes a batch as a dict of lists, and returns one bool per row.

    Example:
        >>> rows = Dataset.from_dict({"text": ["a", "abc"], "label": [0, 1]})
        >>> apply(rows, Filter(lambda batch: [len(text) > 2 for text in batch["text"]])).to_dict()
        {'text': ['abc'], 'label': [1]}
    """

    def __init__(self, function: Callable[[dict[str, list[Any]]], Sequence[bool] | np.ndarray]) -> None:
        super().__init__(function)

    def change(self, table: pa.Table, context: Context) -> Change:
        keep = np.asarray(self.function(table.to_pydict())) if len(table) else np.empty(0, bool)
        if keep.dtype != bool or keep.shape != (len(table),):
            raise ValueError(
                f"Filter({self.name}) got a batch of {len(table):,} rows and must return a bool for each, not "
                f"{keep.size:,} of type {keep.dtype}."
            )
        context.counts.add(f"rows dropped by Filter({self.name})", np.count_nonzero(~keep))
        return Change({}, keep.nonzero()[0])
