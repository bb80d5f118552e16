"""What a step is. A subclass says how one Arrow table changes; this module serves `apply` and plain `map` with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.installation import code_version
from hf_textcorpora.parallel import ordered_map
from hf_textcorpora.steps.map_batches import as_result, as_table
from hf_textcorpora.tables import holds_text, placed_in_split
from hf_textcorpora.tally import Tally, logger


@dataclass(frozen=True)
class Context:
    tally: Tally
    # The place of the batch in its split, where that is known.
    first_row: int | None = None


@dataclass(frozen=True)
class Change:
    columns: dict[str, pa.Array]
    # The input row that each output row came from, where they are not one to one.
    rows: np.ndarray | None = None

    def onto(self, table: pa.Table) -> pa.Table:
        others = table.drop_columns([name for name in self.columns if name in table.column_names])
        others = others if self.rows is None else others.take(self.rows)
        merged = dict(zip(others.column_names, others.columns, strict=True)) | self.columns
        return pa.table({name: merged[name] for name in dict.fromkeys([*table.column_names, *merged])})


class Step:
    # Whether one row may become several, and whether several may become one.
    splits_rows = False
    merges_rows = False
    _warned: frozenset[str] = frozenset()

    @property
    def reads(self) -> Sequence[str] | None:
        """The paths of the text columns that it needs, or None if it may need any."""
        return ()

    def begin(self) -> None:
        """Called on the main thread before any `change`."""

    def change(self, table: pa.Table, context: Context) -> Change:
        raise NotImplementedError

    def run(
        self, tables: Iterable[pa.Table], tally: Tally, threads: int | None, unwanted: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Over a whole split. `unwanted` columns are left out of the result, which spares copying them."""

        def work(placed: tuple[int, pa.Table]) -> pa.Table:
            first_row, table = placed
            change = self.change(table, Context(tally, first_row))
            return change.onto(table.select([name for name in table.column_names if name not in unwanted]))

        self.begin()
        return ordered_map(work, placed_in_split(tables), threads)

    def on_table(self, table: pa.Table) -> pa.Table:
        """One table as `run` would treat it, counting nothing."""
        self.begin()
        change = self.change(table, Context(Tally()))
        return pa.table(change.columns) if self.merges_rows else change.onto(table)

    def __call__(self, batch: Any, indices: Sequence[int] | None = None) -> Any:
        self.begin()
        table = as_table(batch, self.reads)
        context = Context(Tally(), indices[0] if indices else None)
        change = self.change(table, context)
        self._warn_once(context.tally)
        # A book in a thousand parts must not bring a thousand copies of its text.
        gone = [
            field.name for field in table.schema if self.merges_rows or (self.splits_rows and holds_text(field.type))
        ]
        if isinstance(batch, pa.Table):
            return pa.table(change.columns) if self.merges_rows else change.onto(table.drop_columns(gone))
        return as_result(batch, change.columns, change.rows, gone)

    def _warn_once(self, tally: Tally) -> None:
        """Plain `map` never says that a split has ended, so totals are not to be had."""
        for what in tally.counts.keys() - self._warned:
            self._warned |= {what}
            name, count = type(self).__name__, tally.counts[what]
            logger.warning("%s: %s %s in one batch. apply() counts a whole split.", name, f"{count:,}", what)

    def __getstate__(self) -> dict[str, Any]:
        """`datasets` hashes this to key its cache, so it has our code's version and nothing that use changes."""
        settings = {name: value for name, value in vars(self).items() if name != "_warned"}
        return settings | {"_code_version": code_version()}

    def __repr__(self) -> str:
        plain = str | int | float | None
        shown = [f"{name}={value!r}" for name, value in self.settings().items() if isinstance(value, plain)]
        return f"{type(self).__name__}({', '.join(shown)})"

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith(("_", "splits_rows"))}
