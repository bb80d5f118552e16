"""What a family of text says about itself. The builder, `prepare` and the cards read it from here."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from datasets import Features, Value

from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.sources import Source
from hf_textcorpora.hashing import stable_hashes
from hf_textcorpora.tally import Tally

SAMPLES = Path(__file__).parent / "samples"
SPLITS = ("train", "validation", "test")
Files = dict[str, list[InputFile]]


@dataclass(frozen=True)
class Shard:
    """What one process or one stream shard reads: a file, or the part of it that belongs to a split."""

    file: InputFile
    # Set where we split the file ourselves.
    part: str | None = None


class Family:
    name: ClassVar[str]
    description: ClassVar[str]
    homepage: ClassVar[str]
    citation: ClassVar[str]
    licence: ClassVar[str]
    languages: ClassVar[tuple[str, ...]] = ("en",)
    # The Hub's id for the licence.
    hub_licence: ClassVar[str] = "other"
    open_licence: ClassVar[bool] = True
    # The shipped tokenizer, the objective and the row length that `prepare` uses unless told otherwise.
    tokenizer: ClassVar[str]
    task: ClassVar[str] = "causal_lm"
    max_length: ClassVar[int] = 128
    # Whether the rows are one running text, which `prepare` concatenates.
    continuous: ClassVar[bool] = False
    # Whether a row is a whole line, which an end token closes, and not a span of a longer text.
    rows_end: ClassVar[bool] = True
    # What stands between words in a row.
    word_separator: ClassVar[str] = " "
    options_class: ClassVar[type[Options]] = Options

    def __init__(self, options: Any) -> None:
        self.options = options
        # What the first records showed, or a wider type that later ones needed.
        self.seen_label_type: str | None = None

    @classmethod
    def option_names(cls) -> list[str]:
        return [option.name for option in fields(cls.options_class)]

    @property
    def text_columns(self) -> tuple[str, ...]:
        return ("text",)

    @property
    def file_languages(self) -> tuple[str, ...]:
        """Suffixes of parallel files."""
        return ()

    def features(self, own: Files | None) -> Features:
        return Features({"text": Value("string")})

    def sources(self) -> dict[str, list[Source]]:
        """The pinned files by split. Those that `shards` divides stand under `train`."""
        raise NotImplementedError

    def sample_files(self) -> Files:
        raise NotImplementedError

    def shards(self, files: Files, *, built_in: bool, named: bool) -> dict[str, list[Any]]:
        """`named` is false where nothing says which split the files are."""
        return {split: [Shard(file) for file in members] for split, members in files.items()}

    def read(self, shard: Any, tally: Tally) -> Iterator[pa.Table]:
        raise NotImplementedError


def sample_file(name: str) -> InputFile:
    return InputFile(str(SAMPLES / name), name)


def in_split(keys: pa.Array, split: str) -> np.ndarray:
    """Which rows a 96/2/2 split by a stable hash of their keys gives to `split`."""
    buckets = stable_hashes(keys) % 100
    return {"train": buckets < 96, "validation": (buckets >= 96) & (buckets < 98), "test": buckets >= 98}[split]
