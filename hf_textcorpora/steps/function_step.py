"""A user's own function from batch to batch, as a step of `apply`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from hf_textcorpora.steps.step import Step
from hf_textcorpora.tally import Tally


class FunctionStep(Step):
    """As under `map`, the function gets a dict of lists, and its columns are added unless the row count changes."""

    def __init__(self, function: Callable[[dict[str, list[Any]]], Any]) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"A step is a callable from batch to batch, such as Pack(128), not {function!r}.")
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)
        # `datasets` hashes a function from an imported module by its name, and so misses an edit.
        self._source = ""
        with suppress(OSError, TypeError):
            self._source = inspect.getsource(inspect.getmodule(getattr(function, "func", function)))  # type: ignore[arg-type]

    @property
    def reads(self) -> None:
        return None

    def run(
        self, tables: Iterable[pa.Table], tally: Tally, threads: int | None, unwanted: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        return map(self.on_table, tables)

    def on_table(self, batch: pa.Table) -> pa.Table:
        result = self.function(batch.to_pydict())
        result = pa.table(dict(result)) if isinstance(result, Mapping) else result
        if len(result) != len(batch):
            return result
        return pa.table({name: source[name] for source in (batch, result) for name in source.column_names})
