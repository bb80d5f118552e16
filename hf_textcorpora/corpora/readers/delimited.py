"""The records of CSV and TSV files.

Arrow parses a block whose quotes are all in order and whose rows all have the header's width. Any other block takes
the slow path, which finds the broken lines.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import call

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, read_blocks, too_long
from hf_textcorpora.corpora.readers.csv_layout import CsvLayout, find_layout
from hf_textcorpora.corpora.readers.request import LINE, Request

QUOTE = ord('"')
Parse = Callable[[], pa.Table]


def read_delimited(request: Request) -> Iterator[pa.Table]:
    blocks = read_blocks(request.file, request.options.encoding)
    first = next((block for block in blocks if not block.data.isspace()), None)
    if first is None:
        return
    layout = find_layout(request, first)
    for table in ordered_map(call, _parses(chain([first.part(layout.skip)], blocks), layout, request)):
        yield _without_repeated_headers(table, layout, request)


def _parses(blocks: Iterable[Block], layout: CsvLayout, request: Request) -> Iterator[Parse]:
    """The work for each run of whole records. A record whose quote is open at the end of a block joins the next."""
    held = None
    for block in blocks:
        block = held + block if held else block
        if (ends := _record_ends(block, layout)) is not None:
            done = int(ends.max(initial=0))
            yield partial(_parse, block.part(0, done), np.append(0, ends)[:-1], layout, request)
        else:
            rows, lines, errors, done = _quoted_rows(block, layout, final=False)
            yield partial(_columns, rows, lines, errors, layout, request)
        held = block.part(done)
        if len(held.data) > RECORD_LIMIT:
            raise too_long(request.file, held.first_line)
    if held:
        yield partial(_parse_slowly, held, layout, request)


def _record_ends(block: Block, layout: CsvLayout) -> np.ndarray | None:
    """How many lines lie before the end of each record, or None if some quote is out of place."""
    if not layout.quoted:
        return np.arange(1, len(block) + 1)
    data = np.frombuffer(block.data, np.uint8)
    quotes = (data == QUOTE).nonzero()[0]
    # At either end of the block the clipped index gives the quote itself, which is allowed.
    neighbours = np.append(data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip"))
    if layout.space_after_separator or not np.isin(neighbours, [QUOTE, ord(layout.separator), 10, 13]).all():
        return None
    return (quotes.searchsorted(block.offsets[1:]) % 2 == 0).nonzero()[0] + 1


def _parse(block: Block, starts: np.ndarray, layout: CsvLayout, request: Request) -> pa.Table:
    names = [str(place) for place in range(layout.width)]
    wanted = sorted({str(place) for place in layout.places.values()})
    try:
        table = pyarrow.csv.read_csv(
            # Arrow would take a BOM off the first cell.
            pa.BufferReader(b"\n" + block.data if block.data.startswith(b"\xef") else block.data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block.data) + 2, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, quote_char=layout.quoted and '"', newlines_in_values=layout.quoted
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
    except pa.ArrowInvalid:
        return _parse_slowly(block, layout, request)
    first_bytes = np.frombuffer(block.data, np.uint8).take(block.offsets[starts])
    starts = starts[(first_bytes != 10) & (first_bytes != 13)]
    # Arrow also ends a row at a stray `\r`.
    if len(table) != len(starts) or (b"\r" in block.data and _has_stray_return(block)):
        return _parse_slowly(block, layout, request)
    columns = {name: table[str(place)] for name, place in layout.places.items()}
    return pa.table({**columns, LINE: starts + block.first_line})


def _has_stray_return(block: Block) -> bool:
    data = np.frombuffer(block.data, np.uint8)
    return bool(np.count_nonzero(data == 13) != np.count_nonzero(data.take(block.offsets[1:] - 2, mode="clip") == 13))


def _parse_slowly(block: Block, layout: CsvLayout, request: Request) -> pa.Table:
    if layout.quoted:
        return _columns(*_quoted_rows(block, layout, final=True)[:3], layout, request)
    return _columns(pc.split_pattern(block.lines(), "\t"), block.line_numbers(), {}, layout, request)


def _quoted_rows(block: Block, layout: CsvLayout, final: bool) -> tuple[pa.Array, np.ndarray, dict[int, str], int]:
    """The rows, the line of each, the cause for each broken line, and the number of lines used.

    Python's `csv` would do this, but its limit on the size of a cell can only be raised for the whole process.
    """
    separator, spaces = re.escape(layout.separator.encode()), b" *+" * layout.space_after_separator
    quoted, bare = rb'%b"(?:[^"]++|"")*+"' % spaces, rb'%b(?!")[^%b\r\n]*+' % (spaces, separator)
    cell = re.compile(rb"(%b|%b)(?:(%b)|\r*(?:\n|\Z))" % (quoted, bare, separator))
    unclosed = re.compile(rb'%b"(?:[^"]++|"")*+\Z' % spaces)
    data, offsets = block.data, block.offsets.tolist()
    rows, numbers, errors, done = [], [], {}, 0
    while done < len(block):
        row, place = [], offsets[done]
        while match := cell.match(data, place):
            text, place = match[1].lstrip(b" ") if spaces else match[1], match.end()
            row.append(text[1:-1].replace(b'""', b'"') if text.startswith(b'"') else text)
            if not match[2]:
                break
        if match:
            rows.append(row)
            numbers.append(done)
            done = bisect_left(offsets, place, done + 1)
            continue
        is_open = unclosed.match(data, place)
        if is_open and not final:
            break
        cause = (
            "a quote is never closed" if is_open else "this is not valid CSV (a quote or a lone \\r is out of place)"
        )
        errors[block.first_line + done] = cause
        done += 1
    return pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64) + block.first_line, errors, done


def _columns(
    rows: pa.Array, lines: np.ndarray, errors: dict[int, str], layout: CsvLayout, request: Request
) -> pa.Table:
    cells = rows.flatten()
    filled = Ragged.from_lengths(~is_blank(cells), pc.list_value_length(rows).to_numpy())
    counts = filled.lengths
    # How far each row reaches, not counting blank cells at its end.
    reach = filled.with_values(filled.positions() + 1).filter(filled.values).last(0)
    needed = max(layout.places[name] for name in request.fields.required) + 1
    keep = reach > 0
    for row in (keep & ((counts < needed) | (reach > layout.width))).nonzero()[0].tolist():
        if counts[row] < needed:
            missing = next(name for name in request.fields.required if layout.places[name] >= counts[row])
            cause = f"there is no {missing!r} cell ({counts[row]} of {needed} cells, split at {layout.separator!r})"
        elif layout.header is None and reach[row] == 3 and rows[row][2].as_py().startswith("CC"):
            continue  # Tatoeba's attribution, which only some lines may have.
        else:
            cause = f"there are {counts[row]} cells, not {layout.width}, as if a cell held a {layout.separator!r}"
        errors[lines[row]], keep[row] = cause, False
    for line in sorted(errors):
        request.broken(line, errors[line])
    starts, counts = filled.starts[keep], counts[keep]
    columns = {name: cells.take(pa.array(starts + at, mask=counts <= at)) for name, at in layout.places.items()}
    return pa.table({**columns, LINE: lines[keep]})


def _without_repeated_headers(table: pa.Table, layout: CsvLayout, request: Request) -> pa.Table:
    if layout.header is not None and len(request.fields.required) > 1:
        # Files joined end to end repeat their header.
        same = [pc.equal(table[name], layout.header[layout.places[name]]) for name in request.fields.required]
        if (repeated := np.logical_and.reduce([column.to_numpy() for column in same])).any():
            request.counts.add("repeated headers left out", repeated.sum())
            return table.filter(~repeated)
    return table
