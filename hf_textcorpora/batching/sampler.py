"""`TokenBudgetSampler`: batches of rows of about one length, each within a number of tokens."""

from collections.abc import Iterator

import numpy as np
from datasets import Dataset

from hf_textcorpora.arguments import check_count
from hf_textcorpora.ragged import is_list
from hf_textcorpora.row_index import RowIndex


class TokenBudgetSampler:
    """A `batch_sampler`. Rows times the longest row stays within `max_tokens`, in every column of lists.

    Each pass has a new order, and rows of equal length change batches. The number of batches stays the same.
    """

    def __init__(
        self, dataset: Dataset, max_tokens: int, *, seed: int = 0, pad_to_multiple_of: int | None = None
    ) -> None:
        check_count("max_tokens", max_tokens)
        check_count("pad_to_multiple_of", pad_to_multiple_of, optional=True)
        self.seed, self.epoch = seed, 0
        self._lengths = row_lengths(dataset)
        self._lengths += -self._lengths % (pad_to_multiple_of or 1)
        if (longest := self._lengths.max(initial=0)) > max_tokens:
            raise ValueError(
                f"Row {self._lengths.argmax()} has {longest:,} tokens, over max_tokens={max_tokens}. "
                "Raise it, or tokenize with max_length."
            )
        descending = np.maximum(np.sort(self._lengths)[::-1], 1)
        self._bounds = [0]
        while (start := self._bounds[-1]) < len(descending):
            self._bounds.append(start + max_tokens // int(descending[start]))

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self.seed, self.epoch])
        self.epoch += 1
        rows = longest_first(random.permutation(len(self._lengths)), self._lengths)
        for batch in random.permutation(len(self)).tolist():
            yield rows[self._bounds[batch] : self._bounds[batch + 1]].tolist()


def row_lengths(dataset: Dataset) -> np.ndarray:
    """The longest list of each row."""
    fields = dataset.data.schema if isinstance(dataset, Dataset) else []
    names = [field.name for field in fields if is_list(field.type) and field.name.endswith(("_ids", "labels"))]
    return np.max([RowIndex(dataset, name).lengths for name in names or ["input_ids"]], axis=0)


def longest_first(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return rows[(-lengths[rows]).argsort(kind="stable")]


class LengthGroupedOrder:
    """A sampler whose every `step` rows in a row are of about one length. The order depends on `epoch` and the seed."""

    # Sorting within this many steps leaves little padding, and still gives a row new neighbours each epoch.
    STEPS_SORTED = 200

    def __init__(self, lengths: np.ndarray, step: int, seed: int) -> None:
        self.lengths, self.step, self.seed, self.epoch = lengths, step, seed, 0

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        rows, whole_steps = random.permutation(len(self)), len(self) - len(self) % self.step
        lot = self.step * self.STEPS_SORTED
        for start in range(0, whole_steps, lot):
            stop = min(start + lot, whole_steps)
            rows[start:stop] = longest_first(rows[start:stop], self.lengths)
        rows[:whole_steps] = random.permutation(rows[:whole_steps].reshape(-1, self.step)).ravel()
        return iter(rows.tolist())
