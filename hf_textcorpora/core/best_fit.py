"""Best-fit decreasing, over the histogram of lengths.

Bins with the same free space are kept as runs of consecutive numbers and filled together, so the Python loop
runs about once for each distinct length, however many rows there are.
"""

from bisect import bisect_left, insort

import numpy as np

from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices


def best_fit(lengths: np.ndarray, capacity: int) -> Ragged:
    """For each bin, the rows in it. Every length lies between 1 and `capacity`."""
    sizes, counts = np.unique(lengths, return_counts=True)
    # Free space -> runs of (first bin, number of bins). The run of empty bins is long enough for any input.
    runs = {capacity: [(0, len(lengths))]}
    spaces = [capacity]
    placements: list[tuple[int, int, int]] = []

    def release(space: int, first: int, bins: int) -> None:
        if space and bins:
            if space not in runs:
                insort(spaces, space)
            runs.setdefault(space, []).append((first, bins))

    for size, left in zip(sizes[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while left:
            place = bisect_left(spaces, size)
            space = spaces[place]
            first, bins = runs[space].pop()
            if not runs[space]:
                del runs[space], spaces[place]
            each = min(space // size, left)
            used = min(bins, left // each)
            placements.append((first, used, each))
            left -= used * each
            release(space, first + used, bins - used)
            release(space - each * size, first, used)
    firsts, bin_counts, rows_a_bin = np.array(placements, np.int64).reshape(-1, 3).T
    bin_of = span_indices(firsts, bin_counts, offsets_of(bin_counts)).repeat(rows_a_bin.repeat(bin_counts))
    longest_first = _stable_order(capacity - lengths)
    return Ragged.from_lengths(longest_first[_stable_order(bin_of)], np.bincount(bin_of))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    # NumPy sorts 16-bit keys by radix, several times faster than wider ones.
    return keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(kind="stable")
