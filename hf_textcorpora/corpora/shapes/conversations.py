"""A row is a whole conversation: its `messages`, and the `tools` that the assistant may call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features, Json, List

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.json_cells import records_of
from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import TurnOptions
from hf_textcorpora.corpora.readers.chat_records import BESIDE, LAYOUT_NAMES, LAYOUTS
from hf_textcorpora.corpora.readers.conversations import CHAT_FIELDS, read_conversations, table_of_conversations
from hf_textcorpora.corpora.readers.request import Request
from hf_textcorpora.corpora.shapes.messages import Messages, holds_messages
from hf_textcorpora.corpora.shapes.shape import Files, Shape, Shard

USUAL_ROLES = pa.array(["system", "user", "assistant", "tool"])


class Conversations(Shape):
    name = "conversations"
    reads = "OpenAI messages, ShareGPT, Alpaca, prompt and completion, post and response, or lists of turns"
    options_class = TurnOptions
    max_length = pretrained_max_length = 2048
    tokenizer_settings = {"kind": "bpe", "template": "$A"}  # noqa: RUF012
    # The columns of a dataset that we did not load, and so must still bring into our form.
    their_columns: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        if not any(all(name in features for name in layout) for layout in LAYOUTS if "post" not in layout):
            return None
        inner = {name: key for name, key in (options.get("columns") or {}).items() if name in ("role", "content")}
        shape = cls(TurnOptions(columns=inner, on_error=options.get("on_error", "raise")))
        shape.their_columns = tuple(name for name in features if name in (*LAYOUT_NAMES, *BESIDE))
        return shape

    def description(self) -> dict[str, Any]:
        return super().description() | {"attributes": {"their_columns": self.their_columns}}

    @property
    def text_columns(self) -> tuple[str, ...]:
        return ("messages",)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.their_columns or ("messages", "tools")

    def features(self, own: Files | None) -> Features:
        return Features({"messages": List(Json()), "tools": List(Json())})

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        return read_conversations(Request(shard.file, CHAT_FIELDS, self.options, counts))

    def as_messages(self, table: pa.Table, counts: Counts, first_row: int | None = None) -> pa.Table:
        if not self.their_columns or self._is_in_our_form(table):
            return table
        request = Request(InputFile("", "The dataset", declared_format="parquet"), CHAT_FIELDS, self.options, counts)
        records = records_of(table.select([name for name in self.their_columns if name in table.column_names]))
        return table_of_conversations(enumerate(records, first_row or 0), request)

    def _is_in_our_form(self, table: pa.Table) -> bool:
        changing = {"system", "system_prompt", "functions", "label"} & {*self.their_columns}
        if changing or self.options.columns or "messages" not in table.column_names:
            return False
        if not holds_messages(table["messages"].type):
            return False
        messages = Messages(one_chunk(table["messages"]))
        roles = messages.roles_and_texts[0]
        answered = messages.chats.rows_with(np.asarray(pc.equal(roles, "assistant")))
        return len(answered) == len(table) and bool(pc.all(pc.is_in(roles, USUAL_ROLES)).as_py())

    def texts_of(self, table: pa.Table) -> pa.Array:
        messages = Messages(one_chunk(self.as_messages(table, Counts())["messages"]))
        turns = pa.LargeListArray.from_arrays(messages.chats.offsets, messages.roles_and_texts[1])
        return pc.binary_join(turns, "\n")

    def with_draws(self, tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Conversations that open with the same question stay together."""
        for table in tables:
            yield table, next(super().with_draws([pa.table({"messages": self._openings(table)})]))[1]

    def _openings(self, table: pa.Table) -> pa.Array:
        if "messages" not in table.column_names or not holds_messages(table["messages"].type):
            # A row may become several conversations or none, so its own first turn is asked for.
            names = next(layout for layout in LAYOUTS if {*layout} <= {*table.column_names})
            asked = [names[0], *({"input", "context"} & {*table.column_names} if len(names) == 2 else ())]
            cells = records_of(table.select(sorted(set(asked))))
            return pa.array([ascii([*map(_opening, row.values())]) for row in cells], pa.string())
        messages = Messages(one_chunk(table["messages"]))
        roles, texts = messages.roles_and_texts
        first = messages.chats.filter(np.asarray(pc.not_equal(roles, "system"))).first(-1)
        return texts.take(pa.array(first, mask=first < 0)).fill_null("")


def _opening(cell: Any) -> Any:
    turns = cell if isinstance(cell, list) else [cell]
    return next((turn for turn in turns if not (isinstance(turn, dict) and "system" in turn.values())), None)
