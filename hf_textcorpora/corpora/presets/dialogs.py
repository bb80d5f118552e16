"""The BYU chit-chat corpus, as adjacent turns and as whole conversations."""

import json
from collections.abc import Iterator
from itertools import compress
from typing import Any

import pyarrow as pa

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.presets.preset import SPLITS, Preset, in_split, sample_file
from hf_textcorpora.corpora.readers.conversations import CHAT_FIELDS, table_of_conversations
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.records import without_empty_sides
from hf_textcorpora.corpora.readers.request import Request
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.dialogs import FIELDS, SIDES, Dialogs
from hf_textcorpora.corpora.shapes.shape import Files, Shard
from hf_textcorpora.corpora.sources import GITHUB, Source

CHIT_CHAT = Source(
    "dialogs/dataset.json",
    f"{GITHUB}/BYU-PCCL/chitchat-dataset/ff8b113e06146003fc22c91202a03786297d1709/chitchat_dataset/dataset.json",
    40303934,
    "d2a5d0bf6acf354fef51f3af39cbece2220d3b8f6086b658c3d335105798312a",
)


class ChitChat(Preset):
    homepage = "https://github.com/BYU-PCCL/chitchat-dataset"
    citation = """@inproceedings{myers2020conversational,
  title = {Conversational Scaffolding: An Analogy-Based Approach to Response Prioritization in Open-Domain Dialogs},
  author = {Myers, Will and Etchart, Tyler and Fulda, Nancy},
  booktitle = {Proceedings of the 12th International Conference on Agents and Artificial Intelligence (ICAART)},
  year = {2020}
}"""
    licence = "MIT"
    hub_licence = "mit"
    tokenizer = "dialogs"

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [CHIT_CHAT]}

    def sample_files(self) -> Files:
        return {split: [sample_file(f"chats.{split}.json")] for split in SPLITS}

    def built_in_shards(self, files: Files) -> dict[str, list[Any]]:
        if self.options.sample:
            return super().built_in_shards(files)
        return {split: [Shard(files["train"][0], split)] for split in SPLITS}

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        if shard.part is None:
            return super().read(shard, counts)
        with shard.file.open() as stream:
            conversations = json.load(stream)
        chosen = compress(conversations.values(), in_split(pa.array(list(conversations)), shard.part))
        return iter([self._table_of([(1, record) for record in chosen], shard.file, counts)])

    def _table_of(self, records: list[tuple[int, Any]], file: InputFile, counts: Counts) -> pa.Table:
        raise NotImplementedError


class ChitChatPairs(ChitChat):
    name = "dialogs"
    description = "Adjacent turns of open-domain chats between students."
    shape_class = Dialogs
    shape: Dialogs

    def _table_of(self, records: list[tuple[int, Any]], file: InputFile, counts: Counts) -> pa.Table:
        request = Request(file, FIELDS, self.options, counts)
        return self.shape.labelled(without_empty_sides(table_of_objects(records, request), SIDES, counts), request)


class WholeChitChats(ChitChat):
    name = "chat"
    description = "Whole open-domain chats between students, or your own conversations."
    shape_class = Conversations

    def _table_of(self, records: list[tuple[int, Any]], file: InputFile, counts: Counts) -> pa.Table:
        return table_of_conversations(records, Request(file, CHAT_FIELDS, self.options, counts))
