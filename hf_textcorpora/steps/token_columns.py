"""The columns of a table that hold a number for each token."""

import pyarrow as pa

from hf_textcorpora.ragged import Ragged, is_list, whole
from hf_textcorpora.steps.step import Context
from hf_textcorpora.tables import refuse_nulls


def holds_numbers(kind: pa.DataType) -> bool:
    inner = kind.value_type if is_list(kind) else pa.string()
    return any(
        test(inner) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    )


def token_columns(table: pa.Table, step: str, context: Context) -> dict[str, Ragged]:
    """Every column of lists of numbers. `input_ids` must be among them."""
    columns = {field.name: whole(table[field.name]) for field in table.schema if holds_numbers(field.type)}
    if "input_ids" not in columns:
        raise ValueError(f"{step} needs input_ids, but the columns are {table.column_names}. Put Tokenize before it.")
    for name, column in columns.items():
        refuse_nulls(column, name, context.first_row)
    return {name: Ragged.from_arrow(column) for name, column in columns.items()}
