"""A row is a sentence and its translation, in any two languages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from datasets import Features, Translation

from hf_textcorpora.core.counts import Counts, logger
from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.parallel_files import pair_up, read_parallel
from hf_textcorpora.corpora.readers.records import read_records, without_empty_sides
from hf_textcorpora.corpora.readers.request import Fields, Request
from hf_textcorpora.corpora.shapes.shape import Files, Shard, TextPairs


@dataclass(frozen=True)
class PairOptions(Options):
    languages: Sequence[str] = ("en", "fr")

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


class Translations(TextPairs):
    name = "translations"
    options_class = PairOptions
    tokenizer_settings = {"kind": "bpe", "template": "<bos> $A <eos>"}  # noqa: RUF012

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        feature = features.get("translation")
        found = list(
            feature.languages if isinstance(feature, Translation) else feature if isinstance(feature, dict) else ()
        )
        if not found:
            return None
        if (languages := options.get("languages")) is None and len(found) == 2:
            languages = found
            logger.warning(
                "Translating %s to %s, in the order of the columns. languages= sets another.", *map(repr, found)
            )
        if languages is None or not set(languages) <= set(found):
            raise ValueError(f"The column 'translation' has {found}. Name two of them in languages=, source first.")
        return cls(PairOptions(languages=languages))

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(f"translation.{language}" for language in self.options.languages)

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(language.lower() for language in self.options.languages)

    def features(self, own: Files | None) -> Features:
        return Features({"translation": Translation(list(self.options.languages))})

    def shards(self, files: Files, *, named: bool) -> dict[str, list[Any]]:
        sides = self.options.languages
        return {
            split: [PairShard(file, sides=sides, target_file=target) for file, target in pair_up(members, sides)]
            for split, members in files.items()
        }

    def read(self, shard: PairShard, counts: Counts) -> Iterator[pa.Table]:
        if shard.target_file is None:
            fields = Fields(shard.sides, parent="translation", headerless_cells=3)
            tables = read_records(Request(shard.file, fields, self.options, counts))
        else:
            aligned = read_parallel(shard.file, shard.target_file, shard.sides, self.options.encoding)
            tables = (without_empty_sides(table, shard.sides, counts) for table in aligned)
        names = sorted(shard.sides)
        for table in tables:
            yield pa.table(
                {"translation": pa.StructArray.from_arrays([one_chunk(table[name]) for name in names], names)}
            )
