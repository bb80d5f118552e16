"""Post and response pairs: adjacent turns of the BYU chit-chat corpus, or the user's own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import pyarrow as pa
from datasets import Features, Value

from hf_textcorpora.arguments import check_choice
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.family import SPLITS, Family, Files, Shard, in_split, sample_file
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.labels import LABEL_TYPES, label_type_of, with_labels
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.records import read_records, without_empty_sides
from hf_textcorpora.corpora.readers.request import BrokenRecord, Request, Shape, plain
from hf_textcorpora.corpora.sources import GITHUB, Source
from hf_textcorpora.tally import Tally

CHIT_CHAT = Source(
    "dialogs/dataset.json",
    f"{GITHUB}/BYU-PCCL/chitchat-dataset/ff8b113e06146003fc22c91202a03786297d1709/chitchat_dataset/dataset.json",
    40303934,
    "d2a5d0bf6acf354fef51f3af39cbece2220d3b8f6086b658c3d335105798312a",
)
SIDES = ("post", "response")
TEXT_KEYS, SPEAKER_KEYS = ("text", "content", "value"), ("role", "sender", "from", "speaker")
# The label's type is told from the start of this many files a split.
FILES_PEEKED = 4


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
    return next((value for key, value in message.items() if value is not None and plain(key) in keys), None)


def _speaker(item: Any, place: int) -> str | int:
    speaker = _lookup(item, SPEAKER_KEYS) if isinstance(item, dict) else None
    return place if speaker is None else plain(speaker)


def _text(item: Any) -> str:
    if isinstance(item, dict):
        item = _lookup(item, TEXT_KEYS)
    if isinstance(item, list):
        return " ".join(map(_text, item))
    if not isinstance(item, str):
        raise BrokenRecord("a message has no 'text' or 'content'")
    return item


SHAPE = Shape(SIDES, ("label",), sequence="messages", unfold=pairs_of, headerless_cells=2)


@dataclass(frozen=True)
class DialogOptions(Options):
    label_type: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("label_type", self.label_type, (None, *LABEL_TYPES))


class Dialogs(Family):
    name = "dialogs"
    description = "Adjacent turns of open-domain chats between students."
    homepage = "https://github.com/BYU-PCCL/chitchat-dataset"
    citation = """@inproceedings{myers2020conversational,
  title = {Conversational Scaffolding},
  author = {Myers and Etchart and Fulda},
  year = {2020}
}"""
    licence = "MIT"
    hub_licence = "mit"
    tokenizer = "dialogs"
    max_length = 256
    options_class = DialogOptions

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

    def _peek(self, file: InputFile) -> str:
        # A fault is reported when the file is really read.
        with suppress(CorpusError):
            for table in read_records(Request(file, SHAPE, self.options, Tally())):
                if len(table):
                    return label_type_of(table)
        return "none"

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [CHIT_CHAT]}

    def sample_files(self) -> Files:
        return {split: [sample_file(f"chats.{split}.json")] for split in SPLITS}

    def shards(self, files: Files, *, built_in: bool, named: bool) -> dict[str, list[Any]]:
        if built_in and not named:
            return {split: [Shard(files["train"][0], split)] for split in SPLITS}
        return super().shards(files, built_in=built_in, named=named)

    def read(self, shard: Shard, tally: Tally) -> Iterator[pa.Table]:
        request = Request(shard.file, SHAPE, self.options, tally)
        for table in [_conversations_of(shard.part, request)] if shard.part else read_records(request):
            yield with_labels(table, SIDES, self.label_type, request, fixed=self.options.label_type is not None)


def _conversations_of(split: str, request: Request) -> pa.Table:
    with request.file.open() as stream:
        conversations = json.load(stream)
    chosen = in_split(pa.array(list(conversations)), split)
    records = [(1, record) for record, wanted in zip(conversations.values(), chosen, strict=True) if wanted]
    return without_empty_sides(table_of_objects(records, request), SIDES, request.tally)
