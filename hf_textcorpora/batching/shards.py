"""A stream as shards, each read on its own in windows of bounded size, and what tells one stream from another."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from datasets import IterableDataset

from hf_textcorpora.core.datasets_internals import one_shard, stream_shards
from hf_textcorpora.core.ragged import Ragged, is_list, one_chunk
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.core.tables import is_string, tables_of

# Rows are shuffled within a window. Stored states count rows in that order, so these belong to their format.
WINDOW_WEIGHT, CELL_WEIGHT = 1 << 22, 4


class Shards:
    def __init__(self, stream: IterableDataset) -> None:
        self.stream, self.count = stream, stream.num_shards
        self._checksums: dict[int, str] = {}

    def windows(self, shard: int) -> Iterator[pa.Table]:
        """A window ends where the shard's running weight passes a multiple of the limit, however it was read."""
        held: list[pa.Table] = []
        total = current = 0
        for table in tables_of(one_shard(self.stream, self.count, shard) if self.count > 1 else self.stream):
            weights: Any = sum((_weights(column) for column in table.flatten().columns), np.zeros(len(table), np.int64))
            numbers = (total + weights.cumsum() - weights) // WINDOW_WEIGHT
            total += int(weights.sum())
            start = 0
            for stop in np.diff(numbers, prepend=current).nonzero()[0].tolist():
                yield self._closed(shard, [*held, table.slice(start, stop - start)])
                held, start = [], stop
            held.append(table.slice(start))
            current = numbers[-1]
        if held:
            yield self._closed(shard, held)

    def _closed(self, shard: int, parts: list[pa.Table]) -> pa.Table:
        window = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
        if shard not in self._checksums:
            self._checksums[shard] = _checksum(window)
        return window

    def checksum(self, shard: int) -> str:
        """Of the shard's first window. It changes with the text, the tokenizer, the options and the steps."""
        if shard not in self._checksums and next(self.windows(shard), None) is None:
            self._checksums[shard] = "empty"
        return self._checksums[shard]

    @cached_property
    def listing(self) -> str:
        """A hash of the files' names and sizes. It leaves their folder out, so that data may move."""
        files = [shard.file for shard in stream_shards(self.stream) if hasattr(shard, "file")]
        entries = [
            f"{file.basename} {os.path.isfile(file.location) and os.path.getsize(file.location)}" for file in files
        ]
        return xxhash.xxh3_64_hexdigest("\n".join([str(self.count), *entries]).encode(errors="replace"))


def _weights(column: pa.ChunkedArray) -> np.ndarray | int:
    if is_list(column.type) or is_string(column.type):
        sizes = pc.list_value_length(column) if is_list(column.type) else pc.binary_length(column)
        return sizes.fill_null(0).to_numpy() + CELL_WEIGHT
    return CELL_WEIGHT


def _checksum(window: pa.Table) -> str:
    digest = xxhash.xxh3_64()
    for column in map(one_chunk, window.flatten().columns):
        if is_list(column.type) and pa.types.is_integer(column.type.value_type):
            cells = Ragged.from_arrow(column).astype("<i4")
        else:
            cells = utf8_bytes(
                column if is_string(column.type) else pa.array(map(repr, column.to_pylist()), pa.string())
            )
        digest.update(cells.offsets.astype("<i8").data)
        digest.update(np.ascontiguousarray(cells.values).data)
    return digest.hexdigest()
