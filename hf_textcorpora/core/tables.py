"""Datasets and streams as a sequence of Arrow tables of bounded size, and the columns of those tables."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, IterableDataset

from hf_textcorpora.core.datasets_internals import row_order, stream_tables
from hf_textcorpora.core.ragged import offsets_of, one_chunk

# Small enough that a batch and its temporaries stay in the processor's cache.
BATCH_BYTES = 1 << 20
# Rows of a shuffled dataset are gathered in larger lots, since each lot visits every record batch.
GATHER_BYTES = 32 << 20


class DatasetLike(Protocol):
    """A `Dataset`, a `DatasetDict` or their streaming forms, for type checkers: `datasets` ships no types."""

    @property
    def column_names(self) -> object: ...

    def with_format(self) -> object: ...


def tables_of(dataset: Dataset | IterableDataset, size: int = BATCH_BYTES) -> Generator[pa.Table, None, None]:
    if isinstance(dataset, IterableDataset):
        return rebatch(stream_tables(dataset), size)
    table, order = dataset.data.table, row_order(dataset)
    return rebatch([table] if order is None else _gather(table, order), size)


def rebatch(tables: Iterable[pa.Table], size: int) -> Generator[pa.Table, None, None]:
    """The same rows in tables of about `size` bytes. Nothing is copied."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for table in tables:
        for batch in table.to_batches():
            if not len(batch):
                continue
            batch_bytes = batch.nbytes
            row_bytes = batch_bytes / len(batch)
            step = -(-len(batch) // max(round(batch_bytes / size), 1))
            for start in range(0, len(batch), step):
                if held and not held[0].schema.equals(batch.schema):
                    yield pa.Table.from_batches(held)
                    held, held_bytes = [], 0
                held.append(batch.slice(start, step))
                held_bytes += row_bytes * len(held[-1])
                if held_bytes >= size * 0.7:
                    yield pa.Table.from_batches(held)
                    held, held_bytes = [], 0
    if held:
        yield pa.Table.from_batches(held)


def first_tables(dataset: Dataset | IterableDataset, size: int) -> Iterator[pa.Table]:
    """The tables at the start, until they hold `size` bytes."""
    with closing(tables_of(dataset)) as tables:
        for table in tables:
            yield table
            if (size := size - table.nbytes) <= 0:
                return


def schema_of(dataset: Dataset | IterableDataset) -> pa.Schema:
    """A stream that declares no features is asked for its first rows."""
    if dataset.features is not None:
        return dataset.features.arrow_schema
    for table in first_tables(dataset, 1):
        return table.schema
    raise ValueError("The stream has no rows.")


def placed_in_split(tables: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    """Each table with the number of its first row."""
    first_row = 0
    for table in tables:
        yield first_row, table
        first_row += len(table)


def _gather(table: pa.Table, order: np.ndarray) -> Iterator[pa.Table]:
    """`table.take(order)` in lots. Arrow's own would first copy the whole table into one chunk."""
    batches = table.to_batches()
    starts = offsets_of(np.array([len(batch) for batch in batches], np.int64))
    step = max(GATHER_BYTES * len(table) // max(table.nbytes, 1), 1)
    for first in range(0, len(order), step):
        rows = order[first : first + step]
        ascending = rows.argsort(kind="stable")
        rows = rows[ascending]
        bounds = rows.searchsorted(starts)
        parts = [
            batches[index].take(rows[bounds[index] : bounds[index + 1]] - starts[index])
            for index in np.diff(bounds).nonzero()[0]
        ]
        yield pa.Table.from_batches(parts).take(ascending.argsort())


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def holds_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return holds_text(kind.value_type)
    return (
        is_string(kind)
        or kind == pa.json_()
        or any(holds_text(kind.field(index).type) for index in range(kind.num_fields))
    )


def empty_table(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails on lists of JSON."""
    return pa.table([pa.nulls(0, field.type) for field in schema], schema=schema)


def column_paths(schema: pa.Schema) -> list[str]:
    return list(empty_table(schema).flatten().column_names)


def column_at(table: pa.Table, path: str) -> pa.Array:
    """A column by its name, or a field of a struct column by a dotted path such as `translation.en`."""
    if path not in table.column_names:
        table = table.flatten()
        if path not in table.column_names:
            if any(pa.types.is_struct(kind) for kind in table.schema.types):
                return column_at(table, path)
            raise ValueError(f"There is no column {path!r}. The columns are {table.column_names}.")
    return one_chunk(table[path])


def refuse_nulls(column: pa.Array, path: str, first_row: int | None) -> None:
    if column.null_count:
        row = name_row(pc.index(column.is_null(), True).as_py(), first_row)
        raise ValueError(f"Column {path!r} is null in {row}. Give it a value, or filter that row out.")


def text_at(table: pa.Table, path: str, first_row: int | None = None) -> pa.Array:
    column = column_at(table, path)
    refuse_nulls(column, path, first_row)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if len(column) and not is_string(column.type):
        fields = [name for name in column_paths(table.schema) if name.startswith(f"{path}.")]
        raise ValueError(f"Column {path!r} holds {column.type}, not text. Choose a text column{_like(fields)}.")
    return column if column.type == pa.string() else column.cast(pa.string())


def _like(fields: list[str]) -> str:
    return f", such as {fields[0]!r}" if fields else ""


def name_row(row: int, first_row: int | None) -> str:
    """`first_row` is None under plain `map`, which does not say where a batch starts."""
    return f"row {row} of the batch" if first_row is None else f"row {first_row + row}"
