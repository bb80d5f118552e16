"""JSON Lines. A JSON document is told by its first lines, whatever its suffix, and handed on.

Arrow parses a block of JSON Lines. If it refuses the block or leaves a gap, Python parses it again line by line,
which names the broken line and keeps a number as it was typed.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hf_textcorpora.core.json_cells import parsed_objects
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.readers.blocks import BLOCK_BYTES, RECORD_LIMIT, Block, read_blocks, read_text
from hf_textcorpora.corpora.readers.json_documents import TOP, document_records
from hf_textcorpora.corpora.readers.objects import decoder_for, table_of_objects
from hf_textcorpora.corpora.readers.other_columns import MIXED, may_be_rounded
from hf_textcorpora.corpora.readers.request import LINE, Request

RECORDS_A_TABLE = 1 << 13
FILLED_LINE = re.compile(rb"\S[^\r\n]*")


def read_json(request: Request) -> Iterator[pa.Table]:
    if holds_lines(request):
        yield from ordered_map(
            partial(_json_lines, request=request), read_blocks(request.file, request.options.encoding)
        )
        return
    records, size = document_records(request), 64
    while lot := list(islice(records, size)):
        yield (table := table_of_objects(lot, request))
        # Lots of about one block, however long the records are.
        size = min(max(len(lot) * BLOCK_BYTES // (table.nbytes + 1), 1), 2 * size, RECORDS_A_TABLE)


def holds_lines(request: Request) -> bool:
    """Whether the first line is a value and another follows, or is a broken record before whole ones."""
    if request.file.declared_field not in (None, TOP):
        return False
    head = b""
    with closing(read_text(request.file, request.options.encoding)) as pieces:
        for piece in pieces:
            head += piece
            lines = [match[0] for match in islice(FILLED_LINE.finditer(head), 4)]
            # A list on one line may be of any size, so it is not waited for.
            if (
                len(lines) > 3
                or len(head) > RECORD_LIMIT
                or (len(lines) == 1 and lines[0].startswith(b"[") and len(head) > 1 << 20)
            ):
                break
    if not head or len(lines) < 2:
        return False
    if _is_value(lines[0]):
        return True
    opens = lines[0].startswith(b"[") or lines[0].rstrip().endswith((b"[", b"{", b":"))
    return not opens and all(line.startswith(b"{") and _is_value(line) for line in lines[1:3])


def _is_value(line: bytes) -> bool:
    try:
        json.loads(line, strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _json_lines(block: Block, request: Request) -> pa.Table:
    table = _parse_with_arrow(block, block.filled_lines(), request)
    return table if table is not None else table_of_objects(line_records(block, request), request)


def line_records(block: Block, request: Request) -> Iterator[tuple[int, Any]]:
    decoder = decoder_for(request)
    for number, line in block.numbered_lines():
        try:
            record = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            request.broken(
                number, f"this is not valid JSON ({getattr(error, 'msg', 'too deep, or a number too long')})"
            )
        else:
            # Files of one list each, joined end to end.
            is_many = isinstance(record, list) and any(map(request.has_fields, record[:1]))
            yield from ((number, each) for each in (record if is_many else [record]))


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
    others = request.others
    if None in paths.values() or (others is not None and not _others_suit_arrow(others, paths, request)):
        return None
    for optional_type in (pa.int64(), pa.float64(), pa.string())[: 3 if request.fields.optional else 1]:
        types = {path or (): pa.string() if name in required else optional_type for name, path in paths.items()}
        try:
            table = parsed_objects(
                block.data,
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema([*_nested(types), *(others or {}).items()]),
                    unexpected_field_behavior="ignore" if others is None else "error",
                ),
            )
        except pa.ArrowException:
            continue
        columns = {name: reduce(pc.struct_field, path[1:], table[path[0]]) for name, path in paths.items() if path}
        columns |= {name: table[name] for name in others or ()}
        if any(may_be_rounded(table[name]) for name in others or ()):
            return None
        if len(table) != len(filled) or any(columns[name].null_count for name in required):
            return None
        return pa.table({**columns, LINE: filled + block.first_line})
    return None


def _others_suit_arrow(others: Mapping[str, pa.DataType], paths: Mapping[str, Any], request: Request) -> bool:
    """Arrow's reader is given every type, since it would take some strings for dates."""
    renamed = any(name == request.other_name(ours) for ours in (*request.names, LINE) for name in others)
    return not renamed and MIXED not in others.values() and all(len(path) == 1 for path in paths.values())


def _nested(types: dict[tuple[str, ...], pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        fields.append(pa.field(key, inner[()] if () in inner else pa.struct(_nested(inner))))
    return fields
