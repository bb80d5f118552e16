"""Seven English and Chinese books."""

from typing import Any

from hf_textcorpora.corpora.presets.preset import SAMPLES, Preset, sample_file
from hf_textcorpora.corpora.shapes.books import Books
from hf_textcorpora.corpora.shapes.shape import Files
from hf_textcorpora.corpora.sources import GITHUB, Source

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


class Novels(Preset):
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
    shape_class = Books
    shape: Books

    def sources(self) -> dict[str, list[Source]]:
        return {"train": [BOOKS[title] for title in self.shape.chosen(list(BOOKS))]}

    def sample_files(self) -> Files:
        return {"train": [sample_file(f"novels/{path.name}") for path in sorted((SAMPLES / "novels").iterdir())]}

    def built_in_shards(self, files: Files) -> dict[str, list[Any]]:
        return self.shape.shards(files, named=False, title=lambda file: TITLES.get(file.name, file.stem))
