"""Adjacent turns of the BYU chit-chat corpus."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.corpora.presets.preset import SPLITS, Preset, in_split, sample_file
from hf_textcorpora.corpora.readers.objects import table_of_objects
from hf_textcorpora.corpora.readers.records import without_empty_sides
from hf_textcorpora.corpora.readers.request import Request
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
    shape_class = Dialogs
    shape: Dialogs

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
        request = Request(shard.file, FIELDS, self.options, counts)
        return iter([self.shape.labelled(_conversations_of(shard.part, request), request)])


def _conversations_of(split: str, request: Request) -> pa.Table:
    with request.file.open() as stream:
        conversations = json.load(stream)
    chosen = in_split(pa.array(list(conversations)), split)
    records = [(1, record) for record, wanted in zip(conversations.values(), chosen, strict=True) if wanted]
    return without_empty_sides(table_of_objects(records, request), SIDES, request.counts)
