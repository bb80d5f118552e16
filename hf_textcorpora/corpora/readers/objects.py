"""Records that are Python objects, to rows. This is the slow and general path of JSON and Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain
from operator import getitem
from typing import Any

import pyarrow as pa

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.other_columns import array_of
from hf_textcorpora.corpora.readers.request import LINE, BrokenRecord, OtherFields, Request, folded

MOST_COLUMNS = 1000
# NaN is how pandas and Python write a missing value.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_TEXT_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def decoder_for(request: Request) -> json.JSONDecoder:
    """Where only text is read, a number stays as it was typed."""
    return _TEXT_DECODER if request.others is None and not request.fields.signs else _DECODER


def table_of_objects(records: Iterable[tuple[int, Any]], request: Request) -> pa.Table:
    """From (line, record) pairs. Every cell of our own columns becomes a string."""
    records = list(records)
    lines, sources = [line for line, _ in records], [record for _, record in records]
    if (columns := _plain_columns(sources, request)) is None:
        rows: list[tuple[bytes | None, ...]] = []
        lines, sources = [], []
        for line, record in records:
            try:
                found = list(_rows(record, request))
            except BrokenRecord as error:
                request.broken(line, error)
            else:
                rows += found
                lines += [line] * len(found)
                sources += [record] * len(found)
        columns = {name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(request.names)}
    if request.others is not None:
        columns |= _other_columns([record if isinstance(record, dict) else {} for record in sources], request)
    return pa.table({**columns, LINE: pa.array(lines, pa.int64())})


def _plain_columns(records: list[Any], request: Request) -> dict[str, pa.Array] | None:
    """For the usual case, in which all records have the same keys and a string under each of ours."""
    if set(map(type, records)) != {dict} or set(map(len, records)) != {len(set().union(*records))}:
        return None
    columns = {}
    for name in request.names:
        path = request.find(records[0], name)
        if path is None and name in request.fields.optional and "." not in str(request.their_name(name)):
            columns[name] = pa.nulls(len(records), pa.string())
            continue
        cells = [record[path[0]] for record in records] if path and len(path) == 1 else []
        if set(map(type, cells)) != {str}:
            return None
        try:
            columns[name] = pa.array(cells, pa.string())
        except UnicodeError:
            return None
    return columns


def _other_columns(records: list[dict[str, Any]], request: Request) -> dict[str, pa.Array]:
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) > MOST_COLUMNS:
        raise CorpusError(f'{request.file}: its records have over {MOST_COLUMNS:,} keys. Pass other_columns="drop".')
    ours = {folded(request.their_name(name)) for name in request.names}
    names = {request.other_name(key): key for key in keys if folded(key) not in ours}
    return {
        name: array_of([record.get(key) for record in records], (request.others or {}).get(name))
        for name, key in names.items()
    }


def field_of(record: Mapping[str, Any], name: str, request: Request) -> Any:
    if (value := record.get(str(request.their_name(name)))) is not None:
        return value
    path = request.find(record, name)
    return None if path is None else reduce(getitem, path, record)


def _rows(record: Any, request: Request) -> Iterator[tuple[bytes | None, ...]]:
    fields = request.fields
    if isinstance(record, str) and len(fields.required) == 1:
        record = {str(request.their_name(fields.required[0])): record}
    elif isinstance(record, list) and all(isinstance(request.their_name(name), int) for name in fields.required):
        record = {str(place): cell for place, cell in enumerate(record)}
    elif isinstance(record, list | str) and fields.sequence:
        record = {str(request.their_name(fields.sequence)): record}
    if not isinstance(record, Mapping):
        raise BrokenRecord(f"expected an object but found {'null' if record is None else 'a list or a bare value'}")
    values = [field_of(record, name, request) for name in fields.required]
    extras = [field_of(record, name, request) for name in fields.optional]
    optional = tuple(None if value is None else str(value).encode(errors="replace") for value in extras)
    if None not in values:
        yield (*map(_cell, values, fields.required), *optional)
    elif fields.sequence and fields.unfold and (sequence := field_of(record, fields.sequence, request)) is not None:
        for row in fields.unfold(sequence, request):
            yield (*map(_cell, row, fields.required), *optional)
    elif any(request.find(record, name) for name in fields.required):
        raise BrokenRecord(f"{request.their_name(fields.required[values.index(None)])!r} is missing or null")
    else:
        raise OtherFields(request.lacking(record))


def _cell(value: Any, name: str) -> bytes:
    if isinstance(value, Mapping | list):
        raise BrokenRecord(f"{name!r} holds {'a list' if isinstance(value, list) else 'an object'}, not text")
    try:
        if isinstance(value, bytes):
            return value.decode().encode()
        return (str(value).lower() if isinstance(value, bool) else str(value)).encode()
    except UnicodeDecodeError:
        raise BrokenRecord(f"{name!r} holds bytes that are not UTF-8 text") from None
    except UnicodeEncodeError:
        raise BrokenRecord(f"{name!r} holds half of a surrogate pair, which is not a character") from None
