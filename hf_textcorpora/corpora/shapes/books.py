"""A row is a span of a book. Unless splits are named, the books are striped into train and validation.

The first pass measures each book. The second streams it and keeps the spans that belong to a split.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from datasets import Features, Value

from hf_textcorpora.core.arguments import as_names, check_count, check_share
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.books import Book, numbered, open_books
from hf_textcorpora.corpora.shapes.shape import Files, Shard, SingleTexts
from hf_textcorpora.corpora.shapes.stripes import Stripes, spans_of

STRIPES = 100
# A hundred stripes of a sample would be a few words each.
SAMPLE_STRIPES = 4


@dataclass(frozen=True)
class BookOptions(Options):
    books: Sequence[str] | str | None = None
    train_ratio: float = 0.9
    train_samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_share("train_ratio", self.train_ratio)
        check_count("train_samples", self.train_samples, optional=True)


@dataclass(frozen=True, kw_only=True)
class BookShard(Shard):
    book: Book
    # Where the file's text starts in the joined text.
    start: int = 0
    stripes: Stripes | None = None


class Books(SingleTexts):
    name = "books"
    reads = "text files, each a book, or tables with text and an optional book"
    file_role = "book"
    options_class = BookOptions
    continuous = True
    title_column = "book"

    def features(self, own: Files | None) -> Features:
        return Features({"text": Value("string"), "book": Value("string")})

    def chosen(self, titles: list[str]) -> list[str]:
        books = self.options.books
        wanted = set(titles if books is None else as_names(books))
        if not wanted or not wanted <= set(titles):
            raise ValueError(f"books={books!r} must name some of these: {', '.join(titles)}.")
        return [title for title in titles if title in wanted]

    def shards(
        self, files: Files, *, named: bool, title: Callable[[InputFile], str] = lambda file: file.stem
    ) -> dict[str, list[Any]]:
        chosen = set(self.chosen([title(file) for members in files.values() for file in members]))
        books = {}
        for split, members in files.items():
            seen: Counter[str] = Counter()
            titled = [(file, numbered(title(file), seen)) for file in members if title(file) in chosen]
            books[split] = open_books(titled, self.options)
        if named:
            return {split: [BookShard(book.file, book=book) for book in own] for split, own in books.items() if own}
        count = self.options.train_samples or (SAMPLE_STRIPES if self.options.sample else STRIPES)
        stripes = Stripes(sum(book.length for book in books["train"]), count, self.options.train_ratio)
        if stripes.total < 2:
            raise CorpusError(f"{books['train'][0].file} has too little text to split into train and validation.")
        shards: dict[str, list[BookShard]] = {"train": [], "validation": []}
        start = 0
        for book in books["train"]:
            for split, spans in shards.items():
                spans.append(BookShard(book.file, split, book=book, start=start, stripes=stripes))
            start += book.length
        return shards

    def read(self, shard: BookShard, counts: Counts) -> Iterator[pa.Table]:
        start, stop = shard.start, shard.start + shard.book.length
        wanted = [(start, stop)] if shard.stripes is None else shard.stripes.ranges(str(shard.part), start, stop)
        for title, text in spans_of(shard.book.pieces(self.options, counts), wanted, start):
            yield pa.table({"text": [text], "book": [title]})
