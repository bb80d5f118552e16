"""The batches of a split as they are scored, and what can be counted from them without a model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from datasets import Dataset, IterableDataset

from hf_textcorpora.batching.collator import collate_columns, fastest_for
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.rows import columns_of_table
from hf_textcorpora.batching.sampler import longest_first, row_lengths
from hf_textcorpora.batching.tensors import with_tensor_kind
from hf_textcorpora.core.sequences import IGNORED, is_labels
from hf_textcorpora.core.tables import tables_of

ROWS_COUNTED_AT_ONCE = 256


def evaluation_batches(rows: Any, collator: Any, batch_size: int) -> Iterator[dict[str, Any]]:
    """Every row of a dataset, a stream or some tables once, with fixed masks. A dataset's rows come by length."""
    collator = at_epoch(collator, 0)
    if isinstance(rows, Dataset):
        order, rows = longest_first(np.arange(len(rows)), row_lengths(rows)).tolist(), fastest_for(collator, rows)
        return (collator(rows.__getitems__(order[at : at + batch_size])) for at in range(0, len(order), batch_size))
    tables = tables_of(rows) if isinstance(rows, IterableDataset) else rows
    parts = (table.slice(at, batch_size) for table in tables for at in range(0, len(table), batch_size))
    return (collate_columns(collator, columns_of_table(part)) for part in parts)


def targets_of(rows: Any, collator: Any) -> Iterator[np.ndarray]:
    """The labels that the collator makes, a batch at a time."""
    if hasattr(collator, "return_tensors"):
        collator = with_tensor_kind(collator, "np")
    for batch in evaluation_batches(rows, collator, ROWS_COUNTED_AT_ONCE):
        labels = np.concatenate([np.empty(0, np.int64), *(np.ravel(batch[name]) for name in filter(is_labels, batch))])
        yield labels[(labels != IGNORED) | (labels.dtype.kind == "f")]


def perplexity(nats: float, count: float) -> float:
    return math.inf if nats / count > 700 else math.exp(nats / count)


def unigram_perplexity(train: Any, scored: Any, collator: Any, vocab_size: int) -> float:
    """Of add-one counts of the targets in train, scored on those of another split."""
    seen, wanted = (
        sum(
            (np.bincount(targets, minlength=vocab_size) for targets in targets_of(rows, collator)), np.zeros(vocab_size)
        )
        for rows in (train, scored)
    )
    return math.exp(-(wanted * np.log((seen + 1) / (seen + 1).sum())).sum() / wanted.sum())
