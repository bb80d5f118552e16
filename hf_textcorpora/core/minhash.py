"""Keys that near-duplicates share, and a record of which keys have come before."""

from itertools import pairwise

import numpy as np

from hf_textcorpora.core.hashing import GOLDEN
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.randomness import scramble

# Two rows whose n-grams have the Jaccard similarity s share a key with the chance 1 - (1 - s**8) ** 14.
BANDS, HASHES_A_BAND = 14, 8
FACTORS = scramble(np.arange(1, BANDS * HASHES_A_BAND + 1, dtype=np.uint64) * GOLDEN).astype(np.uint32) | np.uint32(1)
# Their hashes then fit the processor's cache.
NGRAMS_AT_ONCE = 1024


def band_keys(ngrams: Ragged) -> np.ndarray:
    """A key for each band and row. Every row must have an n-gram."""
    values, least = (
        (ngrams.values >> np.uint64(32)).astype(np.uint32),
        np.full((len(FACTORS), len(ngrams)), ~np.uint32(0)),
    )
    edges = np.append(np.arange(0, len(values), NGRAMS_AT_ONCE), len(values))
    firsts, lasts = ngrams.rows_at(edges[:-1]).tolist(), ngrams.rows_at(edges[1:] - 1).tolist()
    for (start, stop), first, last in zip(pairwise(edges.tolist()), firsts, lasts, strict=True):
        starts = np.maximum(ngrams.offsets[first : last + 1] - start, 0)
        found, so_far = (
            np.minimum.reduceat(FACTORS[:, None] * values[start:stop], starts, 1),
            least[:, first : last + 1],
        )
        np.minimum(so_far, found, out=so_far)
    keys = np.zeros((BANDS, len(ngrams)), np.uint64)
    for part in least.reshape(HASHES_A_BAND, BANDS, -1):
        keys += part
        keys *= GOLDEN
    return keys


class SeenKeys:
    """In sorted runs of falling size, so that a key costs 8 bytes and adding it takes logarithmic time."""

    RUN_RATIO = 8

    def __init__(self, *, with_rows: bool) -> None:
        """`with_rows` doubles the memory, to tell which row each key first came in."""
        self._runs: list[tuple[np.ndarray, np.ndarray | None]] = []
        self._with_rows = with_rows

    def add(self, keys: np.ndarray, first_row: int) -> np.ndarray:
        """For each key, the first row that had it, which is its own if it is new. Unless `with_rows`, -1 is any row."""
        distinct, places, inverse = np.unique(keys, return_index=True, return_inverse=True)
        rows, is_new = places + first_row, np.ones(len(distinct), bool)
        for known, known_rows in self._runs:
            at = np.minimum(known.searchsorted(distinct), len(known) - 1)
            hits = (known.take(at) == distinct).nonzero()[0]
            rows[hits], is_new[hits] = -1 if known_rows is None else known_rows[at[hits]], False
        if is_new.any():
            self._push(distinct[is_new], rows[is_new] if self._with_rows else None)
        return rows[inverse]

    def _push(self, keys: np.ndarray, rows: np.ndarray | None) -> None:
        while self._runs and len(self._runs[-1][0]) < self.RUN_RATIO * len(keys):
            older, older_rows = self._runs.pop()
            keys = np.concatenate([older, keys])
            if rows is not None and older_rows is not None:
                rows = np.concatenate([older_rows, rows])[keys.argsort(kind="stable")]
            # This sort merges two sorted runs in linear time.
            keys.sort(kind="stable")
        self._runs.append((keys, rows))
