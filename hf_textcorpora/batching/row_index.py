"""Random access to a list column of a dataset, without copying it out of its memory map.

A column lies in many Arrow chunks, but those of one file are all slices of that file's one buffer. We view each such
buffer as an array and note where each row starts, so that a batch from one file is a single gather. A place is an
index into these arrays laid end to end. It costs 16 bytes a row.
"""

import numpy as np
import pyarrow as pa
from datasets import Dataset
from numpy.lib.stride_tricks import sliding_window_view

from hf_textcorpora.core.datasets_internals import row_order
from hf_textcorpora.core.ragged import FixedSize, Ragged, is_list, offsets_of, span_indices, widened
from hf_textcorpora.core.tables import refuse_nulls

# Blocks of at least this many tokens are copied faster as whole rows than token by token.
LONG_ROWS = 64


class RowIndex:
    def __init__(self, dataset: Dataset, column: str = "input_ids") -> None:
        rows = list_column(dataset, column)
        self._dataset, self._column = dataset, column
        self._kind = FixedSize if pa.types.is_fixed_size_list(rows.type) else Ragged
        self._buffers: list[np.ndarray] = []
        self._windows: dict[int, np.ndarray] = {}
        first_places: dict[tuple[int, int], int] = {}
        starts, lengths, total = [], [], 0
        for chunk in rows.chunks or [pa.array([], rows.type)]:
            ragged = Ragged.from_arrow(chunk, as_stored=True)
            buffer, shift = _enclosing_buffer(chunk, ragged.values)
            if (key := (buffer.ctypes.data, len(buffer))) not in first_places:
                first_places[key], total = total, total + len(buffer)
                self._buffers.append(buffer)
            starts.append(ragged.starts + (first_places[key] + shift))
            lengths.append(ragged.lengths)
        self._first_places = np.array(list(first_places.values()))
        self.starts, self.lengths = np.concatenate(starts), np.concatenate(lengths)
        self._longest = int(self.lengths.max(initial=0))
        if (order := row_order(dataset)) is not None:
            self.starts, self.lengths = self.starts[order], self.lengths[order]

    def __reduce__(self) -> tuple[type, tuple[Dataset, str]]:
        return RowIndex, (self._dataset, self._column)

    def read(self, places: np.ndarray) -> np.ndarray:
        """The values at `starts[row] + position`, for positions within their rows."""
        if len(self._buffers) == 1:
            return self._buffers[0].take(places)
        owners, inner = self._located(places)
        values = np.empty(places.shape, self._buffers[0].dtype)
        for owner in np.unique(owners).tolist():
            values[owners == owner] = self._buffers[owner].take(inner[owners == owner])
        return values

    def read_windows(self, places: np.ndarray, size: int) -> np.ndarray:
        """`size` values from each place, as a matrix."""
        if len(self._buffers) > 1:
            return self._read_spans(places, size).reshape(-1, size)
        if (windows := self._windows.get(size)) is None:
            windows = self._windows[size] = sliding_window_view(self._buffers[0], size)
        return windows[places]

    def take(self, rows: np.ndarray) -> Ragged:
        starts, lengths = self.starts.take(rows), self.lengths.take(rows)
        offsets = offsets_of(lengths)
        if len(self._buffers) > 1:
            return self._kind(widened(self._read_spans(starts, lengths)), offsets)
        if offsets[-1] >= LONG_ROWS * len(rows) > 0 and lengths.min() == lengths.max() == self._longest:
            return self._kind(widened(self.read_windows(starts, self._longest).ravel()), offsets)
        return self._kind(widened(self._buffers[0].take(span_indices(starts, lengths, offsets))), offsets)

    def _located(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The buffer of each place, and its index there."""
        owners = self._first_places.searchsorted(places, side="right") - 1
        return owners, places - self._first_places[owners]

    def _read_spans(self, places: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        owners, starts = self._located(places)
        spans = zip(owners.tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True)
        return np.concatenate(
            [self._buffers[0][:0], *(self._buffers[owner][start:stop] for owner, start, stop in spans)]
        )


def list_column(dataset: Dataset, column: str) -> pa.ChunkedArray:
    """As it is stored, before any shuffle or selection."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected one split as a Dataset, such as data['train'], not {type(dataset).__name__}.")
    if column not in dataset.column_names or not is_list(dataset.data.schema.field(column).type):
        raise ValueError(
            f"The dataset has no column of ids named {column!r}; it has {dataset.column_names}. "
            "Tokenize it first: apply(dataset, Tokenize(tokenizer))."
        )
    refuse_nulls(rows := dataset.data.column(column), column, 0)
    return rows


def _enclosing_buffer(chunk: pa.Array, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The buffer that Arrow sliced a chunk's values from, and the index at which they start in it."""
    buffer = chunk.values.buffers()[-1]
    while buffer is not None and buffer.parent is not None:
        buffer = buffer.parent
    if buffer is not None:
        shift, misaligned = divmod(values.ctypes.data - buffer.address, values.itemsize)
        enclosing = np.frombuffer(buffer, values.dtype, buffer.size // values.itemsize)
        if not misaligned and 0 <= shift <= len(enclosing) - len(values):
            return enclosing, shift
    return values, 0
