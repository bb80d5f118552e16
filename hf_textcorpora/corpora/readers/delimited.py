"""The records of CSV and TSV files.

Arrow parses a block whose quotes are all in order and whose rows all have the header's width. Any other block takes
the slow path, which finds the broken lines.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import call

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, read_blocks
from hf_textcorpora.corpora.readers.csv_layout import CsvLayout, find_layout
from hf_textcorpora.corpora.readers.headers import table_of_rows, without_repeated_headers
from hf_textcorpora.corpora.readers.quotes import record_ends, written_with_quotes
from hf_textcorpora.corpora.readers.request import LINE, Request

Parse = Callable[[], pa.Table]
NEVER_CLOSED = "a quote is never closed"


def read_delimited(request: Request) -> Iterator[pa.Table]:
    blocks = read_blocks(request.file, request.options.encoding)
    first = next((block for block in blocks if not block.data.isspace()), None)
    if first is None:
        return
    layout = find_layout(request, first)
    quoted_header = layout.header.cells is not None and first.part(layout.skip - 1).data.startswith(b'"')
    # Until a TSV file shows a quote, it does not matter what quotes mean there.
    undecided = layout.separator == "\t" and not quoted_header and request.file.declared_format != "csv"
    parses = _parses(
        chain([first.part(layout.skip)], blocks), replace(layout, quoted=not undecided), undecided, request
    )
    for table in ordered_map(call, parses):
        yield without_repeated_headers(table, layout.header, request)


def _parses(blocks: Iterable[Block], layout: CsvLayout, undecided: bool, request: Request) -> Iterator[Parse]:
    """The work for each run of whole records. A record whose quote is open at the end of a block joins the next."""
    held = None
    for block in blocks:
        if undecided and b'"' in block.data:
            layout, undecided = replace(layout, quoted=written_with_quotes(request, layout, block.first_line)), False
        held = held + block if held else block
        while True:
            if (ends := record_ends(held, layout)) is not None:
                done = int(ends.max(initial=0))
                yield partial(_parse, held.part(0, done), np.append(0, ends)[:-1], layout, request)
            else:
                rows, lines, errors, done = _quoted_rows(held, layout, final=False)
                yield partial(table_of_rows, rows, lines, errors, layout.header, request, layout.separator)
            if len((held := held.part(done)).data) <= RECORD_LIMIT:
                break
            request.broken(held.first_line, f"{NEVER_CLOSED}, or its cell is over the limit of 64 MiB")
            held = held.part(1)
    if held:
        yield partial(_parse_slowly, held, layout, request)


def _parse(block: Block, starts: np.ndarray, layout: CsvLayout, request: Request) -> pa.Table:
    names = [str(place) for place in range(layout.header.width)]
    wanted = sorted({str(place) for place in layout.header.places.values()})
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
    if len(table) != len(starts) or block.has_lone_return():
        return _parse_slowly(block, layout, request)
    columns = {name: table[str(place)] for name, place in layout.header.places.items()}
    return pa.table({**columns, LINE: starts + block.first_line})


def _parse_slowly(block: Block, layout: CsvLayout, request: Request) -> pa.Table:
    if layout.quoted:
        rows, lines, errors, _ = _quoted_rows(block, layout, final=True)
    else:
        rows, lines, errors = pc.split_pattern(block.lines(), "\t"), block.line_numbers(), {}
    return table_of_rows(rows, lines, errors, layout.header, request, layout.separator)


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
        cause = NEVER_CLOSED if is_open else "this is not valid CSV (a quote or a lone \\r is out of place)"
        errors[block.first_line + done] = cause
        done += 1
    return pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64) + block.first_line, errors, done
