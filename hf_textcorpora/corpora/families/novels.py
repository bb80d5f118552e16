"""Seven English and Chinese books, or the user's own, striped into train and validation.

The first pass measures each book. The second streams it and keeps the spans that belong to a split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from datasets import Features, Value

from hf_textcorpora.arguments import check_count, check_share
from hf_textcorpora.corpora.books import Book, open_books
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.family import SAMPLES, Family, Files, Shard, sample_file
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.sources import GITHUB, Source
from hf_textcorpora.corpora.stripes import Stripes, spans_of
from hf_textcorpora.tally import Tally

BOOKS = {
    "war-and-peace": Source(
        "novels/2600-0.txt",
        f"{GITHUB}/GITenberg/War-and-Peace_2600/fa22ab90f00f627e83d14acabe32d91602d2365d/2600-0.txt",
        3359542,
        "6cbcc5ca5e590fb9ace161a5b93e4ecf280d7118104be0d63b686c004cfa70ae",
    ),
    "the-hunchback-of-notre-dame": Source(
        "novels/2610-0.txt",
        f"{GITHUB}/GITenberg/Notre-Dame-De-Paris_2610/dc5d8905ebf707c7115a0841563527b2e95fe41e/2610-0.txt",
        1117056,
        "ca88a0f6637222077777a058b21179c6b1d0ea314a23ea554bc00f0ddbcbb417",
    ),
    "tiny-shakespeare": Source(
        "novels/input.txt",
        f"{GITHUB}/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        1115394,
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
    "a-dream-of-red-mansions": Source(
        "novels/24264-0.txt",
        f"{GITHUB}/gutenbergbooks/24264/1eabcbb135f18e31dc1141927ab634811ef18701/24264-0.txt",
        2615304,
        "e7aa4601dc6c68ba9b182112b7aab5de96eeb9e17e2867b349e4d3d806a55519",
    ),
    "water-margin": Source(
        "novels/23863-0.txt",
        f"{GITHUB}/gutenbergbooks/23863/416077559982bdf3a9c5dd89d6358460a70b897e/23863-0.txt",
        1595388,
        "ef9d0dfb48054160e3b2d911b94f894a022592c568ab0384620a151fce097bd8",
    ),
    "three-kingdoms": Source(
        "novels/23950-0.txt",
        f"{GITHUB}/gutenbergbooks/23950/857ef0f69f6360beef86bd8fde7f8b66fccd7d06/23950-0.txt",
        1822605,
        "23742ec2440bb0fecfd6dcf78590158d81e2fa918063941329cdb9ee5b7d67db",
    ),
    "the-journey-to-the-west": Source(
        "novels/23962-0.txt",
        f"{GITHUB}/gutenbergbooks/23962/a36b0b10ed4eb7218574f08edfd3e01b07cbb07e/23962-0.txt",
        2217283,
        "f1ceb5fcb13feec8d51b5beb96a2a6247cdb4bc57bf9caad3581b4a5af6c241d",
    ),
}
TITLES = {source.path: title for title, source in BOOKS.items()}
STRIPES = 100
# A hundred stripes of the sample would be a few words each.
SAMPLE_STRIPES = 4


@dataclass(frozen=True)
class NovelOptions(Options):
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


class Novels(Family):
    name = "novels"
    description = "Seven English and Chinese books, for character language models."
    homepage = "https://www.gutenberg.org"
    citation = """@misc{karpathy2015charrnn,
  title = {char-rnn},
  author = {Karpathy, Andrej},
  year = {2015},
  url = {https://github.com/karpathy/char-rnn}
}"""
    licence = "Public domain in the USA. tiny-shakespeare: MIT (repo); the plays are public domain."
    languages = ("en", "zh")
    tokenizer = "novels"
    max_length = 256
    continuous = True
    rows_end = False
    options_class = NovelOptions

    def features(self, own: Files | None) -> Features:
        return Features({"text": Value("string"), "book": Value("string")})

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [BOOKS[title] for title in self._chosen(list(BOOKS))]}

    def sample_files(self) -> Files:
        return {"train": [sample_file(f"novels/{path.name}") for path in sorted((SAMPLES / "novels").iterdir())]}

    def _chosen(self, titles: list[str]) -> list[str]:
        books = self.options.books
        wanted = set(titles if books is None else [books] if isinstance(books, str) else books)
        if not wanted or not wanted <= set(titles):
            raise ValueError(f"books={books!r} must name some of these: {', '.join(titles)}.")
        return [title for title in titles if title in wanted]

    def shards(self, files: Files, *, built_in: bool, named: bool) -> dict[str, list[Any]]:
        def title(file: InputFile) -> str:
            return TITLES.get(file.name, file.stem) if built_in else file.stem

        chosen = set(self._chosen([title(file) for members in files.values() for file in members]))
        books = {
            split: open_books([(file, title(file)) for file in members if title(file) in chosen], self.options)
            for split, members in files.items()
        }
        if named:
            return {split: [BookShard(book.file, book=book) for book in own] for split, own in books.items() if own}
        count = self.options.train_samples or (SAMPLE_STRIPES if self.options.sample else STRIPES)
        stripes = Stripes(sum(book.length for book in books["train"]), count, self.options.train_ratio)
        if stripes.total < 2:
            raise CorpusError(f"{books['train'][0].file} has too little text to split into train and validation.")
        shards: dict[str, list[BookShard]] = {"train": [], "validation": []}
        start = 0
        for book in books["train"]:
            for split, members in shards.items():
                members.append(BookShard(book.file, split, book=book, start=start, stripes=stripes))
            start += book.length
        return shards

    def read(self, shard: BookShard, tally: Tally) -> Iterator[pa.Table]:
        start, stop = shard.start, shard.start + shard.book.length
        wanted = [(start, stop)] if shard.stripes is None else shard.stripes.ranges(str(shard.part), start, stop)
        for title, text in spans_of(shard.book.pieces(self.options, tally), wanted, start):
            yield pa.table({"text": [text], "book": [title]})
