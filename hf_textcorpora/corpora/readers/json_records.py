"""JSON Lines and JSON documents, told apart by their first line and not by their suffix.

Arrow parses a block of JSON Lines. If it refuses the block or leaves a gap, Python parses it again line by line,
which names the broken line and keeps a number as it was typed.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, read_blocks, too_long
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.request import LINE, Request
from hf_textcorpora.parallel import ordered_map
from hf_textcorpora.strings import is_blank

# NaN is how pandas and Python write a missing value.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
# A list, or an object that is still open at the end of its first line.
DOCUMENT_START = re.compile(rb"\s*(\[|\{[ \t]*\r?\n|\{[^\n]*[\[{,][ \t]*\r?\n(?!\{))")
BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_json(request: Request) -> Iterator[pa.Table]:
    blocks = read_blocks(request.file, request.options.encoding)
    first = next((block for block in blocks if not block.data.isspace()), None)
    if first is None:
        return
    if DOCUMENT_START.match(first.data) or np.count_nonzero(~is_blank(first.raw_lines())) == 1:
        for records in _document_records(chain([first], blocks), request):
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
    required = request.shape.required
    paths = {name: request.find(first, name) for name in required}
    paths |= {name: request.find(first, name) or (str(request.their_name(name)),) for name in request.shape.optional}
    if None in paths.values():
        return None
    for optional_type in (pa.int64(), pa.float64(), pa.string())[: 3 if request.shape.optional else 1]:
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


def _document_records(blocks: Iterable[Block], request: Request) -> Iterator[list[tuple[int, Any]]]:
    """The items of a top-level list, or top-level values, a block's worth at a time."""
    text, line, in_list, retry_at = "", 1, False, 0
    for block in chain(blocks, [None]):
        if block is not None:
            line = line if text else block.first_line
            text += block.data.decode()
            # Waiting for twice the text keeps the work on one long value linear.
            if len(text) < min(retry_at, RECORD_LIMIT):
                continue
        records: list[tuple[int, Any]] = []
        done = 0
        while True:
            start = BETWEEN_VALUES.match(text, done).end()  # type: ignore[union-attr]
            line, done = line + text.count("\n", done, start), start
            if start == len(text):
                break
            if text[start] == ("]" if in_list else "["):
                in_list, done = not in_list, start + 1
                continue
            try:
                value, done = DECODER.raw_decode(text, start)
            except (json.JSONDecodeError, RecursionError) as error:
                place, cause = getattr(error, "pos", start), getattr(error, "msg", "nested too deeply")
                if block is not None and not text[place:].strip():
                    break
                where = request.where(line + text.count("\n", start, place))
                raise CorpusError(f"{where}: this is not valid JSON ({cause}).") from None
            records += [(line, record) for record in ([value] if in_list else _unwrapped(value, request))]
            line += text.count("\n", start, done)
        text, retry_at = text[done:], 2 * (len(text) - done)
        if len(text) > RECORD_LIMIT:
            raise too_long(request.file, line)
        yield records
    if in_list:
        raise CorpusError(f"{request.where(line)}: the file ends before its list is closed. Was it cut short?")


def _unwrapped(value: Any, request: Request) -> list[Any]:
    """The records of a top-level object: itself, the rows of its columns, its one list, or its values."""
    if not isinstance(value, dict):
        return [value]
    shape = request.shape
    paths = {name: request.find(value, name) for name in (*request.names, *filter(None, [shape.sequence]))}
    columns = {path[0]: value[path[0]] for name, path in paths.items() if path and name != shape.sequence}
    if any(path and name not in shape.optional for name, path in paths.items()):
        flat = all(len(path) == 1 for path in paths.values() if path)
        kinds = {
            (type(column), len(column)) if isinstance(column, list | dict) else None for column in columns.values()
        }
        if not flat or len(kinds) != 1 or None in kinds:
            return [value]
        first = next(iter(columns.values()))
        if isinstance(first, dict):
            return [{name: column.get(key) for name, column in columns.items()} for key in first]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(lists) == 1:
        return lists[0]
    return list(value.values()) if all(isinstance(item, dict) for item in value.values()) else [value]
