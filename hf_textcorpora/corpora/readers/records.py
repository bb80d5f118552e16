"""Any format to the columns that a shape wants."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.blocks import BLOCK_BYTES, read_blocks
from hf_textcorpora.corpora.readers.delimited import read_delimited
from hf_textcorpora.corpora.readers.json_records import read_json
from hf_textcorpora.corpora.readers.parquet import read_parquet
from hf_textcorpora.corpora.readers.request import Fields, Request
from hf_textcorpora.corpora.readers.tmx import read_tmx
from hf_textcorpora.corpora.readers.workbooks import read_workbook

READERS = {"json": read_json, "parquet": read_parquet, "xlsx": read_workbook, "tmx": read_tmx}
TEXT = Fields(("text",))


def with_format_told(request: Request, *, is_table: bool = False) -> Request:
    """For a chunk such as `part-00000`, whose name says nothing: Parquet and JSON records are told by their start.

    Any file of text `is_table` for a shape that reads nothing else.
    """
    file = request.file
    if file.declared_format or file.format != "text" or not (is_table or not file.suffix or file.suffix[1:].isdigit()):
        return request
    with file.open() as stream:
        line = stream.readline(BLOCK_BYTES)
    found = "parquet" if line.startswith(b"PAR1\x15") else None
    if line.lstrip(b"\xef\xbb\xbf \t").startswith((b"{", b"[")):
        with suppress(ValueError, RecursionError):
            first = json.loads(line.decode("utf-8-sig"))
            found = "json" if is_table or request.has_fields(first) else None
    return replace(request, file=replace(file, declared_format=found))


def read_records(request: Request) -> Iterator[pa.Table]:
    """The required columns as strings, the optional ones that the file has, and `LINE`."""
    request = with_format_told(request, is_table=True)
    try:
        for table in READERS.get(request.file.format, read_delimited)(request):
            yield without_empty_sides(table, request.fields.required, request.counts)
    except RecursionError:
        raise CorpusError(f"{request.file} is nested too deeply to be read.") from None


def without_empty_sides(table: pa.Table, sides: Sequence[str], counts: Counts) -> pa.Table:
    empty = np.logical_or.reduce([is_blank(table[side]) for side in sides])
    counts.add(f"records with an empty {' or '.join(sides)} skipped", empty.sum())
    return table.filter(~empty) if empty.any() else table


def read_lines(file: InputFile, options: Options, counts: Counts) -> Iterator[pa.Array]:
    """The lines of a text file, line ends and blank lines included, or the `text` cells of any other format."""
    request = with_format_told(Request(file, TEXT, options, counts))
    if request.file.format == "text":
        return (block.raw_lines() for block in read_blocks(file, options.encoding, lone_returns=True))
    return (table["text"].combine_chunks() for table in read_records(request))


def numbered_lines(request: Request) -> Iterator[tuple[int, str]]:
    """Those of a text file that are not blank."""
    for block in read_blocks(request.file, request.options.encoding, lone_returns=True):
        yield from block.numbered_lines()
