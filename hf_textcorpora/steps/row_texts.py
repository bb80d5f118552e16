"""The text of a row of any shape, for the steps that compare rows, and the file that shows what they dropped."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features

from hf_textcorpora.core.json_cells import records_of
from hf_textcorpora.core.tables import column_at, column_paths, empty_table, is_string, text_at
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.steps.step import LABEL_COLUMNS


def _conversations(schema: pa.Schema, columns: Sequence[str] | None) -> Conversations | None:
    """Their shape, if the rows are conversations whose turns are lists."""
    if columns is not None:
        schema = pa.schema([field for field in schema if field.name in columns])
    if "text" in schema.names or not any(
        pa.types.is_nested(kind) and not pa.types.is_struct(kind) for kind in schema.types
    ):
        return None
    return Conversations.of_rows(Features.from_arrow_schema(schema), {"on_error": "raise"})


def compared_columns(schema: pa.Schema, columns: Sequence[str] | None) -> list[str]:
    """Those that were named, or else those that a model would read. Titles, links and labels stand beside them."""
    if columns is not None:
        return list(columns)
    if (chats := _conversations(schema, None)) is not None:
        return [name for name in chats.columns if name not in LABEL_COLUMNS]
    paths, flat = column_paths(schema), empty_table(schema).flatten().schema
    strings = [path for path in paths if is_string(flat.field(path).type) and path not in LABEL_COLUMNS]
    usual = [["text"], ["post", "response"], [path for path in paths if path.startswith("translation.")], strings]
    if (found := next((names for names in (*usual, ["input_ids"]) if names and {*names} <= {*paths}), None)) is None:
        raise ValueError(
            f"There is no text to compare among the columns {schema.names}. Choose the columns with columns=."
        )
    return found


def texts_of(table: pa.Table, columns: Sequence[str] | None, first_row: int | None = None) -> list[pa.Array]:
    """The words of each compared column. A conversation is one text."""
    if (chats := _conversations(table.schema, columns)) is not None:
        texts = chats.texts_of(table)
        if len(texts) != len(table):
            raise ValueError('Some rows hold several conversations, or none. Load them with the config "chat" first.')
        return [texts.cast(pa.string())]
    return [text_at(table, path, first_row) for path in compared_columns(table.schema, columns)]


def whole_cells(table: pa.Table, columns: Sequence[str] | None) -> list[pa.Array]:
    """Each compared column as strings that are equal where the cells are, roles and tool calls included."""

    def spelled(cells: pa.Array) -> pa.Array:
        if is_string(cells.type) and not cells.null_count:
            return cells.cast(pa.string())
        rows = records_of(pa.table({"cell": cells}))
        return pa.array(
            [json.dumps(row["cell"], sort_keys=True, ensure_ascii=False, default=repr) for row in rows], pa.string()
        )

    return [spelled(column_at(table, path)) for path in compared_columns(table.schema, columns)]


def joined(texts: Sequence[pa.Array]) -> pa.Array:
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, "\n")


@contextmanager
def dropped_file(folder: str | os.PathLike[str] | None, split: str, name: str) -> Iterator[Callable[..., None]]:
    """A function that writes a line of `SPLIT.NAME.jsonl`. The file appears once the split has ended."""
    if folder is None:
        yield lambda **_: None
        return
    home = Path(folder).expanduser()
    home.mkdir(parents=True, exist_ok=True)

    def write(**fields: Any) -> None:
        print(json.dumps(fields, ensure_ascii=False), file=file)

    with NamedTemporaryFile("w", encoding="utf-8", dir=home, suffix=".partial", delete=False) as file:
        try:
            yield write
            file.close()
            os.replace(file.name, home / f"{re.sub(r'[^A-Za-z0-9_-]', '_', split)}.{name}.jsonl")
        finally:
            Path(file.name).unlink(missing_ok=True)
