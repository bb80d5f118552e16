"""Random numbers that are a pure function of a salt and a row's own ids, whatever batch the row is in."""

from itertools import pairwise

import numpy as np
import xxhash

from hf_textcorpora.core.hashing import GOLDEN
from hf_textcorpora.core.ragged import Ragged

FIRST_FACTOR, SECOND_FACTOR = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
ONE, HALF = np.uint64(1), np.uint64(32)
FEISTEL_ROUNDS = 6
# `choose` sorts keys of a row number above this many random bits.
RANDOM_BITS = np.uint64(40)


def scramble(keys: np.ndarray) -> np.ndarray:
    """In place, in the manner of SplitMix64's last step."""
    keys ^= keys >> HALF
    keys *= FIRST_FACTOR
    keys ^= keys >> HALF
    keys *= SECOND_FACTOR
    keys ^= keys >> HALF
    return keys


def permutation(size: int, salt: int) -> np.ndarray:
    """Unlike NumPy's, this order is promised to stay, which stored stream states rely on."""
    return scramble(np.arange(size, dtype=np.uint64) * GOLDEN + np.uint64(salt)).argsort()


def shuffled_places(places: np.ndarray, size: int, salt: int) -> np.ndarray:
    """The rows at these places of a random order of `size` rows, which is never stored. This order stays too.

    A Feistel network permutes the next power of two, and is applied again to whatever lands past the end.
    """
    bits = max((size - 1).bit_length(), 2)
    keys = scramble(np.arange(FEISTEL_ROUNDS, dtype=np.uint64) * GOLDEN + np.uint64(salt))
    rows, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        values, low, high = rows[pending], np.uint64(bits // 2), np.uint64(bits - bits // 2)
        for key in keys:
            right = values & ((ONE << low) - ONE)
            values = (right << high) | ((values >> low) ^ (scramble(right + key) & ((ONE << high) - ONE)))
            low, high = high, low
        rows[pending], pending = values, pending[values >= size]
    return rows.astype(np.int64)


class RowRandom:
    """Each call gives new numbers. The same calls in the same order give the same numbers for the same row."""

    def __init__(self, ids: Ragged, salt: int) -> None:
        cells = ids.values.astype("<i4").tobytes()
        bounds = (ids.offsets * 4).tolist()
        hashes = [xxhash.xxh3_64_intdigest(cells[start:stop], salt) for start, stop in pairwise(bounds)]
        self._keys = np.array(hashes, np.uint64)

    def _next_keys(self) -> np.ndarray:
        self._keys = scramble(self._keys + GOLDEN)
        return self._keys

    def shares(self) -> np.ndarray:
        """One number in [0, 1) a row."""
        return (self._next_keys() >> HALF) / 2**32

    def bits(self, counts: np.ndarray) -> np.ndarray:
        """`counts[i]` numbers of 64 bits for row `i`, flat."""
        starts = (counts.cumsum() - counts).astype(np.uint64)
        keys = (self._next_keys() - starts).repeat(counts)
        keys += np.arange(len(keys), dtype=np.uint64)
        return scramble(keys)

    def choose(self, wanted: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """A flat mask with `wanted[i]` of the `counts[i]` places of row `i` set, each choice equally likely."""
        keys = self.bits(counts) >> np.uint64(64) - RANDOM_BITS
        keys |= (np.arange(len(counts), dtype=np.uint64) << RANDOM_BITS).repeat(counts)
        if not len(keys):
            return np.zeros(0, bool)
        highest = np.sort(keys).take(counts.cumsum() - counts + wanted - 1, mode="clip")
        return keys < ((highest + np.uint64(1)) * (wanted > 0)).repeat(counts)
