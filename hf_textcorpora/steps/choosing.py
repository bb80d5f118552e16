"""Steps that choose the columns of a shape, and the rows of a hold-out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.tables import column_at
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.steps.step import LABEL_COLUMNS, Change, ColumnStep, Context


class RenameColumns(ColumnStep):
    """`names` maps each new path, such as "text" or "translation.en", to an old one. Other columns stay."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = dict(names)

    def change(self, table: pa.Table, context: Context) -> Change:
        columns: dict[str, pa.Array] = {}
        nested: dict[str, dict[str, pa.Array]] = {}
        for new, old in self.names.items():
            parent, _, name = new.rpartition(".")
            (nested.setdefault(parent, {}) if parent else columns)[name] = column_at(table, old)
        columns |= {
            name: pa.StructArray.from_arrays(list(fields.values()), list(fields)) for name, fields in nested.items()
        }
        others = {name: table[name] for name in table.column_names if name not in (*columns, *self.names.values())}
        return Change(columns | others, replaces_all=True)


class SelectColumns(ColumnStep):
    """Keeps what a task reads. `Trainer` would take a label that is left for the model's, so it goes and is counted."""

    def __init__(self, paths: Sequence[str], reader: str) -> None:
        self.paths, self.reader = list(paths), reader

    def change(self, table: pa.Table, context: Context) -> Change:
        wanted = {name for path in self.paths for name in (path, path.partition(".")[0])}
        for name in LABEL_COLUMNS:
            if name in table.column_names and name not in wanted:
                context.counts.add(
                    f"values of {name} dropped because the task {self.reader} does not use them", len(table)
                )
        return Change({name: table[name] for name in table.column_names if name in wanted}, replaces_all=True)

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        return (self.change(table, context).onto(table) for table in tables)


class AsMessages(ColumnStep):
    """Rows of any layout as `messages` and `tools`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    @property
    def text_paths(self) -> Sequence[str]:
        return self.shape.columns

    def change(self, table: pa.Table, context: Context) -> Change:
        chats = self.shape.as_messages(table, context.counts, context.first_row)
        return Change(
            {name: chats[name] for name in chats.column_names if name in ("messages", "tools")}, replaces_all=True
        )


class AsText(ColumnStep):
    """Each conversation as one text, for figures and for training a tokenizer."""

    def __init__(self, shape: Conversations) -> None:
        self.shape = shape

    def change(self, table: pa.Table, context: Context) -> Change:
        return Change({"messages": self.shape.texts_of(table)}, replaces_all=True)


class HeldOut(ColumnStep):
    """Keeps the rows that are held out, or all the others: those whose draw is below `share`, but for `exceptions`."""

    def __init__(self, shape: Shape, share: float, exceptions: Sequence[float], *, held: bool) -> None:
        self.shape, self.share, self.exceptions, self.held = shape, share, list(exceptions), held

    def change(self, table: pa.Table, context: Context) -> Change:
        return Change({}, self._chosen(next(self.shape.with_draws([table]))[1]).nonzero()[0])

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        return (table.filter(self._chosen(draws)) for table, draws in self.shape.with_draws(tables))

    def _chosen(self, draws: np.ndarray) -> np.ndarray:
        return ((draws < self.share) != np.isin(draws, self.exceptions)) == self.held
