"""What a step is. A subclass says how one Arrow table changes; this module serves `apply` and plain `map` with it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.columns import has_usual_name
from hf_textcorpora.core.counts import Counts, logger
from hf_textcorpora.core.datasets_internals import Sharding
from hf_textcorpora.core.installation import code_version
from hf_textcorpora.core.map_batches import as_result, as_table
from hf_textcorpora.core.ragged import is_list
from hf_textcorpora.core.tables import holds_text, placed_in_split
from hf_textcorpora.core.threads import ordered_map

# These are never dropped for being text.
LABEL_COLUMNS = ("label", "labels")


@dataclass(frozen=True)
class Context:
    counts: Counts = field(default_factory=Counts)
    # The place of the batch in its split, where that is known.
    first_row: int | None = None
    # Columns that no later step reads and that the result will not have, so they need not be carried.
    unwanted: Collection[str] = ()
    threads: int | None = 1
    split: str = "dataset"


_counts: ContextVar[Counts] = ContextVar("counts")


@dataclass(frozen=True)
class Change:
    columns: dict[str, pa.Array]
    # The input row that each output row came from, where they are not one to one.
    rows: np.ndarray | None = None
    # Whether `columns` are the whole result, and not additions to the input.
    replaces_all: bool = False

    def onto(self, table: pa.Table, unwanted: Collection[str] = ()) -> pa.Table:
        if self.replaces_all:
            return pa.table(self.columns)
        names = [name for name in table.column_names if name not in unwanted]
        others = table.select([name for name in names if name not in self.columns])
        others = others if self.rows is None else others.take(self.rows)
        merged = dict(zip(others.column_names, others.columns, strict=True)) | self.columns
        return pa.table({name: merged[name] for name in dict.fromkeys([*names, *merged])})


class Step(ABC):
    """The base class for your own steps on Arrow tables. They work in `apply`, `prepare` and `Dataset.map`.

    Implement `transform`. It receives the tables of a split in order, each of about one megabyte. Call `count` to
    report what the step drops or changes. If the step must see the whole split first, also implement `first_pass`.

    Example:
        >>> import pyarrow.compute as pc
        >>> class DropShort(Step):
        ...     def transform(self, table):
        ...         kept = table.filter(pc.greater(pc.utf8_length(table["text"]), 2))
        ...         self.count("short rows dropped", len(table) - len(kept))
        ...         return kept
        >>> apply(Dataset.from_dict({"text": ["a", "abc"]}), DropShort()).to_dict()
        {'text': ['abc']}
    """

    # Whether one row may become several, and whether several may become one.
    splits_rows = False
    merges_rows = False
    # Whether it writes ids, after which text that no step reads is dropped.
    makes_ids = False
    # Whether `transform` may run on several tables at once.
    thread_safe = False
    # Whether the validation and test splits of a `DatasetDict` go past it.
    spares_evaluation_splits = False
    _warned: frozenset[str] = frozenset()

    @abstractmethod
    def transform(self, table: pa.Table) -> pa.Table:
        """The rows that these rows become, with every column that is to stay. Their number may change."""

    def first_pass(self, tables: Iterator[pa.Table]) -> None:  # noqa: B027
        """If a subclass has this, it is called for each split with all of its rows, before `transform` gets any."""

    def count(self, what: str, number: SupportsInt = 1) -> None:
        """Adds to a count that is logged once a split and returned in `Job.statistics`, such as "rows dropped"."""
        _counts.get(Counts()).add(what, number)

    @property
    def needs_first_pass(self) -> bool:
        return type(self).first_pass is not Step.first_pass

    @property
    def sharding(self) -> Sharding:
        """What it would do to the result if each file of a stream went through the step on its own."""
        if self.needs_first_pass or self.writes_files:
            return Sharding.CHANGES_ROWS
        return Sharding.MOVES_EDGES if self.merges_rows or not self.is_cacheable else Sharding.KEEPS_ROWS

    @property
    def writes_files(self) -> bool:
        """Such a step must see each split whole, and must run even where its result is cached."""
        return False

    @property
    def is_cacheable(self) -> bool:
        """Our own code is part of every cache key. What a user's code depends on cannot be known."""
        return type(self).__module__.startswith("hf_textcorpora.")

    @property
    def qualified_name(self) -> str:
        """What stands for a user's step in a cache key, beside `cache_key`."""
        return f"{type(self).__module__}.{type(self).__qualname__}"

    @property
    def text_paths(self) -> Sequence[str] | None:
        """The text columns that it reads, or None if it may read any."""
        return None

    @property
    def json_paths(self) -> Sequence[str]:
        """Those among them that hold lists of objects, which no one Arrow type may fit."""
        return ()

    @property
    def id_columns(self) -> Sequence[str]:
        """The columns that it makes from text, which no other step may make again."""
        return ()

    @property
    def features(self) -> Mapping[str, Any]:
        """The features of columns that it writes, where their Arrow type does not tell them, as for a `ClassLabel`."""
        return {}

    def begin(self) -> None:  # noqa: B027
        """Called on the main thread before any `change`."""

    def change(self, table: pa.Table, context: Context) -> Change:
        token = _counts.set(context.counts)
        try:
            result = self.transform(table)
        finally:
            _counts.reset(token)
        if not isinstance(result, pa.Table):
            raise TypeError(
                f"{type(self).__name__}.transform must return a pyarrow.Table, not {type(result).__name__}."
            )
        return Change(dict(zip(result.column_names, result.columns, strict=True)), replaces_all=True)

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        """Over a whole split. A step that carries rows from one table to the next overrides this."""

        def work(placed: tuple[int, pa.Table]) -> pa.Table:
            first_row, table = placed
            change = self.change(table, Context(context.counts, first_row, context.unwanted))
            return change.onto(table, context.unwanted)

        self.begin()
        placed = placed_in_split(tables)
        head = list(islice(placed, 1))
        if head and _has_undeclared_lists(head[0][1].schema):
            # The first table settles what such columns are, and must not race with the others to do so.
            yield work(head.pop())
        yield from ordered_map(work, chain(head, placed), context.threads if self.thread_safe else 1)

    def __call__(self, batch: Mapping[str, Any] | pa.Table, indices: Sequence[int] | None = None) -> Any:
        if self.needs_first_pass:
            raise TypeError(f"{type(self).__name__} needs a first pass, so it does not work with map. Use apply.")
        self.begin()
        table = as_table(batch, self.text_paths, self.json_paths)
        # A book in a thousand parts must not bring a thousand copies of its text.
        gone = droppable_text(table.schema) if self.splits_rows else []
        context = Context(Counts(), indices[0] if indices else None, gone)
        change = self.change(table, context)
        self._warn_once(context.counts)
        if isinstance(batch, pa.Table):
            return change.onto(table, gone)
        return as_result(batch, table, change.columns, change.rows, table.column_names if change.replaces_all else gone)

    def _warn_once(self, counts: Counts) -> None:
        """Plain `map` never says that a split has ended, so totals are not to be had."""
        for what in counts.totals.keys() - self._warned:
            self._warned |= {what}
            name, count = type(self).__name__, counts.totals[what]
            logger.warning(
                "%s: %s %s in one batch. This is logged once; apply() reports the total for a whole split.",
                name,
                f"{count:,}",
                what,
            )

    def __getstate__(self) -> dict[str, Any]:
        """`datasets` hashes this to key its cache, so it has our code's version and nothing that use changes."""
        settings = {name: value for name, value in vars(self).items() if name != "_warned"}
        return settings | {"_code_version": code_version()}

    def __repr__(self) -> str:
        scalar = str | int | float | None
        shown = [f"{name}={value!r}" for name, value in self._settings().items() if isinstance(value, scalar)]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class ColumnStep(Step):
    """Our own steps name the columns that they change, so that the others need not be copied or converted."""

    thread_safe = True

    @property
    def text_paths(self) -> Sequence[str] | None:
        return ()

    @abstractmethod
    def change(self, table: pa.Table, context: Context) -> Change: ...

    def transform(self, table: pa.Table) -> pa.Table:
        self.begin()
        return self.change(table, Context(_counts.get(Counts()))).onto(table)


def droppable_text(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if holds_text(field.type) and field.name not in LABEL_COLUMNS]


def _has_undeclared_lists(schema: pa.Schema) -> bool:
    return any(is_list(field.type) and not has_usual_name(field.name) for field in schema)
