"""The striped split: a text is cut into equal stripes, and each gives its start to train and its end to validation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from hf_textcorpora.corpora.readers.books import Piece

# In UTF-8 this is at most 64 MiB. A longer span continues in the next row.
ROW_CHARACTERS = 16 << 20


@dataclass(frozen=True)
class Stripes:
    total: int
    count: int
    train_ratio: float

    def ranges(self, split: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The ranges of `split` that may touch the characters from `start` to `stop`."""
        count = min(self.count, self.total)
        # Rounding the running total, and not each stripe, makes the shares exact.
        train = min(max(round(self.total * Fraction(str(self.train_ratio))), 1), self.total - 1)
        for stripe in range(start * count // self.total, min(stop * count // self.total + 2, count)):
            low, high = stripe * self.total // count, (stripe + 1) * self.total // count
            cut = low + high * train // self.total - low * train // self.total
            yield (low, cut) if split == "train" else (cut, high)


def spans_of(pieces: Iterable[Piece], ranges: Iterable[tuple[int, int]], place: int) -> Iterator[tuple[str, str]]:
    """(title, text) for the part of each range that lies in one text. The pieces start at character `place`."""
    ranges = iter(ranges)
    low, high = next(ranges, (-1, -1))
    held, title = "", ""
    for piece in pieces:
        if piece.opens and held:
            yield title, held
            held = ""
        title, end = piece.title, place + len(piece.text)
        while 0 <= low < end:
            held += piece.text[max(low - place, 0) : max(high - place, 0)]
            while len(held) > ROW_CHARACTERS:
                yield title, held[:ROW_CHARACTERS]
                held = held[ROW_CHARACTERS:]
            if high > end:
                break
            if held:
                yield title, held
            held, (low, high) = "", next(ranges, (-1, -1))
        place = end
    if held:
        yield title, held
