"""A row is a line of a text file, or the `text` of a record."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.corpora.readers.records import read_lines
from hf_textcorpora.corpora.shapes.shape import Shard, SingleTexts


class Lines(SingleTexts):
    """Lines that each stand alone. A line of spaces is an empty sentence, as WikiText writes its blank lines."""

    name = "lines"
    reads = "text files, a row for each line, or tables with text"

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        for lines in read_lines(shard.file, self.options, counts):
            first_bytes = utf8_bytes(lines).first(10)
            # A line of a file starts with its own end only if it is empty. A cell may go on after one.
            empty = (first_bytes == 10) | (first_bytes == 13)
            lines = pc.utf8_trim_whitespace(lines)
            empty &= utf8_bytes(lines).lengths == 0
            counts.add("empty lines skipped", empty.sum())
            yield pa.table({"text": lines.filter(~empty) if empty.any() else lines})


class RunningLines(Lines):
    """The sentences of one running text."""

    continuous = True
