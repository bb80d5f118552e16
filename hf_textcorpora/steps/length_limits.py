"""`LengthLimits`: drops rows with too little or too much text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.steps.row_texts import texts_of
from hf_textcorpora.steps.step import Change, ColumnStep, Context


class LengthLimits(ColumnStep):
    """The limits hold for each side of a pair, and for a conversation as a whole."""

    def __init__(self, min_characters: int | None, max_characters: int | None) -> None:
        check_count("min_characters", min_characters, least=0, optional=True)
        check_count("max_characters", max_characters, least=min_characters or 1, optional=True)
        self.min_characters, self.max_characters = min_characters, max_characters

    @property
    def text_paths(self) -> Sequence[str] | None:
        return None

    def change(self, table: pa.Table, context: Context) -> Change:
        if not len(table):
            return Change({})
        lengths = np.array([pc.utf8_length(texts).to_numpy() for texts in texts_of(table, None, context.first_row)])
        short = lengths.min(0) < (self.min_characters or 0)
        long = ~short & (lengths.max(0) > (self.max_characters or np.inf))
        context.counts.add(f"rows dropped for having under {self.min_characters} characters", short.sum())
        context.counts.add(f"rows dropped for having over {self.max_characters} characters", long.sum())
        return Change({}, (~short & ~long).nonzero()[0])
