"""The order in which `StreamBatches` gives rows. It is a function of the seed and the epoch, and not of the ranks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, islice, pairwise
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset, IterableDataset

from hf_textcorpora.batching import shards as sharded
from hf_textcorpora.batching.rows import BatchColumns, columns_of_table
from hf_textcorpora.batching.stored_rows import StoredRows
from hf_textcorpora.core.datasets_internals import skips_or_takes
from hf_textcorpora.core.hashing import salt_of
from hf_textcorpora.core.randomness import permutation, shuffled_places
from hf_textcorpora.core.sequences import EDGES

OTHER_DATA = "This state is from other data: the files, the tokenizer or the steps differ."


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    # How many groups of shards are finished in this epoch, and how many rows of the next. A dataset is one group.
    shard: int = 0
    row: int = 0
    rows_left_over: int = 0


# The position after a step, its number of rows over all ranks, and the rows of each part that was asked for.
Step = tuple[Position, int, list[BatchColumns]]


class Order(ABC):
    format: ClassVar[int] = 2

    def __init__(self, seed: int | None) -> None:
        """None leaves the rows in their order."""
        self.seed = seed

    @abstractmethod
    def steps(self, at: Position, size: int, parts: Sequence[range]) -> Iterator[Step]:
        """The rest of an epoch. Its last step may be short, and a part that lies past its end gets the last row."""

    @abstractmethod
    def identity(self, at: Position) -> dict[str, Any]:
        """What a state holds, to tell this data from other data."""

    def verify(self, at: Position, identity: Mapping[str, Any]) -> None:
        if any(identity.get(name) != value for name, value in self.identity(at).items()):
            raise ValueError(OTHER_DATA)


class DatasetOrder(Order):
    """A shuffle of all rows, of which a rank computes and reads only its own."""

    ROWS_SHUFFLED_AT_ONCE, ROWS_HASHED = 8192, 1024

    def __init__(self, dataset: Dataset, seed: int | None) -> None:
        super().__init__(seed)
        self._rows, self._count = StoredRows(dataset), len(dataset)

    def steps(self, at: Position, size: int, parts: Sequence[range]) -> Iterator[Step]:
        mine, bounds = np.concatenate(parts), list(pairwise(np.cumsum([0, *map(len, parts)]).tolist()))
        starts, lot = range(at.row, self._count, size), max(self.ROWS_SHUFFLED_AT_ONCE // len(mine), 1)
        for first in range(0, len(starts), lot):
            places = np.minimum(np.add.outer(starts[first : first + lot], mine), self._count - 1).ravel()
            rows = places if self.seed is None else shuffled_places(places, self._count, salt_of(self.seed, at.epoch))
            for start, own in zip(starts[first : first + lot], rows.reshape(-1, len(mine)), strict=True):
                held = min(size, self._count - start)
                found = [
                    self._rows.columns(own[low:high][: max(held - part.start, 1)])
                    for part, (low, high) in zip(parts, bounds, strict=True)
                ]
                yield Position(at.epoch, 0, start + held, at.rows_left_over), held, found

    @cached_property
    def _checksum(self) -> str | None:
        """Of rows from all over the dataset, since reading every row would keep a resume waiting."""
        rows = np.linspace(0, self._count - 1, min(self._count, self.ROWS_HASHED)).round().astype(np.int64)
        return sharded.checksum_of(self._rows.table(rows)) if self._count else None

    def identity(self, at: Position) -> dict[str, Any]:
        return {"length": self._count, "rows": self._checksum}


class StreamOrder(Order):
    """The shards in a random order, several at once, and the rows of each window in a random order."""

    # Hashes are kept for this many groups, which is further than a background thread usually reads ahead.
    GROUPS_REMEMBERED = 64

    def __init__(self, stream: IterableDataset, seed: int | None) -> None:
        super().__init__(seed)
        self._shards = sharded.Shards(stream, file_by_file=self.format == 1)
        # For each epoch and group, where each window ends, with the hash of the group up to there.
        self._hashes: dict[tuple[int, int], list[tuple[int, str]]] = {}
        self._names: list[str] | None = None
        # What `verify` has opened, so that a resume reads up to its position only once.
        self._opened: dict[Position, Iterator[tuple[pa.Table, int, bool]]] = {}

    def _order(self, size: int, *place: int) -> np.ndarray:
        return np.arange(size) if self.seed is None else permutation(size, salt_of(self.seed, *place))

    def _groups(self, epoch: int) -> list[list[int]]:
        count = self._shards.count
        at_once = 1 if self.seed is None or self.format == 1 else sharded.SHARDS_AT_ONCE
        return (
            [part.tolist() for part in np.array_split(self._order(count, epoch), -(-count // at_once))] if count else []
        )

    def _windows(self, at: Position, group: list[int]) -> Iterator[tuple[pa.Table, int, bool]]:
        """The shuffled windows of one group from `at` on, each with its first row and whether it is the last."""
        hashes, digest, row = self._hashes.setdefault((at.epoch, at.shard), []), xxhash.xxh3_64(), 0
        for old in list(self._hashes)[: -self.GROUPS_REMEMBERED]:
            self._hashes.pop(old, None)
        for window, following in pairwise(chain(self._shards.windows(group), [None])):
            assert window is not None
            self._names = self._names or window.column_names
            hashes.append((row + len(window), self._shards.checksum(window, digest)))
            if (done := max(at.row - row, 0)) < len(window):
                yield (
                    window.take(self._order(len(window), at.epoch, group[0], row)[done:]),
                    row + done,
                    following is None,
                )
            row += len(window)

    def steps(self, at: Position, size: int, parts: Sequence[range]) -> Iterator[Step]:
        def columns(rows: pa.Table) -> list[BatchColumns]:
            return [columns_of_table(rows.slice(min(part.start, len(rows) - 1), len(part))) for part in parts]

        rest = None
        for place, group in islice(enumerate(self._groups(at.epoch)), at.shard, None):
            start = at if place == at.shard else replace(at, shard=place, row=0)
            for window, row, last in self._opened.pop(start, None) or self._windows(start, group):
                held = 0 if rest is None else len(rest)
                rows = pa.concat_tables([rest, window], promote_options="permissive") if held else window
                for stop in range(size, len(rows) + 1, size):
                    finished = last and stop == len(rows)
                    after = replace(at, shard=place + finished, row=0 if finished else row + stop - held)
                    yield after, size, columns(rows.slice(stop - size, size))
                rest = rows.slice(len(rows) - len(rows) % size)
        if rest:
            yield at, len(rest), columns(rest)

    def _checksum(self, at: Position) -> str | None:
        """Of all that has been read of the current group, up to the end of the current window."""

        def known() -> str | None:
            return next((found for end, found in self._hashes.get((at.epoch, at.shard), ()) if end >= at.row), None)

        if known() is None:
            for group in self._groups(at.epoch)[at.shard : at.shard + 1]:
                windows = self._windows(at, group)
                self._opened = {at: chain(list(islice(windows, 1)), windows)}
                return known() or "empty"
        return known()

    def identity(self, at: Position) -> dict[str, Any]:
        return {
            "files": self._shards.listing,
            "rows": self._checksum(at),
            "columns": self._shards.columns or self._names,
        }

    def verify(self, at: Position, identity: Mapping[str, Any]) -> None:
        self._shards.columns = identity.get("columns")
        if identity.get("files") != self._shards.listing or identity.get("rows") != self._checksum(at):
            raise ValueError(OTHER_DATA)


class FirstFormatOrder(StreamOrder):
    """The order that a state of format 1 goes on in: one file after another, with a hash of its first window."""

    format = 1
    MOST_COLUMNS_TRIED = 8

    def _checksum(self, at: Position) -> str | None:
        return super()._checksum(replace(at, row=0))

    def verify(self, at: Position, identity: Mapping[str, Any]) -> None:
        shards = self._shards
        if identity.get("files") != shards.listing:
            raise ValueError(OTHER_DATA)
        if shards.count > 1 and skips_or_takes(shards.stream):
            raise ValueError(
                "This state is from hf_textcorpora 0.1.0, which applied skip and take to each file and so gave other "
                "rows than the stream has. A fix has changed the rows, so start from the beginning of the data."
            )
        shards.columns = identity.get("columns") or self._columns_then(at, identity.get("rows"))
        if identity.get("rows") != self._checksum(at):
            raise ValueError(f"{OTHER_DATA} If they do not, a fix since 0.1.0 has changed the rows: see the changelog.")

    def _columns_then(self, at: Position, checksum: Any) -> list[str] | None:
        """Such a state does not name its columns, and steps have added some since. Its hash tells which it had."""
        shards, groups = self._shards, self._groups(at.epoch)
        [shard] = groups[min(at.shard, len(groups) - 1)]
        tables = shards.tables(shard)
        seen: list[pa.Table] = []

        def again() -> Iterator[pa.Table]:
            yield from seen
            for table in tables:
                seen.append(table)
                yield table

        names: list[str] = next((table.column_names for table in again()), [])
        optional = [name for name in names if name != "input_ids"][-self.MOST_COLUMNS_TRIED :]
        for added in chain.from_iterable(combinations(optional, size) for size in range(len(optional) + 1)):
            shards.columns = [name for name in names if name not in added]
            window = next(shards.weighed(again(), sharded.WINDOW_WEIGHT), None) if checksum else None
            if window and shards.checksum(pa.concat_tables(window, promote_options="permissive")) == checksum:
                return shards.columns
        # At the end of an epoch a state has no hash. This is the column that best fit has added.
        return [name for name in names if name != EDGES] or None
