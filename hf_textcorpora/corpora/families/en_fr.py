"""Sentence pairs for translation: Tatoeba's English and French, or the user's own in any two languages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from datasets import Features, Translation

from hf_textcorpora.corpora.family import SPLITS, Family, Files, Shard, in_split, sample_file
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.parallel_files import pair_up, read_parallel
from hf_textcorpora.corpora.readers.records import read_records, without_empty_sides
from hf_textcorpora.corpora.readers.request import Request, Shape
from hf_textcorpora.corpora.sources import GITHUB, Source
from hf_textcorpora.ragged import whole
from hf_textcorpora.tally import Tally

TATOEBA = Source(
    "en_fr/fra-eng.zip",
    f"{GITHUB}/modelexlab/data/adddaf33ac35572bcfeb421efec29435e7ea9332/fra-eng.zip",
    3424571,
    "161c93f18da3a7e6df611ed961426613260de8af06ccf8c79c977afe5135ac44",
    member="fra-eng/fra.txt",
)
BUILT_IN_LANGUAGES = ("en", "fr")


@dataclass(frozen=True)
class PairOptions(Options):
    languages: Sequence[str] = BUILT_IN_LANGUAGES

    def __post_init__(self) -> None:
        super().__post_init__()
        codes = self.languages
        if isinstance(codes, str) or len(codes) != 2 or codes[0] == codes[1]:
            raise ValueError(f"languages must be two different codes, source first, like ('en', 'de'); got {codes!r}.")
        object.__setattr__(self, "languages", tuple(codes))


@dataclass(frozen=True, kw_only=True)
class PairShard(Shard):
    # The two sides in the order that the file has them.
    sides: tuple[str, ...]
    target_file: InputFile | None = None


class EnglishFrench(Family):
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
    task = "translation"
    max_length = 256
    options_class = PairOptions

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(f"translation.{language}" for language in self.options.languages)

    @property
    def file_languages(self) -> tuple[str, ...]:
        return tuple(language.lower() for language in self.options.languages)

    def features(self, own: Files | None) -> Features:
        if own is None and set(self.options.languages) != set(BUILT_IN_LANGUAGES):
            raise ValueError(f"The built-in pairs are English and French. {self.options.languages} needs data_files.")
        return Features({"translation": Translation(list(self.options.languages))})

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [TATOEBA]}

    def sample_files(self) -> Files:
        return {split: [sample_file(f"fra.{split}.txt")] for split in SPLITS}

    def shards(self, files: Files, *, built_in: bool, named: bool) -> dict[str, list[Any]]:
        sides = BUILT_IN_LANGUAGES if built_in else self.options.languages
        if built_in and not named:
            return {split: [PairShard(files["train"][0], split, sides=sides)] for split in SPLITS}
        return {
            split: [PairShard(file, sides=sides, target_file=target) for file, target in pair_up(members, sides)]
            for split, members in files.items()
        }

    def read(self, shard: PairShard, tally: Tally) -> Iterator[pa.Table]:
        if shard.target_file is None:
            shape = Shape(shard.sides, parent="translation", headerless_cells=3)
            tables = read_records(Request(shard.file, shape, self.options, tally))
        else:
            aligned = read_parallel(shard.file, shard.target_file, shard.sides, self.options.encoding)
            tables = (without_empty_sides(table, shard.sides, tally) for table in aligned)
        names = sorted(shard.sides)
        for table in tables:
            if shard.part:
                table = table.filter(in_split(table["en"], shard.part))
            yield pa.table({"translation": pa.StructArray.from_arrays([whole(table[name]) for name in names], names)})
