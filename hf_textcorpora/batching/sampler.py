"""`TokenBudgetSampler`: batches of rows of about one length, each within a number of tokens."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from hf_textcorpora.batching.row_index import list_column
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.datasets_internals import row_order
from hf_textcorpora.core.ragged import is_list
from hf_textcorpora.core.sequences import is_ids, is_labels


class TokenBudgetSampler:
    """A `batch_sampler` that groups rows of similar length, and limits the number of tokens per batch.

    The order is different in every epoch, and the number of batches stays the same.

    Args:
        dataset: One tokenized split.
        max_tokens: The maximum size of a padded batch: its number of rows times its longest sequence.
        seed: The random seed.
        pad_to_multiple_of: The same value as the collator's, so that its padding is counted.

    Example:
        >>> rows = Dataset.from_dict({"input_ids": [[1, 1], [1] * 6, [1, 1]]})
        >>> sorted(map(sorted, TokenBudgetSampler(rows, max_tokens=6)))
        [[0, 2], [1]]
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
    """The longest sequence of each row."""
    fields = dataset.data.schema if isinstance(dataset, Dataset) else []
    names = [field.name for field in fields if is_list(field.type) and (is_ids(field.name) or is_labels(field.name))]
    lengths = [pc.list_value_length(list_column(dataset, name)).to_numpy() for name in names or ["input_ids"]]
    longest, order = np.max(lengths, axis=0).astype(np.int64), row_order(dataset)
    return longest if order is None else longest[order]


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
