"""Counts of what was cut, skipped or unknown. They are reported once a split: to the log, and to whoever records."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsInt, TypeVar

logger = logging.getLogger("hf_textcorpora")
CountsBySplit = defaultdict[str, Counter[str]]
_recorded: ContextVar[CountsBySplit | None] = ContextVar("recorded", default=None)
_tallies: ContextVar[list[int] | None] = ContextVar("tallies", default=None)
Rows = TypeVar("Rows", bound=Sized)


class Counts:
    """Threads may add to it at the same time."""

    def __init__(self, totals: Mapping[str, int] | None = None) -> None:
        self.totals: Counter[str] = Counter(totals)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Counts"], tuple[dict[str, int]]]:
        return Counts, (dict(self.totals),)

    def add(self, what: str, count: SupportsInt = 1) -> None:
        if count:
            with self._lock:
                self.totals[what] += int(count)

    def report(self, split: str, subject: str | None = None) -> None:
        if self.totals:
            logger.warning("%s: %s", subject or split, "; ".join(f"{n:,} {what}" for what, n in self.totals.items()))
        if (recorded := _recorded.get()) is not None:
            recorded[split].update(self.totals)


@contextmanager
def recording() -> Iterator[CountsBySplit]:
    """Gathers the counts that this thread reports."""
    recorded: CountsBySplit = defaultdict(Counter)
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def tallied(tables: Iterable[Rows]) -> Iterator[Rows]:
    """The same tables. At their end, whoever is `tallying` gets the number of rows."""
    rows = 0
    for table in tables:
        rows += len(table)
        yield table
    if (tallies := _tallies.get()) is not None:
        tallies.append(rows)


@contextmanager
def tallying() -> Iterator[list[int]]:
    """Gathers how many rows each pipeline of a stream read. The one nearest to the files ends first."""
    tallies: list[int] = []
    token = _tallies.set(tallies)
    try:
        yield tallies
    finally:
        _tallies.reset(token)
