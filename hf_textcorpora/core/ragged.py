"""Rows of unequal length as one flat array plus offsets.

Every operation is a few NumPy or Arrow calls, linear in the values that it touches. Whole rows move as Arrow
binary cells, which costs one memcpy a row.
"""

import struct
from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def span_indices(starts: np.ndarray, lengths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """starts [10, 3] and lengths [2, 3], whose offsets are [0, 2, 5], give [10, 11, 3, 4, 5]."""
    indices = (starts - offsets[:-1]).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def one_chunk(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def widened(values: np.ndarray) -> np.ndarray:
    """Unsigned ids would wrap around wherever a label of -100 is put among them."""
    return values.astype(np.int32) if values.dtype == np.uint16 else values


def flattened(rows: Sequence[Sequence[Any]]) -> list[Any]:
    return reduce(iadd, rows, [])


def _numbers(values: list[Any], dtype: type) -> np.ndarray:
    try:
        # This is three times as fast as NumPy's own conversion, but takes no float for an integer.
        return np.frombuffer(bytearray(struct.pack(f"{len(values)}{np.dtype(dtype).char}", *values)), dtype)
    except struct.error:
        return np.fromiter(values, dtype, len(values))


class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64, from 0 to `len(values)`."""

    __slots__ = ("offsets", "values")

    def __init__(self, values: np.ndarray, offsets: np.ndarray) -> None:
        self.values = values
        self.offsets = offsets

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> Self:
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_rows(cls, rows: Sequence[Any], dtype: type = np.int64) -> Self:
        """From lists, NumPy arrays or tensors."""
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        if not len(rows) or isinstance(rows[0], list | tuple):
            return cls(_numbers(flattened(rows), dtype), offsets)
        return cls(np.concatenate([np.asarray(row) for row in rows]).astype(dtype, copy=False), offsets)

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray, *, as_stored: bool = False) -> "Ragged":
        """A view of a list array, which may be a slice of a longer one. Ids that are stored in 2 bytes are widened."""
        array = one_chunk(array)
        flat = array.flatten()
        values = np.empty(0, np.int32) if pa.types.is_null(flat.type) else flat.to_numpy(zero_copy_only=False)
        values = values if as_stored else widened(values)
        if pa.types.is_fixed_size_list(array.type):
            return FixedSize(values, np.arange(len(array) + 1) * array.type.list_size)
        if not len(array):
            return cls(values, np.zeros(1, np.int64))
        offsets = array.offsets.to_numpy()
        return cls(values, np.subtract(offsets, offsets[0], dtype=np.int64))

    @classmethod
    def from_cells(cls, cells: pa.Array, dtype: Any) -> Self:
        """A view of a binary or string array, each cell's bytes read as values of `dtype`."""
        size = np.dtype(dtype).itemsize
        if not len(cells):
            return cls(np.empty(0, dtype), np.zeros(1, np.int64))
        _, offset_buffer, data = cells.buffers()
        width = np.int64 if cells.type in (pa.large_binary(), pa.large_string()) else np.int32
        offsets = np.frombuffer(offset_buffer, width, cells.offset + len(cells) + 1)[cells.offset :]
        start, stop = int(offsets[0]), int(offsets[-1])
        values = np.frombuffer(data or b"", dtype, (stop - start) // size, start)
        offsets = np.subtract(offsets, start, dtype=np.int64)
        return cls(values, offsets if size == 1 else offsets // size)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """The rows of every part, one part after another."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def join(cls, *parts: "Ragged | Sequence[int]") -> "Ragged":
        """Row by row: `join([1], rows, [2])` puts 1 before and 2 after each row."""
        filled = [part for part in parts if isinstance(part, Ragged) or len(part)]
        first = next(part for part in filled if isinstance(part, Ragged))
        if len(filled) == 1:
            return first
        dtype = first.values.dtype
        cells = [
            part.astype(dtype).to_cells()
            if isinstance(part, Ragged)
            else pa.scalar(np.array(part, dtype).tobytes(), pa.large_binary())
            for part in filled
        ]
        return cls.from_cells(pc.binary_join_element_wise(*cells, pa.scalar(b"", pa.large_binary())), dtype)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def starts(self) -> np.ndarray:
        return self.offsets[:-1]

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def positions(self) -> np.ndarray:
        """Each value's place in its row."""
        return np.arange(len(self.values)) - self.starts.repeat(self.lengths)

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        """The row that holds each flat index."""
        return self.offsets.searchsorted(places, side="right") - 1

    def count_by_row(self, places: np.ndarray) -> np.ndarray:
        """How many of these ascending flat indices lie in each row."""
        bounds = places.searchsorted(self.offsets)
        return bounds[1:] - bounds[:-1]

    def rows_with(self, found: np.ndarray) -> np.ndarray:
        """The rows in which a flat mask is set anywhere."""
        return self.count_by_row(found.nonzero()[0]).nonzero()[0]

    def first(self, default: int) -> np.ndarray:
        """Each row's first value, or `default` where the row is empty."""
        return self._edge(self.starts, default)

    def last(self, default: int) -> np.ndarray:
        return self._edge(self.offsets[1:] - 1, default)

    def _edge(self, places: np.ndarray, default: int) -> np.ndarray:
        if not len(self.values):
            return np.full(len(self), default)
        return np.where(self.lengths > 0, self.values.take(places, mode="clip"), default)

    def aligned_with(self, other: "Ragged") -> bool:
        return self.offsets is other.offsets or np.array_equal(self.offsets, other.offsets)

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def astype(self, dtype: Any) -> "Ragged":
        return self.with_values(self.values.astype(dtype, copy=False))

    def select(self, places: np.ndarray) -> "Ragged":
        """Keep the values at these ascending flat indices, each in its row."""
        return Ragged(self.values.take(places), places.searchsorted(self.offsets))

    def filter(self, keep: np.ndarray) -> "Ragged":
        return self.select(keep.nonzero()[0])

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """New rows, each `lengths[i]` values from flat index `starts[i]`. They may overlap."""
        offsets = offsets_of(lengths)
        return Ragged(self.values.take(span_indices(starts, lengths, offsets)), offsets)

    def windows(self, length: int, overlap: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts and lengths of spans that cover each row, and the row of each. An empty row has none."""
        stride, lengths = length - overlap, self.lengths
        counts = np.maximum(-((overlap - lengths) // stride), lengths > 0)
        rows = np.arange(len(self)).repeat(counts)
        within = span_indices(np.zeros(len(self), np.int64), counts, offsets_of(counts)) * stride
        return self.starts[rows] + within, np.minimum(lengths[rows] - within, length), rows

    def take(self, rows: np.ndarray) -> "Ragged":
        return Ragged.from_cells(self.to_cells().take(rows), self.values.dtype)

    def replace_rows(self, rows: np.ndarray, new: "Ragged") -> "Ragged":
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return Ragged.concatenate([self, new]).take(order)

    def to_cells(self) -> pa.Array:
        values = np.ascontiguousarray(self.values)
        buffers = [None, pa.py_buffer(self.offsets * values.itemsize), pa.py_buffer(values.view(np.uint8))]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def to_arrow(self) -> pa.Array:
        return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), pa.array(self.values))

    def tolist(self) -> list[list[Any]]:
        return self.to_arrow().to_pylist()


class FixedSize(Ragged):
    """Rows whose type, and not chance, gives them all one length."""

    __slots__ = ()
