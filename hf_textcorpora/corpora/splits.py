"""Which split a file belongs to, told from its path below the folder, archive or glob that it was found in."""

import re
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from hf_textcorpora.corpora.files import FORMATS, InputFile

SPLIT_WORDS = {
    "train": re.compile(r"train(ing)?(set|data)?"),
    "validation": re.compile(r"(val|valid|validation|dev|eval)(set|data)?|news[a-z]*dev"),
    "test": re.compile(r"(test|testing|tst|devtest|heldout)(set|data)?|news[a-z]*test"),
}
# They say nothing of what a file is called.
FILLER_WORDS = {"of", "set", "data", "split", "part", "shard", "chunk"}
ARTICLES = {"the", "a", "an"}
DATA_SUFFIXES = {"", ".txt", ".text", ".md", ".tokens", ".raw", ".zip", ".tar", *FORMATS}
# What a file is: rows of a corpus, a book, or a document that may be source code.
FileRole = Literal["rows", "book", "document"]


class Found(NamedTuple):
    file: InputFile
    # The folders and archives that lead to it, from the top. A file that the user named has none, and is train.
    folders: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def split_of_word(word: str) -> str | None:
    return next((split for split, pattern in SPLIT_WORDS.items() if pattern.fullmatch(word)), None)


def has_data_suffix(file: InputFile, languages: Collection[str] = ()) -> bool:
    ending = file.suffix[1:]
    return file.suffix in DATA_SUFFIXES or ending.isdigit() or ending in languages or bool(split_of_word(ending))


def named_splits(found: Sequence[Found], role: FileRole, languages: Collection[str] = ()) -> list[str | None]:
    """For each file, the split that a name gives it, if any does."""
    names = _Names(found, role, languages)
    wrappers = _wrapping_folders([entry for entry in found if not entry.file.named], role)
    splits = []
    for file, folders in found:
        inner, outer = folders[wrappers:], folders[:wrappers]
        if file.named:
            split = None
        elif role == "document":
            split = names.of_folder(inner[0]) if inner else names.of_file(file)
        else:
            # The nearest folder decides before the file's name, but one around all the files comes last.
            of_inner, of_outer = (
                next(filter(None, map(names.of_folder, reversed(part))), None) for part in (inner, outer)
            )
            split = of_inner or names.of_file(file) or of_outer
        splits.append(split)
    return splits


def _wrapping_folders(found: Sequence[Found], role: FileRole) -> int:
    """How many folders at the top hold all the files, as `training_data/` may, and are not just a split's name."""
    if role == "document" and not all(file.member or file.format != "text" for file, _ in found):
        return 0
    count = 0
    for names in zip(*(folders for _, folders in found), strict=False):
        if len(set(names)) > 1 or split_of_word(names[0].lower()):
            break
        count += 1
    return count


class _Names:
    def __init__(self, found: Sequence[Found], role: FileRole, languages: Collection[str]) -> None:
        self.of_folder = cache(self._of_folder)
        self.role, self.ignored = (
            role,
            FILLER_WORDS | {word for code in languages for word in re.findall("[a-z]+", code)},
        )
        # The other words of each name that says train, such as ("poems",) for `poems_train.txt`.
        names = () if role == "rows" else {name for file, folders in found for name in (file.basename, *folders)}
        parts = (words for name in names if "train" in name.lower() for words in self._parts(name))
        self.beside_train = {
            others for words in parts for split, others in self._splits_at_ends(words) if split == "train"
        }

    def _of_folder(self, name: str) -> str | None:
        splits = {split for words in self._parts(name) for split, _ in self._splits_at_ends(words)}
        # As for `train_test_split`.
        return None if len(splits) > 1 else self._of_name(name, may_be_title=self.role != "rows")

    def of_file(self, file: InputFile) -> str | None:
        if self.role == "document" and not has_data_suffix(file):
            return None
        return self._of_name(file.basename, may_be_title=self.role != "rows" and file.format == "text")

    def _of_name(self, name: str, *, may_be_title: bool) -> str | None:
        """`ptb.valid.txt` and `test_001.txt` name a split. `my_test.txt` does unless it may be a title."""
        for words in self._parts(name):
            for split, others in self._splits_at_ends(words):
                if not may_be_title or (
                    (not others or others in self.beside_train) and not _reads_as_title(name, others)
                ):
                    return split
        return None

    def _parts(self, name: str) -> list[list[str]]:
        return [
            [word for word in re.findall(r"[^\W\d_]+", part) if word not in self.ignored]
            for part in name.lower().split(".")
        ]

    def _splits_at_ends(self, words: list[str]) -> list[tuple[str, tuple[str, ...]]]:
        """The splits that the first and the last word name, each with the other words."""
        ends = [(words[0], words[1:]), (words[-1], words[:-1])] if words else []
        return [(split, tuple(others)) for word, others in ends if (split := split_of_word(word))]


def _reads_as_title(name: str, others: tuple[str, ...]) -> bool:
    """As `The Train.txt` and `Mr. Test.txt` do, and `test set 2.txt` does not."""
    return (" " in name and (bool(others) or ". " in name)) or not ARTICLES.isdisjoint(others)
