"""A row is a post and its response. Adjacent turns of a conversation make such pairs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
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
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.records import read_records
from hf_textcorpora.corpora.readers.request import BrokenRecord, Fields, Request, folded
from hf_textcorpora.corpora.shapes.labels import LABEL_TYPES, label_type_of, with_labels
from hf_textcorpora.corpora.shapes.shape import FILES_PEEKED, Files, Shard, TextPairs

SIDES = ("post", "response")
TEXT_KEYS, SPEAKER_KEYS = ("text", "content", "value"), ("role", "sender", "from", "speaker")
DEEPEST_MESSAGE = 8


def pairs_of(messages: Any) -> Iterator[tuple[str, str]]:
    """Adjacent turns. A turn is a string, a list of messages, or a run of messages from one speaker."""
    if not isinstance(messages, list):
        raise BrokenRecord("'messages' is not a list")
    spoken = [(_speaker(item, place), _text(item)) for place, item in enumerate(messages)]
    spoken = [message for message in spoken if message[0] not in ("system", "developer")]
    return pairwise(" ".join(text for _, text in run) for _, run in groupby(spoken, key=lambda message: message[0]))


def _lookup(message: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    if (value := message.get(keys[0])) is not None:
        return value
    return next((value for key, value in message.items() if value is not None and folded(key) in keys), None)


def _speaker(item: Any, place: int) -> str | int:
    speaker = _lookup(item, SPEAKER_KEYS) if isinstance(item, dict) else None
    return place if speaker is None else folded(speaker)


def _text(item: Any, depth: int = 0) -> str:
    if depth > DEEPEST_MESSAGE:
        raise BrokenRecord("a message is nested too deeply")
    if isinstance(item, dict):
        item = _lookup(item, TEXT_KEYS)
    if isinstance(item, list):
        return " ".join(_text(part, depth + 1) for part in item)
    if not isinstance(item, str):
        raise BrokenRecord("a message has no 'text' or 'content'")
    return item


FIELDS = Fields(
    SIDES, ("label",), sequence="messages", unfold=pairs_of, headerless=lambda *_: {"post": 0, "response": 1}
)


@dataclass(frozen=True)
class DialogOptions(Options):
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
        return cls() if all(side in features for side in SIDES) else None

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
            for table in read_records(Request(file, FIELDS, self.options, Counts())):
                if len(table):
                    return label_type_of(table)
        return "none"

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        request = Request(shard.file, FIELDS, self.options, counts)
        return (self.labelled(table, request) for table in read_records(request))

    def labelled(self, table: pa.Table, request: Request) -> pa.Table:
        return with_labels(table, SIDES, self.label_type, request, fixed=self.options.label_type is not None)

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
