"""The records of a JSON document, however it is laid out. If it could be read in two ways, `field=` must pick one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.json_cursor import ENTRIES_OUTLINED, JsonCursor
from hf_textcorpora.corpora.readers.request import Request, folded

Path = tuple[str, ...]
Records = Iterator[tuple[int, Any]]
TOP = "."
# A list under one of these keys is taken to hold records, whatever they look like.
USUAL_KEYS = {"data", "rows", "records", "items", "examples", "documents", "texts", "lines", "dialogs", "conversations"}
DEEPEST = 4


def document_records(request: Request) -> Records:
    """(line, record) pairs. A list at the top is read at once, and anything else after a look at its outline."""
    cursor, field = JsonCursor(request), request.file.declared_field
    if cursor.peek() != "{":
        if field not in (None, TOP) and cursor.peek():
            raise CorpusError(f"{request.file} is not a JSON object, so it has no field={field!r}.")
        return _top_values(cursor)
    outline = cursor.outline()
    if cursor.peek() and field in (None, TOP) and request.has_fields(outline):
        return _top_values(JsonCursor(request))
    path = _find_records(outline, request) if field is None else _named_path(outline, field, request)
    parent = _at(outline, path[:-1])
    return _records_at(path, _at(outline, path), parent.get("columns") if path[-1:] == ("data",) else None, request)


def _top_values(cursor: JsonCursor) -> Records:
    while opener := cursor.peek():
        yield from cursor.items() if opener == "[" else [(cursor.line, cursor.value())]


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def _named_path(outline: dict[str, Any], field: str, request: Request) -> Path:
    for path in [()] if field == TOP else [(field,), tuple(field.split("."))]:
        with suppress(KeyError, TypeError):
            _at(outline, path)
            return path
    keys = printable(", ".join(map(repr, list(outline)[:12])))
    raise CorpusError(f"{request.file} has no field={field!r}. Its keys are {keys}.")


def _find_records(outline: dict[str, Any], request: Request) -> Path:
    paths = list(_readings(outline, (), request))
    if len(paths) > 1:
        fields = [".".join(path) or TOP for path in paths[:8]]
        choices = " or ".join(f'field="{field}"' + " (the top level)" * (field == TOP) for field in fields)
        together = f", or field={fields} for all. To make splits, pass a dict such as {{'train': ...}}" * (
            TOP not in fields
        )
        raise CorpusError(printable(f"{request.file} has records in several places. Pass {choices}{together}."))
    # With none, the error will show the names that the likeliest records have.
    lists = [(key,) for key, value in outline.items() if isinstance(value, list) and value]
    return paths[0] if paths else lists[0] if len(lists) == 1 else ()


def _readings(value: Any, path: Path, request: Request) -> Iterator[Path]:
    """The places that may hold the records."""
    if isinstance(value, list):
        if value and (any(map(request.has_fields, value[:8])) or folded(path[-1]) in USUAL_KEYS):
            yield path
    elif isinstance(value, dict) and len(path) < DEEPEST:
        is_record = request.has_fields(value)
        if _is_keyed(value, request) and not is_record:
            yield path
            return
        ours = {keys[0] for name in request.all_names if (keys := request.find(value, name))} if is_record else ()
        if is_record:
            yield path
        for key, inner in value.items():
            # Beside a record's own fields, only a list can hold others.
            if key not in ours and (isinstance(inner, list) or not is_record):
                yield from _readings(inner, (*path, key), request)


def _is_keyed(value: Mapping[str, Any], request: Request) -> bool:
    """Whether these are records by their ids, and not tables by their names."""
    first = list(value.values())[:8]
    return _holds_objects(value) and any(
        request.has_fields(inner) and not _column_keys(inner, request) for inner in first
    )


def _column_keys(value: Mapping[str, Any], request: Request) -> list[str]:
    """The keys of an object that holds a table by columns, as `to_dict` and pandas write it."""
    paths = [request.find(value, name) for name in request.fields.required]
    kinds = {type(value[path[0]]) if path and len(path) == 1 else None for path in paths}
    if kinds not in ({list}, {dict}):
        return []
    size = len(value[paths[0][0]])  # type: ignore[index]
    wanted = {path[0] for name in request.names if (path := request.find(value, name))}
    return [
        key
        for key, column in value.items()
        if type(column) in kinds and (key in wanted or (request.others is not None and _may_be_as_long(column, size)))
    ]


def _may_be_as_long(column: Any, size: int) -> bool:
    """An outline shows only the start of a long column."""
    return min(len(column), ENTRIES_OUTLINED) == min(size, ENTRIES_OUTLINED)


def _visits(path: Path, request: Request) -> Iterator[JsonCursor]:
    """A cursor at the path, in each value at the top of the file. The caller takes the value there."""

    def visit(rest: Path) -> Iterator[JsonCursor]:
        found = not rest
        if found:
            yield cursor
        elif cursor.peek() == "{":
            for key in cursor.entries():
                if key == rest[0]:
                    found = True
                    yield from visit(rest[1:])
                else:
                    cursor.outline()
        if not found:
            raise CorpusError(f"{request.where(cursor.line)}: this value lacks the key {rest[0]!r}, unlike the first.")

    cursor = JsonCursor(request)
    while cursor.peek():
        yield from visit(path)


def _entries_at(path: Path, request: Request) -> Iterator[tuple[int, str | int, Any]]:
    for cursor in _visits(path, request):
        if cursor.peek() not in ("[", "{"):
            raise CorpusError(
                f"{request.where(cursor.line)}: expected a list or an object here, as in the first value."
            )
        if cursor.peek() == "[":
            yield from ((line, place, value) for place, (line, value) in enumerate(cursor.items()))
            continue
        for key in cursor.entries():
            cursor.peek()
            yield cursor.line, key, cursor.value()


def _records_at(path: Path, outline: Any, names: Any, request: Request) -> Records:
    """`names` are those of the cells of each list, where pandas has written them beside the data."""
    if isinstance(outline, dict) and (keys := _column_keys(outline, request)):
        yield from _rows_of_columns(path, keys, request)
    elif isinstance(outline, list) or (
        isinstance(outline, dict) and not request.has_fields(outline) and _holds_objects(outline)
    ):
        named = isinstance(names, list) and all(isinstance(name, str) for name in names)
        for line, _, record in _entries_at(path, request):
            is_row = named and isinstance(record, list) and len(record) == len(names)
            yield line, dict(zip(names, record, strict=True)) if is_row else record
    else:
        for cursor in _visits(path, request):
            cursor.peek()
            yield cursor.line, cursor.value()


def _holds_objects(value: Mapping[str, Any]) -> bool:
    return all(isinstance(inner, dict) for inner in value.values())


def _rows_of_columns(path: Path, keys: Sequence[str], request: Request) -> Records:
    for cells in zip_longest(*(_entries_at((*path, key), request) for key in keys)):
        if None in cells or len({index for _, index, _ in cells}) > 1:
            raise CorpusError(
                printable(f"{request.file}: the columns {list(keys)} do not have the same rows in the same order.")
            )
        yield cells[0][0], {key: value for key, (_, _, value) in zip(keys, cells, strict=True)}
