"""The text of a book file: line ends as `\\n`, and no Project Gutenberg header or footer."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.blocks import read_blocks
from hf_textcorpora.corpora.readers.records import read_records
from hf_textcorpora.corpora.readers.request import Fields, Request

HEADER_END = re.compile(r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,400}\*\*\*[ \t]*\n*", re.IGNORECASE)
FOOTER_START = re.compile(r"\n(?:\*\*\* ?END OF TH(?:E|IS)|End of(?: the| this)?) Project Gutenberg", re.IGNORECASE)
HEADER_CHARACTERS = 100_000


class Piece(NamedTuple):
    title: str
    text: str
    # Whether it starts a new text, so that no span may join it to the piece before.
    opens: bool


@dataclass(frozen=True)
class Book:
    """A plain text file, or a table whose every record is a text of its own."""

    file: InputFile
    title: str
    # In characters, after line ends are made `\n`.
    header: int
    length: int

    def pieces(self, options: Options, counts: Counts) -> Iterator[Piece]:
        if self.file.format != "text":
            yield from _records(self.file, self.title, options, counts)
            return
        place = -self.header
        for text in _text(self.file, options):
            if place >= self.length:
                break
            yield Piece(self.title, text[max(-place, 0) : self.length - place], opens=False)
            place += len(text)


def open_books(titled: list[tuple[InputFile, str]], options: Options) -> list[Book]:
    return [Book(file, title, *_measure(file, options)) for file, title in titled]


def numbered(title: str, seen: Counter[str]) -> str:
    """A second book of the same name is `name (2)`, since only their titles tell the spans of two books apart."""
    seen[title] += 1
    return title if seen[title] == 1 else f"{title} ({seen[title]})"


def _text(file: InputFile, options: Options) -> Iterator[str]:
    for block in read_blocks(file, options.encoding):
        data = block.data
        yield (data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data).decode()


def _records(file: InputFile, title: str, options: Options, counts: Counts) -> Iterator[Piece]:
    seen: Counter[str] = Counter()
    for table in read_records(Request(file, Fields(("text",), ("book",)), options, counts)):
        titles = table["book"].to_pylist() if "book" in table.column_names else [None] * len(table)
        for text, own_title in zip(table["text"].to_pylist(), titles, strict=True):
            yield Piece(
                numbered(title, seen) if own_title is None else str(own_title), text.replace("\r\n", "\n"), opens=True
            )


def _measure(file: InputFile, options: Options) -> tuple[int, int]:
    """The lengths of the header and of the text after it."""
    if file.format != "text":
        return 0, sum(len(piece.text) for piece in _records(file, "", options, Counts()))
    header = place = filled = 0
    for text in _text(file, options):
        # The plain search is many times faster than the pattern, and most blocks end there.
        marked = "Gutenberg" in text or "GUTENBERG" in text
        if marked and not place and (match := HEADER_END.search(text, 0, HEADER_CHARACTERS)):
            header = match.end()
        footer = FOOTER_START.search("\n" + text, max(header - place, 0)) if marked else None
        if body := (text[: footer.start()] if footer else text).rstrip("\n"):
            filled = place + len(body) + 1
        if footer:
            return header, max(filled - header, 0)
        place += len(text)
    return header, place - header
