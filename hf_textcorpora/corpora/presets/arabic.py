"""Arabic lines from Tashkeela, or the user's own, cleaned down to 36 letters and the space."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features, Value

from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.presets.arabic_cleaning import clean
from hf_textcorpora.corpora.presets.preset import SPLITS, Preset, sample_file
from hf_textcorpora.corpora.readers.records import read_lines
from hf_textcorpora.corpora.shapes.lines import Lines
from hf_textcorpora.corpora.shapes.shape import Files, Shard
from hf_textcorpora.corpora.sources import GITHUB, Source

BASE = f"{GITHUB}/interscript/rababa-tashkeela/fd69a41a64e384e3117c87f6066f326f39fdd8b5"
# A line a shard: name, size and SHA-256.
PINNED = Path(__file__).with_name("tashkeela_shards.tsv")
FOLDERS = dict(zip(SPLITS, ("tashkeela_train", "tashkeela_val", "tashkeela_test"), strict=True))
TRAIN_SHARDS = 279


@dataclass(frozen=True)
class ArabicOptions(Options):
    shards: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("shards", self.shards)
        if self.shards > TRAIN_SHARDS:
            raise ValueError(f"shards must be at most {TRAIN_SHARDS}, which is all of Tashkeela, not {self.shards}.")


class Arabic(Preset):
    name = "arabic"
    description = "Arabic sentences from Tashkeela, cleaned for character models."
    homepage = "https://github.com/interscript/rababa-tashkeela"
    citation = """@article{zerrouki2017tashkeela,
  title = {Tashkeela: Novel corpus of {A}rabic vocalized texts, data for auto-diacritization systems},
  author = {Zerrouki, Taha and Balla, Amar},
  journal = {Data in Brief},
  year = {2017}
}"""
    licence = "GPL-2.0"
    hub_licence = "gpl-2.0"
    languages = ("ar",)
    tokenizer = "arabic"
    task = "masked_lm"
    shape_class = Lines
    options_class = ArabicOptions

    def features(self, own: Files | None) -> Features:
        return Features({"text": Value("string"), "original": Value("string")})

    def sources(self) -> dict[str, list[Source]]:
        pins = [line.split("\t") for line in PINNED.read_text().splitlines()]
        return {
            split: [
                Source(f"arabic/{name}", f"{BASE}/{folder}/{name}", int(size), sha256)
                for name, size, sha256 in pins
                if name.startswith(folder)
            ][: self.options.shards]
            for split, folder in FOLDERS.items()
        }

    def sample_files(self) -> Files:
        return {split: [sample_file(f"arabic.{split}.txt")] for split in SPLITS}

    def read(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        def cleaned(lines: pa.Array) -> pa.Table:
            text, breaking = clean(lines)
            counts.add("letters outside the Arabic alphabet replaced by a space inside a word", breaking)
            table = pa.table({"text": text, "original": pc.ascii_rtrim(lines, "\r\n")})
            empty = is_blank(table["text"])
            counts.add("lines with no Arabic letter skipped", (empty & ~is_blank(lines)).sum())
            return table.filter(~empty) if empty.any() else table

        return ordered_map(cleaned, read_lines(shard.file, self.options, counts))
