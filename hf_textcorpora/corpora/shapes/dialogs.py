"""A row is a post and its response. Adjacent turns of a conversation make such pairs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features, Value

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.tables import text_at
from hf_textcorpora.corpora.errors import CorpusError, WiderColumns
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import TurnOptions
from hf_textcorpora.corpora.readers.chat_records import IN_TURNS, turn_lists
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.records import numbered_lines, read_records, with_format_told, without_empty_sides
from hf_textcorpora.corpora.readers.request import Fields, Request
from hf_textcorpora.corpora.readers.turns import messages_of
from hf_textcorpora.corpora.shapes.labels import LABEL_TYPES, label_type_of, with_labels
from hf_textcorpora.corpora.shapes.shape import FILES_PEEKED, Files, Shard, TextPairs

SIDES = ("post", "response")
LINES_A_TABLE = 1024


def pairs_of(turns: Any, request: Request) -> Iterator[tuple[str, str]]:
    """Adjacent turns. Where the data says who the assistant is, only its turns are responses."""
    for conversation in turn_lists(turns, request.options.turn_separator):
        messages, has_roles = messages_of(conversation, request.options.columns)
        spoken = [
            it for it in messages if it["role"] in ("user", "assistant") and (it["content"] or "tool_calls" not in it)
        ]
        left_out = len(messages) - sum("tool_calls" not in message for message in spoken)
        request.counts.add(
            'system prompts, tool calls and tool results skipped (the config "chat" keeps them)', left_out
        )
        runs = (
            [list(run) for _, run in groupby(spoken, key=itemgetter("role"))] if has_roles else [[it] for it in spoken]
        )
        for post, response in pairwise(runs):
            if any(message.get("weight") == 0 for message in response):
                request.counts.add("turns with weight 0 skipped")
            elif not has_roles or response[0]["role"] == "assistant":
                yield " ".join(it["content"] for it in post), " ".join(it["content"] for it in response)


FIELDS = Fields(
    SIDES,
    ("label",),
    sequence="messages",
    unfold=pairs_of,
    also=IN_TURNS,
    headerless=lambda *_: {"post": 0, "response": 1},
)


def _tables(request: Request) -> Iterator[pa.Table]:
    if request.options.turn_separator is None or with_format_told(request, is_table=True).file.format != "text":
        yield from read_records(request)
        return
    lines = numbered_lines(request)
    while lot := list(islice(lines, LINES_A_TABLE)):
        yield without_empty_sides(table_of_objects(lot, request), SIDES, request.counts)


@dataclass(frozen=True)
class DialogOptions(TurnOptions):
    label_type: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("label_type", self.label_type, (None, *LABEL_TYPES))


class Dialogs(TextPairs):
    name = "dialogs"
    reads = "tables with post and response, TSV of two columns, or records with messages"
    options_class = DialogOptions
    tokenizer_settings = {"kind": "bpe", "template": "$A"}  # noqa: RUF012
    text_only_options = {"label_type": "none"}  # noqa: RUF012
    # What the first records showed, or a wider type that later ones needed.
    seen_label_type: str | None = None

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        return (
            cls(DialogOptions(on_error=options.get("on_error", "raise")))
            if all(side in features for side in SIDES)
            else None
        )

    @property
    def text_columns(self) -> tuple[str, ...]:
        return SIDES

    @property
    def label_type(self) -> str:
        return self.options.label_type or self.seen_label_type or "none"

    def features(self, own: Files | None) -> Features:
        if own and not (self.options.label_type or self.seen_label_type):
            found = {self._peek(file) for files in own.values() for file in files[:FILES_PEEKED]}
            self.seen_label_type = max(found, key=list(LABEL_TYPES).index)
        label = {} if self.label_type == "none" else {"label": Value(str(LABEL_TYPES[self.label_type]))}
        return Features({"post": Value("string"), "response": Value("string"), **label})

    def widen(self, needed: WiderColumns) -> None:
        self.seen_label_type = needed.label_type

    def _peek(self, file: InputFile) -> str:
        # A fault is reported when the file is really read.
        with suppress(CorpusError):
            for table in _tables(Request(file, FIELDS, self.options, Counts())):
                if len(table):
                    return label_type_of(table)
        return "none"

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        request = Request(shard.file, FIELDS, self.options, counts)
        return (self.labelled(table, request) for table in _tables(request))

    def labelled(self, table: pa.Table, request: Request) -> pa.Table:
        return with_labels(table, SIDES, self.label_type, request, fixed=self.options.label_type is not None)

    def as_messages(self, table: pa.Table, counts: Counts, first_row: int | None = None) -> pa.Table:
        texts = pa.concat_arrays([text_at(table, side, first_row) for side in SIDES])
        order = np.arange(len(texts)).reshape(2, -1).T.ravel()
        roles = pa.array(["user", "assistant"]).take(np.arange(len(texts)) % 2)
        turns = pa.StructArray.from_arrays([roles, texts.take(order)], ["role", "content"])
        return pa.table({"messages": pa.ListArray.from_arrays(np.arange(len(table) + 1, dtype=np.int32) * 2, turns)})

    def with_draws(self, tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """A row whose post is the response of the row before continues a conversation, and gets that row's number."""
        previous, carried = pa.nulls(1, pa.string()), 0.0
        for table, draws in super().with_draws(tables):
            if len(table):
                before = pa.concat_arrays([previous, text_at(table, "response")])
                continues = np.asarray(pc.equal(text_at(table, "post"), before[:-1]).fill_null(False))
                opener = np.maximum.accumulate(np.where(continues, 0, np.arange(1, len(table) + 1)))
                draws = np.append(carried, draws)[opener]
                previous, carried = before[-1:], draws[-1]
            yield table, draws
