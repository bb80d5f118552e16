"""How a CSV or TSV file is laid out. The header is the first line with the wanted names, and tells the separator."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from hf_textcorpora.corpora.readers.blocks import Block
from hf_textcorpora.corpora.readers.headers import (
    TITLE_ROWS,
    Header,
    header_by_places,
    implied_header,
    named_header,
    no_header,
    places_given,
)
from hf_textcorpora.corpora.readers.request import Request

# For a table of one column, whose commas are text.
NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class CsvLayout:
    header: Header
    separator: str
    # The number of lines before the first record.
    skip: int
    space_after_separator: bool = False
    # CSV is quoted as in RFC 4180. In TSV the quotes tell whether they are text.
    quoted: bool = True


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def find_layout(request: Request, block: Block) -> CsvLayout:
    lines = block.raw_lines()
    filled = block.filled_lines()[:TITLE_ROWS].tolist() or [0]
    head = {number: lines[number].as_py().rstrip("\r\n") for number in filled}
    separators = ",;\t|" if request.file.format == "csv" else "\t,;|"
    if places_given(request):
        separator, number, cells = _likeliest_table(head, separators)
        header = header_by_places(request, cells)
        return CsvLayout(header, separator, 0 if header.cells is None else number + 1)
    for number, line in head.items():
        for separator in separators:
            if named := named_header(request, cells := _cells(line, separator), block.first_line + number):
                request.counts.add("lines above the header skipped", filled.index(number))
                spaced = line == line.strip() and line.count(f"{separator} ") == len(cells) - 1 > 0
                return CsvLayout(
                    named, separator if len(cells) > 1 or separator == "\t" else NO_SEPARATOR, number + 1, spaced
                )
    # Flash-card programs start an export with settings such as `#separator:tab`.
    rows = {number: line.rstrip("\t").split("\t") for number, line in head.items() if not re.match(r"#[\w ]+:", line)}
    if implied := implied_header(request, [[cell.strip('"') for cell in cells] for cells in rows.values()]):
        return CsvLayout(implied, "\t", next(iter(rows)))
    _, number, cells = _likeliest_table(head, separators)
    raise no_header(request, cells, block.first_line + number)


def _likeliest_table(head: dict[int, str], separators: str) -> tuple[str, int, list[str]]:
    """The separator that gives the most lines one width, and the first such line with its cells."""
    rows = [(separator, number, _cells(line, separator)) for separator in separators for number, line in head.items()]
    agreeing = Counter((separator, len(cells)) for separator, _, cells in rows if len(cells) > 1)
    return max(rows, key=lambda row: agreeing[row[0], len(row[2])], default=(separators[0], 0, []))
