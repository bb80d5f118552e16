"""Where our columns stand in the rows of a table, whether those come from CSV, TSV or a sheet."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.errors import CorpusError, NoHeader
from hf_textcorpora.corpora.readers.request import LINE, Request, folded

# The header may be any of this many rows that are not empty.
TITLE_ROWS = 30
# What a column with no name in the header is read as.
UNNAMED = "__unnamed_"
# A first line made of these is a header that we do not know how to read, and must not become a record.
COLUMN_WORDS = re.compile(
    r"(id|index|post|response|reply|question|answer|prompt|completion|query|context|input|output|message|user|bot"
    r"|assistant|source|target|src|tgt|trg|text|sentence|translation|label|english|french|anglais|français|german"
    r"|spanish|front|back|col|column|q|a|en|fr|de|es|eng|fra)([ _-]?(\d|text|sentences?|words/sentences))?"
)


@dataclass(frozen=True)
class Header:
    # Where each column that is read stands in a row.
    places: dict[str, int]
    width: int
    # None if the table has no header.
    cells: Sequence[str] | None = None


def named_header(request: Request, cells: Sequence[str], line: int) -> Header | None:
    """None unless this row has the wanted names."""
    names = [folded(cell).removeprefix(f"{request.fields.parent}.") for cell in cells]
    wanted = {name: folded(request.their_name(name)) for name in request.names}
    places = {name: names.index(theirs) for name, theirs in wanted.items() if theirs in names}
    if not all(name in places for name in request.fields.required):
        return None
    if request.others is not None:
        others = {place: cell.strip() for place, cell in enumerate(cells) if place not in places.values()}
        places |= {request.other_name(name) or f"{UNNAMED}{place}": place for place, name in others.items()}
        wanted |= {name: folded(name) for name in others.values() if name and list(others.values()).count(name) > 1}
    if twice := [theirs for theirs in wanted.values() if names.count(theirs) > 1]:
        raise CorpusError(f"{request.where(line)}: the header has {twice[0]!r} twice. Rename one.")
    return Header(places, len(cells), cells)


def places_given(request: Request) -> bool:
    return all(isinstance(request.their_name(name), int) for name in request.fields.required)


def header_by_places(request: Request, first_row: Sequence[str]) -> Header:
    """For `columns=` with numbers. A first row that names those columns is a header all the same."""
    places = {name: place for name in request.names if isinstance(place := request.their_name(name), int)}
    if min(places.values()) < 0:
        raise CorpusError("Column numbers in columns= start at 0.")
    names = [folded(first_row[place]) if place < len(first_row) else "" for place in places.values()]
    is_header = all(len(name) > 1 and COLUMN_WORDS.fullmatch(name) for name in names)
    request.counts.add("headers skipped", is_header)
    return Header(places, max(len(first_row), max(places.values()) + 1), first_row if is_header else None)


def implied_header(request: Request, rows: Sequence[Sequence[str]]) -> Header | None:
    """For a table with no header, if its shape knows such a one."""
    fields, records = request.fields, [list(cells) for cells in rows if len(cells) > 1]
    if request.options.columns or not records or fields.headerless is None:
        return None
    leading = [folded(cell) for cell in records[0][: len(fields.required)]]
    if all(not cell or COLUMN_WORDS.fullmatch(cell) for cell in leading) or set(leading) & set(
        map(folded, fields.required)
    ):
        return None
    if not all(map(fields.is_remark, records[0][len(fields.required) :])) or len(records[0]) > len(fields.required) + 1:
        return None
    places = fields.headerless(request.file, records)
    return None if places is None else Header(places, len(records[0]))


def no_header(request: Request, cells: Sequence[str], line: int) -> CorpusError:
    """The places that it suggests are those of the longest cells, since an id or a score may come first."""
    required = request.fields.required
    longest = sorted(sorted(range(len(cells)), key=lambda place: -sum(map(str.isalpha, cells[place])))[: len(required)])
    by_place = json.dumps(dict(zip(required, longest if len(longest) == len(required) else range(9), strict=False)))
    return NoHeader(
        f"{request.where(line)}: in the header, {request.lacking(cells)}, "
        f"and if the file has no header, pass column numbers, such as columns={by_place}."
    )


def table_of_rows(
    rows: pa.Array, lines: np.ndarray, errors: dict[int, str], header: Header, request: Request, separator: str
) -> pa.Table:
    """From a list of cells for each row. `errors` has the causes for the lines that are known to be broken."""
    cells, required = rows.flatten(), request.fields.required
    filled = Ragged.from_lengths(~is_blank(cells), pc.list_value_length(rows).to_numpy())
    counts = filled.lengths
    # How far each row reaches, not counting blank cells at its end.
    reach = filled.with_values(filled.positions() + 1).filter(filled.values).last(0)
    needed = max(header.places[name] for name in required) + 1
    keep = reach > 0
    for row in (keep & ((counts < needed) | (reach > header.width))).nonzero()[0].tolist():
        if counts[row] < needed:
            missing = next(name for name in required if header.places[name] >= counts[row])
            cause = f"there is no {missing!r} cell ({counts[row]} of {needed} cells, split at {separator!r})"
        elif header.cells is None and reach[row] == needed + 1 and request.fields.is_remark(rows[row][needed].as_py()):
            continue
        else:
            cause = (
                f"there are {counts[row]} cells, not {header.width}"
                + f", so a cell may contain a {separator!r}" * bool(separator)
            )
        errors[lines[row]], keep[row] = cause, False
    for line in sorted(errors):
        request.broken(line, errors[line])
    starts, counts = filled.starts[keep], counts[keep]
    columns = {name: cells.take(pa.array(starts + at, mask=counts <= at)) for name, at in header.places.items()}
    return pa.table({**columns, LINE: lines[keep]})


def without_repeated_headers(table: pa.Table, header: Header, request: Request) -> pa.Table:
    """Files that were joined end to end repeat their header. One cell alone could be text."""
    if header.cells is None or len(header.places) < 2 or max(header.places.values()) >= len(header.cells):
        return table
    same = [pc.equal(table[name], header.cells[place]).fill_null(False) for name, place in header.places.items()]
    repeated = np.logical_and.reduce([column.to_numpy() for column in same])
    request.counts.add("repeated headers skipped", repeated.sum())
    return table.filter(~repeated) if repeated.any() else table
