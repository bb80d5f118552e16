"""`BPTTBatches`: one token stream as parallel columns, for truncated backpropagation through time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset

from hf_textcorpora.batching.row_index import RowIndex
from hf_textcorpora.batching.tensors import TensorKind, check_tensor_kind, converter
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.ragged import offsets_of


class BPTTBatches:
    """Batches for truncated backpropagation through time, as used to train recurrent language models.

    All rows are joined into one token sequence, which is divided into `batch_size` parallel columns. Iterating yields
    `(x, y)` pairs of shape `[steps, batch_size]`, where `y` is `x` shifted by one token.

    Args:
        dataset: One tokenized split.
        batch_size: The number of parallel columns.
        steps: The number of time steps per batch.
        repeat: If True, every column holds the whole sequence.
        column: The dataset column that holds the token ids.
        return_tensors: "pt", "np" or "jax".

    Example:
        >>> BPTTBatches(Dataset.from_dict({"input_ids": [list(range(11))]}), batch_size=3, steps=2).matrix.T.tolist()
        [[0, 1, 2], [4, 5, 6], [7, 8, 9]]
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        steps: int,
        *,
        repeat: bool = False,
        column: str = "input_ids",
        return_tensors: TensorKind = "pt",
    ) -> None:
        check_count("batch_size", batch_size)
        check_count("steps", steps)
        check_tensor_kind(return_tensors)
        self.batch_size, self.steps, self.return_tensors = batch_size, steps, return_tensors
        self._index = RowIndex(dataset, column)
        self._offsets = offsets_of(self._index.lengths)
        total = int(self._offsets[-1])
        columns = 1 if repeat else batch_size
        self._time = total // columns
        # i * total / columns, rounded half up.
        self._column_starts = (2 * np.arange(columns) * total + columns) // (2 * columns)
        if self._time < 2:
            raise ValueError(f"{total} tokens are too few for batch_size={batch_size}: a column needs two.")

    @cached_property
    def matrix(self) -> Any:
        """`[time, batch]`, in memory. With `repeat` it is a view of one column, except in JAX, which has no views."""
        lots = [self._read(start, start + (1 << 16)) for start in range(0, self._time, 1 << 16)]
        return self._widened(np.concatenate(lots))

    def __len__(self) -> int:
        return -(-(self._time - 1) // self.steps)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for start in range(0, self._time - 1, self.steps):
            tokens = self._read(start, start + self.steps + 1)
            yield self._widened(tokens[:-1]), self._widened(tokens[1:].copy())

    def _read(self, start: int, stop: int) -> np.ndarray:
        places = np.arange(start, min(stop, self._time))[:, None] + self._column_starts
        rows = self._offsets.searchsorted(places, side="right") - 1
        return self._index.read(self._index.starts[rows] + places - self._offsets[rows]).astype(np.int64)

    def _widened(self, tokens: np.ndarray) -> Any:
        shape = (len(tokens), self.batch_size)
        if tokens.shape == shape:
            return converter(self.return_tensors)(tokens)
        if self.return_tensors == "pt":
            return converter("pt")(tokens).expand(shape)
        return converter(self.return_tensors)(np.broadcast_to(tokens, shape))
