"""The columns of a record beside its text. Each gets the narrowest type that holds all of its values unchanged."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features

from hf_textcorpora.core.ragged import flattened, one_chunk

# For values of several kinds. `datasets` decodes them when a row is read.
MIXED = pa.json_()
# An object with more keys is a mapping, such as from ids to scores, and not a struct.
MOST_FIELDS, DEEPEST = 64, 8
SCALARS = {
    (): pa.null(),
    (str,): pa.string(),
    (bool,): pa.bool_(),
    (int,): pa.int64(),
    (float,): pa.float64(),
    (float, int): pa.float64(),
}


def _type_of(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    values = [value for value in values if value is not None]
    kinds = tuple(sorted(set(map(type, values)), key=str))
    if kinds == (list,) and depth < DEEPEST:
        inner = _type_of(flattened(values), depth + 1)
        return MIXED if inner == MIXED else pa.list_(inner)
    if (
        kinds == (dict,)
        and depth < DEEPEST
        and 0 < len(keys := dict.fromkeys(chain.from_iterable(values))) <= MOST_FIELDS
    ):
        fields = {key: _type_of([value.get(key) for value in values], depth + 1) for key in keys}
        return MIXED if MIXED in fields.values() or "\0" in "".join(keys) else pa.struct(fields)
    return SCALARS.get(kinds, MIXED)


def array_of(values: Sequence[Any], expected: pa.DataType | None) -> pa.Array:
    """From the values of JSON."""
    try:
        if expected != MIXED and (kind := _type_of(values)) != MIXED:
            return pa.array(values, kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        if all(value is None or type(value) is int for value in values):
            # As a 64-bit hash is, which no JSON reader could give back.
            return pa.array([None if value is None else str(value) for value in values])
    return _as_json(values)


def _as_json(values: Sequence[Any]) -> pa.Array:
    return pa.array([None if value is None else json.dumps(value, default=str) for value in values], MIXED)


def widened(types: Mapping[str, pa.DataType], table: pa.Table) -> dict[str, pa.DataType]:
    """The types, with those that also hold this table's columns."""
    wider = dict(types)
    for name, kind in zip(table.column_names, table.schema.types, strict=True):
        if wider.get(name) == kind or (name in wider and pa.types.is_null(kind)):
            continue
        try:
            schemas = [pa.schema({name: either}) for either in (wider.get(name, kind), kind)]
            # By way of `datasets`, which refuses the types that it cannot store.
            kind = Features.from_arrow_schema(pa.unify_schemas(schemas, promote_options="permissive")).type[0].type
        except (pa.ArrowException, ValueError, NotImplementedError):
            kind = MIXED
        wider[name] = MIXED if kind.num_fields > MOST_FIELDS else kind
    return wider


def as_type(table: pa.Table, name: str, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """A column in a type that `widened` gave, or nulls if the table lacks it."""
    if name not in table.column_names or pa.types.is_null(table[name].type):
        return pa.nulls(len(table), kind)
    if (column := table[name]).type == kind:
        return column
    return _as_json(column.to_pylist()) if kind == MIXED else column.cast(kind)


def may_be_rounded(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a float in it may have been a whole number with more digits than a float has."""
    column = one_chunk(column)
    if pa.types.is_struct(column.type):
        return any(map(may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return may_be_rounded(column.flatten())
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
