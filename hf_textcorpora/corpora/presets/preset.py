"""`Preset`: a built-in corpus. The builder, `prepare` and the cards read what they need of it from here."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from datasets import Features

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.hashing import stable_hashes
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.shapes.shape import Files, Shape
from hf_textcorpora.corpora.sources import Source

SAMPLES = Path(__file__).parent.parent / "samples"
SPLITS = ("train", "validation", "test")


class Preset:
    """A config of `load_dataset("hf_textcorpora", name)`: a shape with pinned sources, a card and defaults.

    A subclass needs `name`, `shape_class` and, for text of its own, `sources` or `sample_files`. Pass it to
    `register_preset`. Like ours, it also reads the user's own files of its shape.
    """

    name: ClassVar[str]
    shape_class: ClassVar[type[Shape]]
    # Set to add options to those of the shape.
    options_class: ClassVar[type[Options] | None] = None
    # Part of the cache key. A preset outside this package raises it when its way of reading changes.
    version: ClassVar[int] = 1
    description: ClassVar[str] = ""
    homepage: ClassVar[str] = ""
    citation: ClassVar[str] = ""
    licence: ClassVar[str] = ""
    languages: ClassVar[tuple[str, ...]] = ("en",)
    # The Hub's id for the licence.
    hub_licence: ClassVar[str] = "other"
    open_licence: ClassVar[bool] = True
    # What `prepare` uses unless told otherwise. None trains a tokenizer, and leaves the others to the shape.
    tokenizer: ClassVar[str | None] = None
    task: ClassVar[str | None] = None
    max_length: ClassVar[int | None] = None
    # What stands between words in a row.
    word_separator: ClassVar[str] = " "

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        options, known = options or {}, self.option_names()
        if unknown := [name for name in options if name not in known]:
            raise ValueError(f"{self.name} has no option {unknown[0]!r}. Its options are: {', '.join(known)}.")
        given = {name: value for name, value in options.items() if value is not None}
        self.options: Any = (self.options_class or self.shape_class.options_class)(
            **self.default_options(given) | given
        )
        self.shape = self.shape_class(self.options)

    @classmethod
    def default_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Where they differ from the shape's."""
        return {}

    @classmethod
    def option_names(cls) -> list[str]:
        return [option.name for option in fields(cls.options_class or cls.shape_class.options_class)]

    @property
    def usual_tokenizer(self) -> str | None:
        """`tokenizer`, unless the options say that the text is of another kind than it was trained on."""
        return self.tokenizer

    def sources(self) -> dict[str, list[Source]]:
        """The pinned files by split. Those that `built_in_shards` divides stand under `train`."""
        return {}

    def sample_files(self) -> Files:
        return {}

    def features(self, own: Files | None) -> Features:
        return self.shape.features(own)

    def built_in_shards(self, files: Files) -> dict[str, list[Any]]:
        """Of the sources or the sample."""
        return self.own_shards(files, named=True)

    def own_shards(self, files: Files, *, named: bool) -> dict[str, list[Any]]:
        return self.shape.shards(files, named=named)

    def read(self, shard: Any, counts: Counts) -> Iterator[pa.Table]:
        return self.shape.read(shard, counts)


def sample_file(name: str) -> InputFile:
    return InputFile(str(SAMPLES / name), name)


def in_split(keys: pa.Array, split: str) -> np.ndarray:
    """Which rows a 96/2/2 split by a stable hash of their keys gives to `split`."""
    buckets = stable_hashes(keys) % 100
    return {"train": buckets < 96, "validation": (buckets >= 96) & (buckets < 98), "test": buckets >= 98}[split]
