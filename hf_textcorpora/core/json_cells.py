"""JSON in Arrow cells, with every key and number as it was. `datasets.Json` rounds floats, both ways."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.json
from datasets import Json

from hf_textcorpora.core.ragged import is_list

JSON = pa.json_()
STRING_OR_FLOAT = re.compile(r'"(?:[^"\\]|\\.)*+"|-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+)')
as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def exact_json(value: Any) -> str:
    """JSON that `datasets` reads back as this value. Raises ValueError if it cannot read it at all."""
    text = as_json(value)
    return text if Json().decode_example(text) == value else STRING_OR_FLOAT.sub(_respelled, text)


def _respelled(match: re.Match[str]) -> str:
    """`datasets` reads 0.7 as 0.7000000000000001, and 0.700 as 0.7. Any other reader gets the same from both."""
    if (text := match[0]).startswith('"'):
        return text
    number = Decimal(text)
    spellings = (
        f"{number.scaleb(-power):.{places}f}{f'e{power}' * bool(power)}"
        for power in (0, *range(number.adjusted() - 17, number.adjusted() + 3))
        for places in range(1, 16)
        if abs(number.adjusted() - power) < 18
    )
    return next((it for it in spellings if float(it) == float(text) == Json().decode_example(it)), text)


def parsed_objects(data: Any, options: pyarrow.json.ParseOptions) -> pa.Table:
    """The objects in some bytes, parsed as one block on this thread. Raises `pa.ArrowException` if they do not fit."""
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(data)), reading, options)
    # An escape can spell half of a surrogate pair.
    table.validate(full=True)
    return table


def values_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As Python objects, with JSON decoded and without the null keys that a struct adds."""
    return list(map(_decoder(column.type), column.to_pylist()))


def _decoder(kind: pa.DataType) -> Callable[[Any], Any]:
    if kind == JSON:
        return lambda text: text and json.loads(text)
    if is_list(kind):
        inner = _decoder(kind.value_type)
        return lambda items: items and list(map(inner, items))
    if pa.types.is_struct(kind):
        fields = {field.name: _decoder(field.type) for field in kind}
        return lambda cells: cells and {key: fields[key](cell) for key, cell in cells.items() if cell is not None}
    return lambda value: value


def records_of(table: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    columns = [values_of(column) for column in table.columns]
    return [dict(zip(table.column_names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def json_lists(rows: list[Any]) -> pa.Array:
    """From a list of JSON texts, or None, for each row."""
    return pa.array(rows, pa.list_(pa.string())).cast(pa.list_(JSON))
