"""The records of a spreadsheet, through calamine. A sheet is read whole."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.installation import require
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers import headers
from hf_textcorpora.corpora.readers.request import Request

ROWS_A_TABLE = 1 << 13
Rows = list[list[str]]


def read_workbook(request: Request) -> Iterator[pa.Table]:
    sheets = _sheets(request)
    found = {name: both for name, rows in sheets.items() if (both := _find_header(request, name, rows))}
    # A sheet with our names outweighs one that merely has as many columns.
    found = {name: both for name, both in found.items() if both[0].cells is not None} or found
    if len(found) > 1:
        raise CorpusError(
            printable(
                f"{request.file} has records in several sheets. Pass field={next(iter(found))!r} for one, or "
                f"field={list(found)} for all. To make splits, pass a dict such as {{'train': ...}}."
            )
        )
    if sheets and not found:
        name, rows = next(iter(sheets.items()))
        line, cells = max(islice(_filled(rows), headers.TITLE_ROWS), key=lambda row: len(row[1]))
        raise headers.no_header(_in_sheet(request, name), cells, line)
    for name, (header, skip) in found.items():
        request.counts.add("sheets without these columns skipped", len(sheets) - 1)
        rows, placed = sheets[name], _in_sheet(request, name)
        above = sum(1 for _ in _filled(rows[: max(skip - 1, 0)]))
        request.counts.add("rows above the header skipped", above)
        for start in range(skip, len(rows), ROWS_A_TABLE):
            lot = pa.array(rows[start : start + ROWS_A_TABLE], pa.list_(pa.string()))
            table = headers.table_of_rows(lot, np.arange(len(lot)) + start + 1, {}, header, placed, "")
            yield headers.without_repeated_headers(table, header, placed)


def _in_sheet(request: Request, name: str) -> Request:
    return replace(request, file=replace(request.file, declared_field=name))


def _sheets(request: Request) -> dict[str, Rows]:
    """The named sheet, or else all that are not empty."""
    try:
        calamine, wanted = require("python_calamine"), request.file.declared_field
    except ImportError as error:
        # `datasets` would hide the message of any other kind of error.
        raise CorpusError(f"{request.file} is a spreadsheet. {error}") from error
    with request.file.open() as stream:
        try:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
            if wanted not in (None, *workbook.sheet_names):
                raise CorpusError(
                    printable(f"{request.file} has no sheet {wanted!r}. Its sheets are {workbook.sheet_names}.")
                )
            sheets = {}
            for name in workbook.sheet_names if wanted is None else [wanted]:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                # Empty rows at the top keep the numbers of the others right. Empty columns at the left go.
                rows: list[list[Any]] = [[]] * (sheet.start or (0, 0))[0] + sheet.to_python(skip_empty_area=True)
                sheets[name] = [list(map(_as_typed, row)) for row in rows]
        except calamine.CalamineError as error:
            raise CorpusError(f"{request.file} cannot be read as a workbook: {error}") from None
    return {name: rows for name, rows in sheets.items() if any(_filled(rows))}


def _as_typed(cell: Any) -> str:
    """A workbook stores every number as a float, and a date with its midnight."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(cell.date() if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() else cell)


def _filled(rows: Rows) -> Iterator[tuple[int, list[str]]]:
    """The number of each row that is not empty, and its cells up to the last that is not."""
    for line, cells in enumerate(rows, 1):
        if reach := max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0):
            yield line, cells[:reach]


def _find_header(request: Request, sheet: str, rows: Rows) -> tuple[headers.Header, int] | None:
    """With the number of rows before the first record."""
    head = list(islice(_filled(rows), headers.TITLE_ROWS))
    if headers.places_given(request):
        header = headers.header_by_places(request, rows[head[0][0] - 1])
        return header, 0 if header.cells is None else head[0][0]
    for line, _ in head:
        # Notes beside the table lie in columns with no name, and no separator can have put them there.
        if named := headers.named_header(_in_sheet(request, sheet), rows[line - 1], line):
            return named, line
    implied = headers.implied_header(request, [cells for _, cells in head])
    return None if implied is None else (implied, 0)
