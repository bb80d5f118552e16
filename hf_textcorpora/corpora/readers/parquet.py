"""Parquet, a batch of rows at a time, reading only the wanted columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from hf_textcorpora.core.json_cells import records_of
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import BLOCK_BYTES
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.request import LINE, Request


@contextmanager
def _opened(request: Request) -> Iterator[pyarrow.parquet.ParquetFile]:
    with request.file.open() as stream:
        try:
            source = pa.BufferReader(stream.read()) if request.file.compression else stream
            yield pyarrow.parquet.ParquetFile(source, buffer_size=BLOCK_BYTES, pre_buffer=False)
        except pa.ArrowException as error:
            raise CorpusError(f"{request.file} cannot be read as Parquet: {error}") from error


def _batches(file: pyarrow.parquet.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    return iter(
        file.iter_batches(min(BLOCK_BYTES * file.metadata.num_rows // (size + 1), 1 << 15) + 1, columns=columns)
    )


def read_parquet(request: Request) -> Iterator[pa.Table]:
    with _opened(request) as file:
        yield from _tables(file, request)


def parquet_records(request: Request) -> Iterator[tuple[int, Any]]:
    """(row, record) pairs, with every column that the request knows by name."""
    with _opened(request) as file:
        outline = _outline(file.schema_arrow)
        if not request.has_fields(outline):
            raise CorpusError(f"{request.file}: among the columns, {request.lacking(outline)}.")
        wanted = {path[0] for name in request.all_names if (path := request.find(outline, name))}
        yield from enumerate(chain.from_iterable(map(records_of, _batches(file, sorted(wanted)))), 1)


def _tables(file: pyarrow.parquet.ParquetFile, request: Request) -> Iterator[pa.Table]:
    fields, outline = request.fields, _outline(file.schema_arrow)
    paths = {name: path for name in request.names if (path := request.find(outline, name))}
    complete = all(name in paths for name in fields.required)
    sequence = None if complete or not fields.sequence else request.find(outline, fields.sequence)
    if not complete and not sequence:
        raise CorpusError(f"{request.file}: among the columns, {request.lacking(outline)}.")
    wanted = list(dict.fromkeys(path[0] for path in [*paths.values(), *filter(None, [sequence])]))
    others = (
        {}
        if request.others is None
        else {request.other_name(name): name for name in outline if (name,) not in paths.values()}
    )
    wanted += [name for name in others.values() if name not in wanted]
    first = 1
    for batch in _batches(file, wanted):
        columns = {name: reduce(pc.struct_field, path[1:], batch[path[0]]) for name, path in paths.items()}
        if complete and not any(_needs_care(column, name in fields.required) for name, column in columns.items()):
            texts = {name: columns[name].cast(pa.string()) for name in fields.required}
            table = pa.table({**columns, **texts, LINE: np.arange(first, first + len(batch))})
        else:
            table = table_of_objects(enumerate(records_of(batch), first), replace(request, others=None))
        for name, theirs in others.items():
            table = table.append_column(name, batch[theirs].take(table[LINE].to_numpy() - first))
        yield table
        first += len(batch)


def _needs_care(column: pa.Array, required: bool) -> bool:
    is_bytes = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return bool(pa.types.is_nested(column.type) or is_bytes or (required and column.null_count))


def _outline(fields: Iterable[pa.Field]) -> dict[str, Any]:
    return {field.name: _outline(field.type) if pa.types.is_struct(field.type) else None for field in fields}
