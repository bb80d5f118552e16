"""Any format to the columns that a shape wants."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.blocks import read_blocks
from hf_textcorpora.corpora.readers.delimited import read_delimited
from hf_textcorpora.corpora.readers.json_records import read_json
from hf_textcorpora.corpora.readers.parquet import read_parquet
from hf_textcorpora.corpora.readers.request import Fields, Request

READERS = {"json": read_json, "parquet": read_parquet}


def read_records(request: Request) -> Iterator[pa.Table]:
    """The required columns as strings, the optional ones that the file has, and `LINE`."""
    for table in READERS.get(request.file.format, read_delimited)(request):
        yield without_empty_sides(table, request.fields.required, request.counts)


def without_empty_sides(table: pa.Table, sides: Sequence[str], counts: Counts) -> pa.Table:
    empty = np.logical_or.reduce([is_blank(table[side]) for side in sides])
    counts.add(f"records with an empty {' or '.join(sides)} skipped", empty.sum())
    return table.filter(~empty) if empty.any() else table


def read_lines(file: InputFile, options: Options, counts: Counts) -> Iterator[pa.Array]:
    """The lines of a text file, line ends and blank lines included, or the `text` cells of any other format."""
    if file.format == "text":
        return (block.raw_lines() for block in read_blocks(file, options.encoding))
    tables = read_records(Request(file, Fields(("text",)), options, counts))
    return (table["text"].combine_chunks() for table in tables)
