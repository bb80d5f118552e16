"""`Frame`: the special tokens around a text. Steps put it on, and collators and metrics ask it where they are."""

from dataclasses import dataclass

import numpy as np

from hf_textcorpora.core.arguments import LARGEST_COUNT
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.tokenization.specials import Specials


@dataclass(frozen=True)
class Frame:
    # The tokenizer's template, before and after the text.
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    # An end token that the template lacks. It follows only a text that has ended.
    end: int | None = None

    @classmethod
    def of(cls, specials: Specials, *, template: bool = True, append_eos: bool = False) -> "Frame":
        prefix, suffix = (specials.prefix, specials.suffix) if template else ((), ())
        end = specials.required_end("append_eos") if append_eos else None
        return cls(prefix, suffix, None if end in suffix else end)

    @property
    def closing_size(self) -> int:
        return len(self.suffix) + (self.end is not None)

    @property
    def size(self) -> int:
        return len(self.prefix) + self.closing_size

    def room(self, max_length: int | None, beside: int = 0, least: int = 1) -> int:
        """How many ids of text fit in a row, `beside` that many other tokens."""
        if max_length is None:
            return LARGEST_COUNT // 2
        if (room := max_length - self.size - beside) < least:
            raise ValueError(
                f"max_length={max_length} leaves no room for text after adding {self.size + beside} special tokens."
            )
        return room

    def brings_end(self, ids: Ragged) -> np.ndarray:
        """Which texts end in the end token themselves, and so get no other."""
        return ids.last(-1) == self.end if self.end is not None and not self.suffix else np.zeros(len(ids), bool)

    def around(self, ids: Ragged, ended: np.ndarray | bool = True) -> Ragged:
        """For a model's input. Every row gets the template, and one whose text has `ended` gets the end token."""
        if self.end is None:
            return Ragged.join(self.prefix, ids, self.suffix)
        return Ragged.join(self.prefix, ids, self.suffix, _in_rows([self.end], ended & ~self.brings_end(ids)))

    def around_target(self, ids: Ragged, ended: np.ndarray) -> Ragged:
        """For what a model must learn to write. Nothing closes a text that was cut, or it would learn to stop there."""
        closing = self.suffix if self.end is None else (*self.suffix, self.end)
        return Ragged.join(self.prefix, ids, _in_rows(closing, ended & ~self.brings_end(ids)))

    def opening_counts(self, rows: Ragged) -> np.ndarray:
        """How many ids at the start of each framed row open it."""
        opened = rows.first(-1) == self.prefix[0] if self.prefix else 0
        return np.minimum(opened * len(self.prefix), rows.lengths)

    def closing_counts(self, rows: Ragged) -> np.ndarray:
        """How many ids at the end of each framed row close it."""
        last = rows.last(-1)
        counts = (last == self.end).astype(np.int64)
        if self.suffix:
            counts[last == self.suffix[-1]] = len(self.suffix)
        return np.minimum(counts, rows.lengths)

    @classmethod
    def expected(cls, specials: Specials) -> "Frame":
        """What rows that are already tokenized may have: the template, or the end token."""
        return cls(specials.prefix, specials.suffix, specials.end)


def _in_rows(tokens: tuple[int, ...] | list[int], chosen: np.ndarray) -> Ragged | tuple[int, ...]:
    """The tokens in each chosen row, and nothing in the others, as a part for `Ragged.join`."""
    if not tokens or chosen.all():
        return tuple(tokens)
    return Ragged.from_lengths(np.tile(np.array(tokens, np.int32), chosen.sum()), chosen * len(tokens))
