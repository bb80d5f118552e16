"""`Shape`: what a row is, and how files become such rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from datasets import Features, Value

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.hashing import stable_hashes
from hf_textcorpora.core.tables import placed_in_split, text_at
from hf_textcorpora.corpora.errors import WiderColumns
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.splits import FileRole

Files = dict[str, list[InputFile]]
# Columns that depend on the files are told from the start of this many files a split.
FILES_PEEKED = 4


@dataclass(frozen=True)
class Shard:
    """What one process or one stream shard reads: a file, or the part of it that belongs to a split."""

    file: InputFile
    # Set where we split the file ourselves.
    part: str | None = None


class Shape:
    """The base of every shape: its columns, its text, its reader, and what keeps its rows together in a hold-out."""

    name: ClassVar[str]
    # The files that it reads, in words, and what one of them is.
    reads: ClassVar[str] = ""
    file_role: ClassVar[FileRole] = "rows"
    options_class: ClassVar[type[Options]] = Options
    # Whether the rows are concatenated into blocks, and not kept apart.
    continuous: ClassVar[bool] = False
    # Whether a tokenizer with no end token is refused, since nothing would stand between two rows.
    needs_end_token: ClassVar[bool] = False
    # Set where a row is a span of a longer text: the column that tells one such text from the next.
    title_column: ClassVar[str | None] = None
    # Without a preset: the tokens of a row, the most for a pretrained tokenizer, and how to train a tokenizer.
    max_length: ClassVar[int] = 256
    pretrained_max_length: ClassVar[int] = 256
    tokenizer_settings: ClassVar[Mapping[str, Any]] = {"kind": "bpe"}
    # The defaults of options where nothing but the text will be read.
    text_only_options: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, options: Any = None) -> None:
        self.options: Any = self.options_class() if options is None else options

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        """This shape, if a dataset has its columns. Only shapes that columns alone can tell answer."""
        return None

    def description(self) -> dict[str, Any]:
        """What `described` needs to know the rows again, as JSON. How files were read is left out."""
        options = {
            name: getattr(self.options, name)
            for name in ("languages", "columns", "on_error")
            if hasattr(self.options, name)
        }
        return {"name": self.name, "continuous": self.continuous, "options": options}

    @staticmethod
    def described(description: Mapping[str, Any]) -> "Shape":
        kinds = Shape.__subclasses__()
        for kind in kinds:
            if (getattr(kind, "name", None), kind.continuous) == (description["name"], description["continuous"]):
                shape = kind(kind.options_class(**description["options"]))
                vars(shape).update(description.get("attributes", {}))
                return shape
            kinds += kind.__subclasses__()
        raise ValueError(f"These rows have the shape {description['name']!r}. Import the module that defines it.")

    @property
    def text_columns(self) -> tuple[str, ...]:
        return ("text",)

    @property
    def columns(self) -> tuple[str, ...]:
        """All that a task reads."""
        return (*self.text_columns, *filter(None, [self.title_column]))

    @property
    def languages(self) -> tuple[str, ...]:
        """Those that the user declared, which are also the suffixes of parallel files."""
        return ()

    def features(self, own: Files | None) -> Features:
        return Features({"text": Value("string")})

    def widen(self, needed: WiderColumns) -> None:
        """Called before a load starts again, for `features` to give what later records needed."""
        raise needed

    def shards(self, files: Files, *, named: bool) -> dict[str, list[Any]]:
        """`named` is false where nothing says which split the files are."""
        return {split: [Shard(file) for file in members] for split, members in files.items()}

    def read(self, shard: Any, counts: Counts) -> Iterator[pa.Table]:
        raise NotImplementedError

    def as_messages(self, table: pa.Table, counts: Counts, first_row: int | None = None) -> pa.Table:
        """The rows as conversations, for the shapes that can be those."""
        raise NotImplementedError

    def with_draws(self, tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """A stable number in [0, 1) for each row. Rows that a hold-out must keep together get the same."""
        for first_row, table in placed_in_split(tables):
            yield table, (stable_hashes(text_at(table, self.text_columns[0], first_row)) >> np.uint64(11)) / 2**53


class SingleTexts(Shape):
    """Shapes whose rows have one text."""


class TextPairs(Shape):
    """Shapes whose rows have two texts, of which a model is given the first and learns the second."""
