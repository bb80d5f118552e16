"""A label for each character of cleaned Arabic text, from the marks in its original."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.core.tables import name_row, text_at
from hf_textcorpora.corpora.presets.arabic_marks import marks_of
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.tokenization.framing import Frame


class LabelMarks(ColumnStep):
    """The labels line up with the ids of a character tokenizer inside `frame`, so that `Tokenize` cuts both."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    @property
    def text_paths(self) -> Sequence[str]:
        return ["text", "original"]

    def change(self, table: pa.Table, context: Context) -> Change:
        texts = text_at(table, "text", context.first_row)
        marks, data = marks_of(text_at(table, "original", context.first_row)), utf8_bytes(texts)
        lengths = pc.utf8_length(texts).to_numpy()
        # A letter has two bytes and a space has one.
        if len(odd := (data.lengths - lengths != marks.labels.lengths).nonzero()[0]):
            raise ValueError(
                f"In {name_row(odd[0], context.first_row)}, text and original have different letters, so the marks "
                f"cannot "
                "be matched to them. A step that changes one must change the other."
            )
        context.counts.add("letters with conflicting marks, of which one is kept", marks.clashes)
        spaces = (data.values < 0x80).nonzero()[0]
        is_letter = np.ones(lengths.sum(), bool)
        is_letter[(spaces + np.arange(len(spaces))) // 2] = False
        labels = np.full(len(is_letter), IGNORED, np.int8)
        labels[is_letter] = marks.labels.values
        around = [IGNORED] * len(self.frame.prefix), [IGNORED] * len(self.frame.suffix)
        return Change({"labels": Ragged.join(around[0], Ragged.from_lengths(labels, lengths), around[1]).to_arrow()})
