"""CSV and TSV. The header is the first line that has the wanted names, and it tells the separator.

TSV has one record a line and no quoting, unless a spreadsheet plainly wrote it. CSV is quoted as in RFC 4180.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, read_blocks, too_long
from hf_textcorpora.corpora.readers.request import LINE, Request, plain
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.strings import is_blank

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
class Layout:
    separator: str
    # Where each of our columns stands in a row.
    places: dict[str, int]
    width: int
    # The number of lines before the first record.
    skip: int
    header: list[str] | None = None
    space_after_separator: bool = False


def read_delimited(request: Request) -> Iterator[pa.Table]:
    blocks = read_blocks(request.file, request.options.encoding)
    first = next((block for block in blocks if block.data.strip()), None)
    if first is None:
        return
    layout = _layout(request, first)
    rest = Block(first.data, first.first_line + layout.skip, first.offsets[layout.skip :])
    rows: Iterator[tuple[pa.Array, np.ndarray]]
    if layout.separator == "\t" and not _written_with_quotes(first, layout):
        rows = ((pc.split_pattern(block.lines(), "\t"), block.line_numbers()) for block in chain([rest], blocks))
    else:
        rows = _quoted_rows(chain([rest], blocks), layout, request)
    for cells, lines in rows:
        yield _columns(cells, lines, layout, request)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def _layout(request: Request, block: Block) -> Layout:
    lines = block.lines()
    filled = (~is_blank(lines)).nonzero()[0][:TITLE_LINES].tolist()
    head = {number: lines[number].as_py() for number in filled}
    separators = ",;\t|" if request.file.format == "csv" else "\t,;|"
    theirs = {name: request.their_name(name) for name in request.names}
    first = next(iter(head.values()), "")
    separator = max(separators, key=lambda candidate: len(_cells(first, candidate)))
    if all(isinstance(theirs[name], int) for name in request.shape.required):
        places = {name: place for name, place in theirs.items() if isinstance(place, int)}
        separator = "\t" if "\t" in first else separator
        return Layout(separator, places, max(len(_cells(first, separator)), max(places.values()) + 1), 0)
    for number, line in head.items():
        if layout := _header(request, line, number, separators):
            request.tally.add("lines above the header left out", filled.index(number))
            return layout
    if layout := _headerless(request, head):
        return layout
    by_place = json.dumps({name: place for place, name in enumerate(request.shape.required)})
    raise CorpusError(
        f"{request.where(block.first_line + next(iter(head), 0))}: in the header, "
        f"{request.lacking(_cells(first, separator))}, and a file with no header takes columns={by_place}."
    )


def _header(request: Request, line: str, number: int, separators: str) -> Layout | None:
    for separator in separators:
        cells = _cells(line, separator)
        names = [plain(cell).removeprefix(f"{request.shape.parent}.") for cell in cells]
        wanted = {name: plain(request.their_name(name)) for name in request.names}
        places = {name: names.index(theirs) for name, theirs in wanted.items() if theirs in names}
        if not all(name in places for name in request.shape.required):
            continue
        if twice := [theirs for theirs in wanted.values() if names.count(theirs) > 1]:
            raise CorpusError(f"{request.where(number + 1)}: the header has {twice[0]!r} twice. Rename one.")
        if len(cells) == 1 and separator != "\t":
            separator = NO_SEPARATOR
        spaced = line == line.strip() and line.count(f"{separator} ") == len(cells) - 1 > 0
        return Layout(separator, places, len(cells), number + 1, cells, spaced)
    return None


def _headerless(request: Request, head: dict[int, str]) -> Layout | None:
    required = request.shape.required
    # Anki starts an export with settings such as `#separator:tab`.
    rows = {number: line.rstrip("\t").split("\t") for number, line in head.items() if not re.match(r"#[\w ]+:", line)}
    records = [cells for cells in rows.values() if len(cells) > 1]
    if request.options.columns or not records or len(records[0]) > request.shape.headerless_cells:
        return None
    leading = [plain(cell) for cell in records[0][: len(required)]]
    if all(not cell or COLUMN_WORDS.fullmatch(cell) for cell in leading) or set(leading) & set(required):
        return None
    if len(records[0]) > len(required) and all(cells[0].isdigit() for cells in records):
        return None
    return Layout("\t", {name: place for place, name in enumerate(required)}, len(records[0]), next(iter(rows)))


def _written_with_quotes(block: Block, layout: Layout) -> bool:
    """Whether a TSV file's quotes are a writer's: it quoted the header, or doubled quotes and left none bare."""
    if layout.header is not None and block.lines()[layout.skip - 1].as_py().startswith('"'):
        return True
    if b'"' not in block.data:
        return False
    text = block.data.decode()
    cells = QUOTED_CELL.findall(text)
    return sum(cell.count('"') for cell in cells) == text.count('"') and any('""' in cell[1:-1] for cell in cells)


def _quoted_rows(blocks: Iterable[Block], layout: Layout, request: Request) -> Iterator[tuple[pa.Array, np.ndarray]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * RECORD_LIMIT))
    # The lines of a record whose quote was still open at the end of a block, and the number of the first.
    lines: list[str] = []
    first_line = 1
    for block in chain(blocks, [None]):
        if block is not None:
            first_line = first_line if lines else block.first_line
            lines += block.raw_lines().to_pylist()
        rows, numbers, done = [], [], 0
        remaining = iter(lines)
        while done < len(lines):
            start = done
            reader = csv.reader(
                remaining, delimiter=layout.separator, skipinitialspace=layout.space_after_separator, strict=True
            )
            try:
                for row in reader:
                    rows.append(row)
                    numbers.append(done)
                    done = start + reader.line_num
            except csv.Error as error:
                unclosed = "end of data" in str(error)
                if unclosed and block is not None:
                    break
                cause = "a quote is never closed" if unclosed else f"this is not valid CSV ({error})"
                request.broken(first_line + done, cause)
                done += 1
                if start + reader.line_num > done:
                    remaining = islice(lines, done, None)
        yield pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64) + first_line
        lines, first_line = lines[done:], first_line + done
        if sum(map(len, lines)) > RECORD_LIMIT:
            raise too_long(request.file, first_line)


def _columns(rows: pa.Array, lines: np.ndarray, layout: Layout, request: Request) -> pa.Table:
    cells = rows.flatten()
    filled = Ragged.from_lengths(~is_blank(cells), pc.list_value_length(rows).to_numpy())
    counts = filled.lengths
    # How far each row reaches, not counting blank cells at its end.
    reach = filled.with_values(filled.positions() + 1).filter(filled.values).last(0)
    needed = max(layout.places[name] for name in request.shape.required) + 1
    keep = reach > 0
    for row in (keep & ((counts < needed) | (reach > layout.width))).nonzero()[0].tolist():
        if counts[row] < needed:
            missing = next(name for name in request.shape.required if layout.places[name] >= counts[row])
            cause = f"there is no {missing!r} cell ({counts[row]} of {needed} cells, split at {layout.separator!r})"
        elif layout.header is None and reach[row] == 3 and rows[row][2].as_py().startswith("CC"):
            continue  # Tatoeba's attribution, which only some lines may have.
        else:
            cause = f"there are {counts[row]} cells, not {layout.width}; is a {layout.separator!r} inside a cell?"
        request.broken(lines[row], cause)
        keep[row] = False
    starts, counts = filled.starts[keep], counts[keep]
    columns = {name: cells.take(pa.array(starts + at, mask=counts <= at)) for name, at in layout.places.items()}
    table = pa.table({**columns, LINE: lines[keep]})
    if layout.header is not None and len(request.shape.required) > 1:
        # Files joined end to end repeat their header.
        same = [pc.equal(table[name], layout.header[layout.places[name]]) for name in request.shape.required]
        if (repeated := np.logical_and.reduce([column.to_numpy() for column in same])).any():
            request.tally.add("repeated headers left out", repeated.sum())
            return table.filter(~repeated)
    return table
