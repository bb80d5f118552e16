"""A row is a line of a text file, or the `text` of a record."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.corpora.readers.records import read_lines
from hf_textcorpora.corpora.shapes.shape import Shard, SingleTexts


class Lines(SingleTexts):
    """Lines that each stand alone."""

    name = "lines"

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        for lines in read_lines(shard.file, self.options, counts):
            lines = pc.utf8_trim_whitespace(lines)
            filled = utf8_bytes(lines).lengths > 0
            yield pa.table({"text": lines if filled.all() else lines.filter(filled)})


class RunningLines(Lines):
    """The sentences of one running text."""

    continuous = True
