"""How a CSV or TSV file is laid out. The header is the first line that has the wanted names, and tells the separator.

TSV has one record a line and no quoting, unless a spreadsheet plainly wrote it. CSV is quoted as in RFC 4180.
"""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass, replace

from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import Block
from hf_textcorpora.corpora.readers.request import Request, folded

TITLE_LINES = 30
# For a table of one column, whose commas are text.
NO_SEPARATOR = "\x1f"
# A first line made of these is a header that we do not know how to read, and must not become a record.
COLUMN_WORDS = re.compile(
    r"(id|index|post|response|reply|question|answer|prompt|completion|query|context|input|output|message|user|bot"
    r"|assistant|source|target|src|tgt|trg|text|sentence|translation|label|english|french|anglais|français|german"
    r"|spanish|front|back|col|column|q|a|en|fr|de|es|eng|fra)([ _-]?(\d|text|sentences?|words/sentences))?"
)
QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\r\n])')


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    # Where each of our columns stands in a row.
    places: dict[str, int]
    width: int
    # The number of lines before the first record.
    skip: int
    header: list[str] | None = None
    space_after_separator: bool = False
    quoted: bool = True


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def find_layout(request: Request, block: Block) -> CsvLayout:
    layout = _names_and_separator(request, block)
    return replace(layout, quoted=layout.separator != "\t" or _written_with_quotes(block, layout))


def _names_and_separator(request: Request, block: Block) -> CsvLayout:
    lines = block.raw_lines()
    filled = (~is_blank(lines)).nonzero()[0][:TITLE_LINES].tolist()
    head = {number: lines[number].as_py().rstrip("\r\n") for number in filled}
    separators = ",;\t|" if request.file.format == "csv" else "\t,;|"
    theirs = {name: request.their_name(name) for name in request.names}
    if all(isinstance(theirs[name], int) for name in request.fields.required):
        separator, _, cells = _likeliest_table(head, separators)
        places = {name: place for name, place in theirs.items() if isinstance(place, int)}
        return CsvLayout(separator, places, max(len(cells), max(places.values()) + 1), 0)
    for number, line in head.items():
        if layout := _header(request, line, number, separators):
            request.counts.add("lines above the header left out", filled.index(number))
            return layout
    if layout := _headerless(request, head):
        return layout
    by_place = json.dumps({name: place for place, name in enumerate(request.fields.required)})
    _, number, cells = _likeliest_table(head, separators)
    raise CorpusError(
        f"{request.where(block.first_line + number)}: in the header, {request.lacking(cells)}, "
        f"and a file with no header takes columns={by_place}."
    )


def _likeliest_table(head: dict[int, str], separators: str) -> tuple[str, int, list[str]]:
    """The separator that gives the most lines one width, and the first such line with its cells."""
    rows = [(separator, number, _cells(line, separator)) for separator in separators for number, line in head.items()]
    agreeing = Counter((separator, len(cells)) for separator, _, cells in rows if len(cells) > 1)
    return max(rows, key=lambda row: agreeing[row[0], len(row[2])], default=(separators[0], 0, []))


def _header(request: Request, line: str, number: int, separators: str) -> CsvLayout | None:
    for separator in separators:
        cells = _cells(line, separator)
        names = [folded(cell).removeprefix(f"{request.fields.parent}.") for cell in cells]
        wanted = {name: folded(request.their_name(name)) for name in request.names}
        places = {name: names.index(theirs) for name, theirs in wanted.items() if theirs in names}
        if not all(name in places for name in request.fields.required):
            continue
        if twice := [theirs for theirs in wanted.values() if names.count(theirs) > 1]:
            raise CorpusError(f"{request.where(number + 1)}: the header has {twice[0]!r} twice. Rename one.")
        if len(cells) == 1 and separator != "\t":
            separator = NO_SEPARATOR
        spaced = line == line.strip() and line.count(f"{separator} ") == len(cells) - 1 > 0
        return CsvLayout(separator, places, len(cells), number + 1, cells, spaced)
    return None


def _headerless(request: Request, head: dict[int, str]) -> CsvLayout | None:
    required = request.fields.required
    # Anki starts an export with settings such as `#separator:tab`.
    rows = {number: line.rstrip("\t").split("\t") for number, line in head.items() if not re.match(r"#[\w ]+:", line)}
    records = [cells for cells in rows.values() if len(cells) > 1]
    if request.options.columns or not records or len(records[0]) > request.fields.headerless_cells:
        return None
    leading = [folded(cell) for cell in records[0][: len(required)]]
    if all(not cell or COLUMN_WORDS.fullmatch(cell) for cell in leading) or set(leading) & set(required):
        return None
    if len(records[0]) > len(required) and all(cells[0].isdigit() for cells in records):
        return None
    return CsvLayout("\t", {name: place for place, name in enumerate(required)}, len(records[0]), next(iter(rows)))


def _written_with_quotes(block: Block, layout: CsvLayout) -> bool:
    """Whether a TSV file's quotes are a writer's: it quoted the header or every cell, or doubled all inner quotes."""
    if layout.header is not None and block.raw_lines()[layout.skip - 1].as_py().startswith('"'):
        return True
    if b'"' not in block.data:
        return False
    text = block.data.decode()
    cells = QUOTED_CELL.findall(text)
    if sum(cell.count('"') for cell in cells) != text.count('"'):
        return False
    all_quoted = len(cells) > layout.width and not QUOTED_CELL.sub("", text).strip()
    return all_quoted or any('""' in cell[1:-1] for cell in cells)
