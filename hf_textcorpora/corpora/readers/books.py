"""The books of a file: line ends as `\\n`, and no Project Gutenberg header or footer."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.blocks import read_text, with_newlines
from hf_textcorpora.corpora.readers.records import read_records, with_format_told
from hf_textcorpora.corpora.readers.request import Fields, Request

MARK = re.compile(
    r"(?P<header_end>\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,400}\*\*\*[ \t]*\n*)"
    r"|^(?:\*\*\* ?END OF TH(?:E|IS)|End of(?: the| this)?) Project Gutenberg",
    re.IGNORECASE | re.MULTILINE,
)
# A first mark that comes later than this has a book before it, and not just a header.
HEADER_CHARACTERS = 100_000
FIELDS = Fields(("text",), ("book",))


class Piece(NamedTuple):
    title: str
    text: str
    # Whether it starts a new text, so that no span may join it to the piece before.
    opens: bool


@dataclass(frozen=True)
class Book:
    """A plain text file, which may be several books joined, or a table whose every record is a book."""

    file: InputFile
    title: str
    # Where each book of a text file starts and stops, in characters after line ends are made `\n`.
    bodies: tuple[tuple[int, int], ...]

    @property
    def length(self) -> int:
        return sum(stop - start for start, stop in self.bodies)

    def pieces(self, options: Options, counts: Counts) -> Iterator[Piece]:
        if self.file.format != "text":
            yield from _records(self.file, self.title, options, counts)
            return
        seen: Counter[str] = Counter()
        waiting = [(numbered(self.title, seen), start, stop) for start, stop in self.bodies][::-1]
        place = 0
        for text in _text(self.file, options):
            while waiting and waiting[-1][1] < place + len(text):
                title, start, stop = waiting[-1]
                yield Piece(title, text[max(start - place, 0) : stop - place], opens=start >= place)
                if stop > place + len(text):
                    break
                waiting.pop()
            place += len(text)


def open_books(titled: list[tuple[InputFile, str]], options: Options) -> list[Book]:
    files = [
        (with_format_told(Request(file.stamped(), FIELDS, options, Counts())).file, title) for file, title in titled
    ]
    return [Book(file, title, _bodies(file, options)) for file, title in files]


def numbered(title: str, seen: Counter[str]) -> str:
    """A second book of the same name is `name (2)`, since only their titles tell the spans of two books apart."""
    seen[title] += 1
    return title if seen[title] == 1 else f"{title} ({seen[title]})"


def _text(file: InputFile, options: Options) -> Iterator[str]:
    return (with_newlines(data).decode() for data in read_text(file, options.encoding))


def _records(file: InputFile, title: str, options: Options, counts: Counts) -> Iterator[Piece]:
    seen: Counter[str] = Counter()
    for table in read_records(Request(file, FIELDS, options, counts)):
        titles = table["book"].to_pylist() if "book" in table.column_names else [None] * len(table)
        for text, own_title in zip(table["text"].to_pylist(), titles, strict=True):
            yield Piece(
                numbered(title, seen) if own_title is None else str(own_title), text.replace("\r\n", "\n"), opens=True
            )


def _bodies(file: InputFile, options: Options) -> tuple[tuple[int, int], ...]:
    if file.format != "text":
        return ((0, sum(len(piece.text) for piece in _records(file, "", options, Counts()))),)
    bodies = []
    # `start` is None between a footer and the next header. `filled` is where the last line with text ends.
    start: int | None = 0
    place = filled = 0
    for text in _text(file, options):
        # The plain search is many times faster than the pattern, and most pieces end there.
        for mark in MARK.finditer(text) if "Gutenberg" in text or "GUTENBERG" in text else ():
            is_first_header = mark["header_end"] and start == 0 and place + mark.start() < HEADER_CHARACTERS
            if start is not None and not is_first_header:
                end = mark.start()
                while end and text[end - 1] == "\n":
                    end -= 1
                bodies.append((start, min(place + end + 1, place + mark.start()) if end else filled))
            start = place + mark.end() if mark["header_end"] else None
        if body := text.rstrip("\n"):
            filled = place + len(body) + 1
        place += len(text)
    if start is not None:
        bodies.append((start, place))
    return tuple((start, stop) for start, stop in bodies if start < stop)
