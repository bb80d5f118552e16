"""A window that slides over ids, for the perplexity that language modellers publish."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED

# A small stride makes far more tokens than it is given, so the windows come in lots.
TOKENS_AT_ONCE = 1 << 18


def sliding_windows(tables: Iterable[pa.Table], length: int, stride: int, *, joined: bool) -> Iterator[pa.Table]:
    """Over each row, or over all of them `joined`. A token is a target in the first window that holds it."""
    overlap, held = length - stride, np.empty((2, 0), np.int32)
    for table in tables:
        ids = Ragged.from_arrow(table["input_ids"])
        labels = Ragged.from_arrow(table["labels"]) if "labels" in table.column_names else ids
        both = np.stack([ids.values, labels.values]).astype(np.int32)
        if not joined:
            yield from _windows(both, ids.offsets, length, overlap)
            continue
        held = np.concatenate([held, both], axis=1)
        if (steps := (held.shape[1] - overlap) // stride) > 0:
            yield from _windows(held, np.array([0, overlap + steps * stride]), length, overlap)
            held = held[:, steps * stride :].copy()
            held[1, :overlap] = IGNORED
    if (held[1] != IGNORED).any():
        yield from _windows(held, np.array([0, held.shape[1]]), length, overlap)


def _windows(both: np.ndarray, offsets: np.ndarray, length: int, overlap: int) -> Iterator[pa.Table]:
    ids, labels = (Ragged(values[: offsets[-1]], offsets) for values in both)
    starts, sizes, rows = ids.windows(length, overlap)
    seen, lot = overlap * (starts > ids.starts[rows]), max(TOKENS_AT_ONCE // length, 1)
    for part in (slice(first, first + lot) for first in range(0, len(starts), lot)):
        inputs, targets = (side.spans(starts[part], sizes[part]) for side in (ids, labels))
        targets.values[targets.positions() < seen[part].repeat(sizes[part])] = IGNORED
        yield pa.table({"input_ids": inputs.to_arrow(), "labels": targets.to_arrow()})
