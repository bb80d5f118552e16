"""JSON Lines. A JSON document is told by its first line, whatever its suffix, and handed on.

Arrow parses a block of JSON Lines. If it refuses the block or leaves a gap, Python parses it again line by line,
which names the broken line and keeps a number as it was typed.
"""

import json
import re
from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.readers.blocks import Block, read_blocks
from hf_textcorpora.corpora.readers.json_documents import document_records
from hf_textcorpora.corpora.readers.objects import DECODER, table_of_objects
from hf_textcorpora.corpora.readers.request import LINE, Request

# A list, or an object that is still open at the end of its first line.
DOCUMENT_START = re.compile(rb"\s*(\[|\{[ \t]*\r?\n|\{[^\n]*[\[{,][ \t]*\r?\n(?!\{))")


def read_json(request: Request) -> Iterator[pa.Table]:
    blocks = read_blocks(request.file, request.options.encoding)
    first = next((block for block in blocks if not block.data.isspace()), None)
    if first is None:
        return
    if DOCUMENT_START.match(first.data) or np.count_nonzero(~is_blank(first.raw_lines())) == 1:
        for records in document_records(chain([first], blocks), request):
            yield table_of_objects(records, request)
    else:
        yield from ordered_map(partial(_json_lines, request=request), chain([first], blocks))


def _json_lines(block: Block, request: Request) -> pa.Table:
    filled = (~is_blank(block.raw_lines())).nonzero()[0]
    table = _parse_with_arrow(block, filled, request)
    return table if table is not None else table_of_objects(_parse_each_line(block, filled, request), request)


def _parse_each_line(block: Block, filled: np.ndarray, request: Request) -> Iterator[tuple[int, Any]]:
    for number, line in zip(block.line_numbers()[filled].tolist(), block.lines().take(filled).to_pylist(), strict=True):
        try:
            record = DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            request.broken(number, f"this is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})")
        else:
            yield number, record


def _parse_with_arrow(block: Block, filled: np.ndarray, request: Request) -> pa.Table | None:
    try:
        first = json.loads(block.raw_lines()[filled[0]].as_py())
    except (ValueError, RecursionError, IndexError):
        return None
    if not isinstance(first, dict):
        return None
    required = request.fields.required
    paths = {name: request.find(first, name) for name in required}
    paths |= {name: request.find(first, name) or (str(request.their_name(name)),) for name in request.fields.optional}
    if None in paths.values():
        return None
    for optional_type in (pa.int64(), pa.float64(), pa.string())[: 3 if request.fields.optional else 1]:
        types = {path or (): pa.string() if name in required else optional_type for name, path in paths.items()}
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema(_nested(types)), unexpected_field_behavior="ignore"
                ),
            )
            # An escape can spell half of a surrogate pair.
            table.validate(full=True)
        except pa.ArrowException:
            continue
        columns = {name: reduce(pc.struct_field, path[1:], table[path[0]]) for name, path in paths.items() if path}
        if len(table) != len(filled) or any(columns[name].null_count for name in required):
            return None
        return pa.table({**columns, LINE: filled + block.first_line})
    return None


def _nested(types: dict[tuple[str, ...], pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        fields.append(pa.field(key, inner[()] if () in inner else pa.struct(_nested(inner))))
    return fields
