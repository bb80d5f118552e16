"""Steps for text that runs on: what stands between two books and around a block, and rows that go on in others."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.tables import text_at
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.tokenization.framing import Frame


class SeparateTexts(ColumnStep):
    """For rows that are spans of longer texts: `between` goes before each row whose `title` is not that of the last.

    With `scored=False` it writes labels, in which those tokens are no targets, since they stand for no character.
    """

    makes_ids = True

    def __init__(self, title: str, first: Sequence[int], between: Sequence[int], *, scored: bool) -> None:
        self.title, self.first, self.between, self.scored = title, tuple(first), tuple(between), scored

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.title]

    def change(self, table: pa.Table, context: Context) -> Change:
        return self._after(None, table)

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        previous = None
        for table in filter(len, tables):
            yield self._after(previous, table).onto(table, context.unwanted)
            previous = text_at(table, self.title)[-1].as_py()

    def _after(self, previous: str | None, table: pa.Table) -> Change:
        titles, ids = text_at(table, self.title), Ragged.from_arrow(table["input_ids"])
        before = pa.concat_arrays([pa.array([previous], pa.string()), titles])[:-1]
        # For each row: nothing, what opens the first text, or what stands between two.
        kinds = np.asarray(pc.not_equal(titles, before).cast(pa.int8()).fill_null(2))
        inserted = Ragged.from_rows([(), self.between, self.first], ids.values.dtype.type).take(kinds)
        columns = {"input_ids": Ragged.join(inserted, ids)}
        if not self.scored:
            columns["labels"] = Ragged.join(inserted.with_values(np.full_like(inserted.values, IGNORED)), ids)
        return Change({name: rows.to_arrow() for name, rows in columns.items()})


class FrameBlocks(ColumnStep):
    """Puts the template around each block. An `end` token at the edge of a block gives way to it."""

    makes_ids = True

    def __init__(self, frame: Frame, end: int | None) -> None:
        self.frame, self.end = frame, end

    def change(self, table: pa.Table, context: Context) -> Change:
        ids = Ragged.from_arrow(table["input_ids"])
        if self.end in self.frame.suffix:
            leading = ids.first(-1) == self.end
            ids = ids.spans(ids.starts + leading, np.maximum(ids.lengths - leading - (ids.last(-1) == self.end), 0))
        return Change(
            {"input_ids": self.frame.around(ids.take(ids.lengths.nonzero()[0])).to_arrow()}, replaces_all=True
        )


class ContinueRows(ColumnStep):
    """A longer row goes on in further rows, each of which starts with the last token of the one before.

    A causal model is thus asked for every token once, and for no end token before the end.
    """

    makes_ids = splits_rows = True

    def __init__(self, max_length: int) -> None:
        self.max_length = max_length

    def change(self, table: pa.Table, context: Context) -> Change:
        ids = Ragged.from_arrow(table["input_ids"])
        if not (over := np.count_nonzero(ids.lengths > self.max_length)):
            return Change({})
        context.counts.add(f"rows of text split to fit max_length={self.max_length}", over)
        starts, lengths, rows = ids.windows(self.max_length, overlap=1)
        return Change({"input_ids": ids.spans(starts, lengths).to_arrow()}, rows)
