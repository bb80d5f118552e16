"""A stream as shards that are read on their own, in windows of bounded size, and what tells streams apart."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from datasets import IterableDataset

from hf_textcorpora.core.datasets_internals import Sharding, one_shard, runs_on_threads, sharding_of, stream_shards
from hf_textcorpora.core.ragged import Ragged, is_list, one_chunk
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.core.tables import is_string, tables_of
from hf_textcorpora.core.threads import ordered_map, serially

# Stored states count rows in the order that these give, so they belong to the format of a state.
# Rows are shuffled within a window. A token or a byte of text weighs 1.
WINDOW_WEIGHT, CELL_WEIGHT = 1 << 22, 4
SHARDS_AT_ONCE = 32
# Where files must be read one after another, a window this many times as large still mixes the small ones.
WHOLE_STREAM_FACTOR = 8
# Packing ends each shard with a short row, so smaller files than this share a shard.
SMALL_BYTES = 16 << 20


class Shards:
    """A shard is a file, or a run of files where reading them apart would change the rows."""

    def __init__(self, stream: IterableDataset, *, file_by_file: bool = False) -> None:
        self.stream, self.count = stream, stream.num_shards
        # Set to weigh and hash only these, for a state that was saved when the rows had no others.
        self.columns: Sequence[str] | None = None
        found = stream_shards(stream, inside_wrappers=not file_by_file)
        files = [shard.file for shard in found if hasattr(shard, "file")]
        sizes = {file.location: os.path.isfile(file.location) and os.path.getsize(file.location) for file in files}
        # It leaves the folder out, so that data may move.
        entries = [str(self.count), *(f"{file.basename} {sizes[file.location]}" for file in files)]
        self.listing = xxhash.xxh3_64_hexdigest("\n".join(entries).encode(errors="replace"))
        known = len(files) == self.count and all(size is not False for size in sizes.values())
        sharding = Sharding.KEEPS_ROWS if file_by_file else sharding_of(stream)
        if sharding == Sharding.CHANGES_ROWS:
            self.count = 1
        elif sharding == Sharding.MOVES_EDGES and known:
            runs = sum(sizes.values()) // SMALL_BYTES
            self.count = min(self.count, max(runs, SHARDS_AT_ONCE) if runs else 1)
        each = np.array([sizes[file.location] + 1 for file in files] if known else [1] * stream.num_shards)
        self._sizes = [int(run.sum()) for run in np.array_split(each, max(self.count, 1))]
        self._weight = WINDOW_WEIGHT * (WHOLE_STREAM_FACTOR if self.count < min(stream.num_shards, 2) else 1)

    def tables(self, shard: int) -> Iterator[pa.Table]:
        return tables_of(one_shard(self.stream, self.count, shard) if self.count > 1 else self.stream)

    def windows(self, shards: Sequence[int]) -> Iterator[pa.Table]:
        """Each window draws on all of these shards, in proportion to their sizes, so that they end together."""
        total = sum(self._sizes[shard] for shard in shards)
        readers = [
            self.weighed(self.tables(shard), max(self._weight * self._sizes[shard] // total, 1)) for shard in shards
        ]
        for parts in readers[0] if len(readers) == 1 else self._together(readers):
            if any(map(len, parts)):
                yield pa.concat_tables(parts, promote_options="permissive").combine_chunks()

    def _together(self, readers: list[Iterator[list[pa.Table]]]) -> Iterator[list[pa.Table]]:
        def advance(reader: Iterator[list[pa.Table]]) -> list[pa.Table] | None:
            with serially():
                return next(reader, None)

        # Steps set themselves up on their first table, and must not race to do so.
        threads: int | None = 1
        while readers:
            lots = list(ordered_map(advance, readers, threads))
            readers = [reader for reader, lot in zip(readers, lots, strict=True) if lot is not None]
            threads = None if runs_on_threads(self.stream) else 1
            yield [table for lot in lots for table in lot or ()]

    def weighed(self, tables: Iterable[pa.Table], limit: int) -> Iterator[list[pa.Table]]:
        """A lot ends where the running weight passes a multiple of the limit, however the rows were read."""
        held: list[pa.Table] = []
        total = current = 0
        for table in tables:
            weights: Any = sum(map(_weights, self._counted(table).flatten().columns), np.zeros(len(table), np.int64))
            numbers = (total + weights.cumsum() - weights) // limit
            total += int(weights.sum())
            start = 0
            for stop in np.diff(numbers, prepend=current).nonzero()[0].tolist():
                yield [*held, table.slice(start, stop - start)]
                yield from [[]] * int(numbers[stop] - current - 1)
                held, start, current = [], stop, numbers[stop]
            held.append(table.slice(start))
        if held:
            yield held

    def _counted(self, table: pa.Table) -> pa.Table:
        return table if self.columns is None else table.select([n for n in self.columns if n in table.column_names])

    def checksum(self, window: pa.Table, digest: Any = None) -> str:
        return checksum_of(self._counted(window), digest)


def _weights(column: pa.ChunkedArray) -> np.ndarray | int:
    if is_list(column.type) or is_string(column.type):
        sizes = pc.list_value_length(column) if is_list(column.type) else pc.binary_length(column)
        return sizes.fill_null(0).to_numpy() + CELL_WEIGHT
    return CELL_WEIGHT


def checksum_of(table: pa.Table, digest: Any = None) -> str:
    """It changes with the text, the tokenizer, the options and the steps. A `digest` carries it over several tables."""
    digest = digest or xxhash.xxh3_64()
    for column in map(one_chunk, table.flatten().columns):
        if is_list(column.type) and pa.types.is_integer(column.type.value_type):
            cells = Ragged.from_arrow(column).astype("<i4")
        else:
            cells = utf8_bytes(
                column if is_string(column.type) else pa.array(map(repr, column.to_pylist()), pa.string())
            )
        digest.update(cells.offsets.astype("<i8").data)
        digest.update(np.ascontiguousarray(cells.values).data)
    return digest.hexdigest()
