"""The records of a JSON document, read a value at a time so that the whole of it is never in memory."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, too_long
from hf_textcorpora.corpora.readers.objects import DECODER
from hf_textcorpora.corpora.readers.request import Request

BETWEEN_VALUES = re.compile(r"[\s,]*")


def document_records(blocks: Iterable[Block], request: Request) -> Iterator[list[tuple[int, Any]]]:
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
    fields = request.fields
    paths = {name: request.find(value, name) for name in (*request.names, *filter(None, [fields.sequence]))}
    columns = {path[0]: value[path[0]] for name, path in paths.items() if path and name != fields.sequence}
    if any(path and name not in fields.optional for name, path in paths.items()):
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
