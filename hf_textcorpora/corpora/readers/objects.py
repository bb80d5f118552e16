"""Records that are Python objects, to rows. This is the slow and general path of JSON and Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import pyarrow as pa

from hf_textcorpora.corpora.readers.request import LINE, BrokenRecord, Request

# NaN is how pandas and Python write a missing value.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def table_of_objects(records: Iterable[tuple[int, Any]], request: Request) -> pa.Table:
    """From (line, record) pairs. Every cell becomes a string."""
    rows: list[tuple[bytes | None, ...]] = []
    lines: list[int] = []
    for line, record in records:
        try:
            found = list(_rows(record, request))
        except BrokenRecord as error:
            request.broken(line, str(error))
        else:
            rows += found
            lines += [line] * len(found)
    columns = {name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(request.names)}
    return pa.table({**columns, LINE: pa.array(lines, pa.int64())})


def field_of(record: Mapping[str, Any], name: str, request: Request) -> Any:
    if (value := record.get(str(request.their_name(name)))) is not None:
        return value
    path = request.find(record, name)
    return None if path is None else reduce(getitem, path, record)


def _rows(record: Any, request: Request) -> Iterator[tuple[bytes | None, ...]]:
    fields = request.fields
    if isinstance(record, str) and len(fields.required) == 1:
        record = {request.their_name(fields.required[0]): record}
    if not isinstance(record, Mapping):
        raise BrokenRecord(f"expected an object but found {'null' if record is None else 'a list or a bare value'}")
    values = [field_of(record, name, request) for name in fields.required]
    extras = [field_of(record, name, request) for name in fields.optional]
    optional = tuple(None if value is None else str(value).encode(errors="replace") for value in extras)
    if None not in values:
        yield (*map(_cell, values, fields.required), *optional)
    elif fields.sequence and fields.unfold and (sequence := field_of(record, fields.sequence, request)) is not None:
        for row in fields.unfold(sequence):
            yield (*map(_cell, row, fields.required), *optional)
    elif any(request.find(record, name) for name in fields.required):
        raise BrokenRecord(f"{request.their_name(fields.required[values.index(None)])!r} is missing or null")
    else:
        raise BrokenRecord(request.lacking(record))


def _cell(value: Any, name: str) -> bytes:
    if isinstance(value, Mapping | list):
        raise BrokenRecord(f"{name!r} holds {'a list' if isinstance(value, list) else 'an object'}, not text")
    try:
        return (str(value).lower() if isinstance(value, bool) else str(value)).encode()
    except UnicodeEncodeError:
        raise BrokenRecord(f"{name!r} holds half of a surrogate pair, which is not a character") from None
