"""A row is a sentence and its translation, in any two languages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pyarrow as pa
from datasets import Features, Translation

from hf_textcorpora.core.counts import Counts, logger
from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.parallel_files import pair_up, read_parallel
from hf_textcorpora.corpora.readers.records import read_records, without_empty_sides
from hf_textcorpora.corpora.readers.request import Fields, Request
from hf_textcorpora.corpora.shapes.shape import Files, Shard, TextPairs
from hf_textcorpora.corpora.splits import split_of_word


@dataclass(frozen=True)
class PairOptions(Options):
    languages: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (codes := self.languages):
            raise ValueError("Pass the two languages, source first, as in languages=('de', 'en').")
        if isinstance(codes, str) or len(codes) != 2 or str(codes[0]).lower() == str(codes[1]).lower():
            raise ValueError(f"languages must be two different codes, source first, like ('en', 'de'); got {codes!r}.")
        object.__setattr__(self, "languages", tuple(codes))


@dataclass(frozen=True, kw_only=True)
class PairShard(Shard):
    # The two sides in the order that the file has them.
    sides: tuple[str, ...]
    target_file: InputFile | None = None


class Translations(TextPairs):
    name = "translations"
    reads = "tables with a column a language, TSV of two columns, TMX, or parallel files such as train.de and train.en"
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
                "Translating %s to %s, in the order of the columns. To change the direction, pass languages=.",
                *map(repr, found),
            )
        if languages is None or not set(languages) <= set(found):
            raise ValueError(f"The column 'translation' has {found}. Pass two of them as languages=, source first.")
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
        sides, shards = self.options.languages, {}
        for split, members in files.items():
            pairs, others = pair_up(members, sides, required=split == "train" or len(files) == 1)
            if others:
                names = printable(", ".join(file.basename for file in others[:8]))
                logger.warning(
                    "%s: %d files were skipped because they do not form a pair of %s and %s: %s",
                    split,
                    len(others),
                    *sides,
                    names,
                )
            if pairs:
                shards[split] = [PairShard(file, sides=sides, target_file=target) for file, target in pairs]
        return shards

    def read(self, shard: PairShard, counts: Counts) -> Iterator[pa.Table]:
        if shard.target_file is None:
            places = partial(_places_without_header, shard.sides)
            fields = Fields(shard.sides, parent="translation", headerless=places, is_remark=_is_attribution)
            tables = read_records(Request(shard.file, fields, self.options, counts))
        else:
            aligned = read_parallel(shard.file, shard.target_file, shard.sides, self.options.encoding)
            tables = (without_empty_sides(table, shard.sides, counts) for table in aligned)
        names = sorted(shard.sides)
        for table in tables:
            yield pa.table(
                {"translation": pa.StructArray.from_arrays([one_chunk(table[name]) for name in names], names)}
            )


def _is_attribution(cell: str) -> bool:
    """Anki's decks from Tatoeba have one as a third cell, in some or all lines."""
    return cell.startswith(("CC-BY", "CC BY", "CC0"))


def _places_without_header(sides: Sequence[str], file: InputFile, rows: list[list[str]]) -> dict[str, int]:
    """English is first in Anki's decks. Otherwise the file's name gives the order, or else `languages` does."""
    english = [side for side in sides if re.fullmatch("en|eng|english|eng?[_-].*", side.lower())]
    if len(english) == 1:
        other, stem = next(side for side in sides if side not in english), file.stem.lower()
        # The decks are called `deu.txt`, in `deu-eng.zip`.
        is_deck = re.fullmatch("[a-z]{3}", stem) and not split_of_word(stem)
        is_deck = is_deck and (stem.startswith(other.lower()[:2]) or f"{stem}-eng" in str(file).lower())
        if is_deck or any(_is_attribution(cell) for cells in rows for cell in cells[2:3]):
            return {english[0]: 0, other: 1}
    source, target = (re.escape(side.lower()) for side in sides)
    backwards = re.search(rf"(?<![a-z]){target}([-_.2 ]|[-_]to[-_]){source}(?![a-z])", file.basename.lower())
    return {side: place for place, side in enumerate(sides[::-1] if backwards else sides)}
