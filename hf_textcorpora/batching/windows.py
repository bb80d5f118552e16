"""`RandomWindows`: batches of windows from uniformly drawn starts, gathered straight from the memory map."""

from typing import TYPE_CHECKING, Any

import numpy as np
from datasets import Dataset

from hf_textcorpora.batching.row_index import RowIndex
from hf_textcorpora.batching.tensors import TensorKind, check_tensor_kind, converter
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.ragged import offsets_of

if TYPE_CHECKING:
    from jax import Array


class RandomWindows:
    """Samples batches of fixed-length windows at random positions. A window always lies within one row.

    `batch` returns `x` of shape `[batch, block_size]`, and `y`, which is `x` shifted by one token. A `transformers`
    model shifts its labels itself, so give it `labels=x`.

    Args:
        dataset: One tokenized split.
        block_size: The number of tokens per window.
        column: The dataset column that holds the token ids.
        return_tensors: "pt", "np" or "jax".

    Example:
        >>> x, y = RandomWindows(Dataset.from_dict({"input_ids": [[1, 2, 3, 4]]}), 3).batch(1, seed=0)
        >>> x.tolist(), y.tolist()
        ([[1, 2, 3]], [[2, 3, 4]])
    """

    def __init__(
        self, dataset: Dataset, block_size: int, *, column: str = "input_ids", return_tensors: TensorKind = "pt"
    ) -> None:
        check_count("block_size", block_size)
        check_tensor_kind(return_tensors)
        self.block_size, self.return_tensors = block_size, return_tensors
        self._index = RowIndex(dataset, column)
        lengths = self._index.lengths
        windows = np.maximum(lengths - block_size, 0)
        if not windows.any():
            raise ValueError(
                f"block_size={block_size} needs a row of {block_size + 1} tokens, and the longest has "
                f"{lengths.max(initial=0)}. Lower it, or make longer rows with Pack or a lower train_samples."
            )
        if short := np.count_nonzero(windows == 0):
            logger.warning("RandomWindows: %s rows are too short for block_size=%d.", f"{short:,}", block_size)
        first_window = offsets_of(windows)
        self._window_ends, self._shifts = first_window[1:], self._index.starts - first_window[:-1]
        # As an array, since converting a number on each call shows in a small batch's time.
        self._count = np.array(first_window[-1], float)

    def __len__(self) -> int:
        """The number of distinct windows."""
        return int(self._count)

    def batch(self, batch_size: int, seed: "int | np.random.Generator | Array") -> tuple[Any, Any]:
        """`seed` is an int, a NumPy generator or a JAX key."""
        check_count("batch_size", batch_size)
        random = seed if type(seed) is np.random.Generator else _generator(seed)
        drawn = (random.random(batch_size) * self._count).astype(np.int64)
        starts = self._shifts[self._window_ends.searchsorted(drawn, "right")] + drawn
        tokens = self._index.read_windows(starts, self.block_size + 1)
        convert = converter(self.return_tensors)
        return convert(tokens[:, :-1].astype(np.int64)), convert(tokens[:, 1:].astype(np.int64))


def _generator(seed: Any) -> np.random.Generator:
    if type(seed).__module__.startswith("jax"):
        typed_key = str(seed.dtype).startswith("key")
        seed = np.asarray(require("jax.random").key_data(seed) if typed_key else seed).tolist()
    return np.random.default_rng(seed)
