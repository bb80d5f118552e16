"""Random access to a list column of a dataset, without copying it out of its memory map.

A column lies in many Arrow chunks. We span them all with one NumPy view and note where each row starts in it, so
that any batch is a single gather. The gaps between the chunks are never read. Costs 16 bytes a row.
"""

import numpy as np
from datasets import Dataset
from numpy.lib.stride_tricks import as_strided

from hf_textcorpora.datasets_internals import row_order
from hf_textcorpora.ragged import Ragged, is_list, offsets_of, span_indices
from hf_textcorpora.tables import refuse_nulls


class RowIndex:
    def __init__(self, dataset: Dataset, column: str = "input_ids") -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"Expected one split as a Dataset, such as data['train'], not {type(dataset).__name__}.")
        if column not in dataset.column_names or not is_list(dataset.data.schema.field(column).type):
            raise ValueError(
                f"The dataset has no column of ids named {column!r}; it has {dataset.column_names}. "
                "Tokenize it first: apply(dataset, Tokenize(tokenizer))."
            )
        self._dataset, self._column = dataset, column
        rows = dataset.data.column(column)
        refuse_nulls(rows, column, 0)
        chunks = [Ragged.from_arrow(chunk) for chunk in rows.chunks] or [Ragged.from_rows([])]
        # Held so that the memory under the view stays alive.
        self._buffers = [np.require(chunk.values, requirements=["C", "A"]) for chunk in chunks]
        filled = [values for values in self._buffers if len(values)] or self._buffers
        lowest = min(filled, key=_address)
        shifts = [(_address(values) - _address(lowest)) // lowest.itemsize for values in self._buffers]
        span = max((_address(values) - _address(lowest)) // lowest.itemsize + len(values) for values in filled)
        self._view = as_strided(lowest, (span,), (lowest.itemsize,), writeable=False)
        self._windows: dict[int, np.ndarray] = {}
        self.starts = np.concatenate([chunk.starts + shift for chunk, shift in zip(chunks, shifts, strict=True)])
        self.lengths = np.concatenate([chunk.lengths for chunk in chunks])
        if (order := row_order(dataset)) is not None:
            self.starts, self.lengths = self.starts[order], self.lengths[order]

    def __reduce__(self) -> tuple[type, tuple[Dataset, str]]:
        return RowIndex, (self._dataset, self._column)

    def read(self, places: np.ndarray) -> np.ndarray:
        """The values at `starts[row] + position`, for positions within their rows."""
        return self._view.take(places)

    def read_windows(self, places: np.ndarray, size: int) -> np.ndarray:
        """`size` values from each place, as a matrix."""
        if (windows := self._windows.get(size)) is None:
            view = self._view
            if view.nbytes * size >= 2**63:
                # NumPy refuses a view of more bytes than that, though none of them is allocated.
                return self.read(places[:, None] + np.arange(size))
            windows = np.ndarray((len(view) - size + 1, size), view.dtype, view, strides=view.strides * 2)
            self._windows[size] = windows
        return windows[places]

    def take(self, rows: np.ndarray) -> Ragged:
        lengths = self.lengths.take(rows)
        offsets = offsets_of(lengths)
        return Ragged(self.read(span_indices(self.starts.take(rows), lengths, offsets)), offsets)


def _address(values: np.ndarray) -> int:
    return int(values.ctypes.data)
