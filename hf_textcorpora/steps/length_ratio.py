"""`LengthRatio`: a filter for pairs that cannot be translations of each other."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.strings import code_points
from hf_textcorpora.core.tables import text_at
from hf_textcorpora.steps.step import Change, ColumnStep, Context

# Chinese characters and Korean syllables. Each says about as much as three letters.
DENSE_SCRIPTS, DENSE_WEIGHT = ((0x3400, 0x9FFF), (0xAC00, 0xD7A3)), 3
# "Go." may well be "Allez-y, en route !", so short texts are given this many characters more.
SLACK = 10


class LengthRatio(ColumnStep):
    """Drops translation pairs in which one side is much longer than the other.

    The length of a side is its number of characters plus ten. A Chinese character or a Korean syllable counts as three.

    Args:
        source: The source column, or a dotted path such as "translation.en".
        target: The target column, or a dotted path.
        max_ratio: The largest length ratio that is kept.

    Example:
        >>> rows = Dataset.from_dict({"en": ["Yes.", "Yes."], "fr": ["Oui.", "Oui. " * 20]})
        >>> apply(rows, LengthRatio("en", "fr")).to_dict()
        {'en': ['Yes.'], 'fr': ['Oui.']}
    """

    def __init__(
        self, source: str = "translation.en", target: str = "translation.fr", *, max_ratio: float = 3.0
    ) -> None:
        if not max_ratio >= 1:
            raise ValueError(f"max_ratio must be at least 1, not {max_ratio!r}.")
        self.source, self.target, self.max_ratio = source, target, max_ratio

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.source, self.target]

    def change(self, table: pa.Table, context: Context) -> Change:
        one, other = (_lengths(text_at(table, path, context.first_row)) for path in self.text_paths)
        kept = np.maximum(one, other) <= self.max_ratio * np.minimum(one, other)
        context.counts.add(f"pairs dropped for a length ratio over {self.max_ratio:g}", np.count_nonzero(~kept))
        return Change({}, None if kept.all() else kept.nonzero()[0])


def _lengths(texts: pa.Array) -> np.ndarray:
    codes = code_points(texts)
    dense = np.logical_or.reduce([(codes.values >= low) & (codes.values <= high) for low, high in DENSE_SCRIPTS])
    return codes.lengths + (DENSE_WEIGHT - 1) * codes.count_by_row(dense.nonzero()[0]) + SLACK
