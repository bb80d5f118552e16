"""Tatoeba's English and French sentence pairs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
from datasets import Features

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.tables import text_at
from hf_textcorpora.corpora.presets.preset import SPLITS, Preset, in_split, sample_file
from hf_textcorpora.corpora.shapes.shape import Files
from hf_textcorpora.corpora.shapes.translations import PairShard, Translations
from hf_textcorpora.corpora.sources import GITHUB, Source

TATOEBA = Source(
    "en_fr/fra-eng.zip",
    f"{GITHUB}/modelexlab/data/adddaf33ac35572bcfeb421efec29435e7ea9332/fra-eng.zip",
    3424571,
    "161c93f18da3a7e6df611ed961426613260de8af06ccf8c79c977afe5135ac44",
    member="fra-eng/fra.txt",
)
BUILT_IN_LANGUAGES = ("en", "fr")


class EnglishFrench(Preset):
    name = "en_fr"
    description = "English sentences from Tatoeba with their French translations."
    homepage = "https://www.manythings.org/anki"
    citation = """@misc{tatoeba,
  title = {Tatoeba: English-French sentence pairs},
  howpublished = {tatoeba.org, as exported by www.manythings.org/anki},
  year = {2019}
}"""
    licence = "CC BY 2.0"
    hub_licence = "cc-by-2.0"
    languages = BUILT_IN_LANGUAGES
    tokenizer = "en_fr"
    shape_class = Translations

    @classmethod
    def default_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"languages": BUILT_IN_LANGUAGES}

    @property
    def usual_tokenizer(self) -> str | None:
        bases = {re.split("[-_]", language)[0] for language in self.shape.languages}
        return self.tokenizer if bases <= {"en", "eng", "english", "fr", "fra", "fre", "french"} else None

    def features(self, own: Files | None) -> Features:
        if own is None and set(self.options.languages) != set(BUILT_IN_LANGUAGES):
            raise ValueError(f"The built-in pairs are English and French. {self.options.languages} needs data_files.")
        return super().features(own)

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [TATOEBA]}

    def sample_files(self) -> Files:
        return {split: [sample_file(f"fra.{split}.txt")] for split in SPLITS}

    def built_in_shards(self, files: Files) -> dict[str, list[Any]]:
        if self.options.sample:
            return {split: [PairShard(file, sides=BUILT_IN_LANGUAGES)] for split, [file] in files.items()}
        return {split: [PairShard(files["train"][0], split, sides=BUILT_IN_LANGUAGES)] for split in SPLITS}

    def read(self, shard: PairShard, counts: Counts) -> Iterator[pa.Table]:
        for table in super().read(shard, counts):
            yield table.filter(in_split(text_at(table, "translation.en"), shard.part)) if shard.part else table
