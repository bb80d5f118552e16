"""A list of words, with or without counts, as a tokenizer.

A word's id is its place from 0, and missing special tokens come after.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer, models, pre_tokenizers

from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.readers.blocks import read_blocks
from hf_textcorpora.tokenization.wrapping import SPELLINGS, roles_among, wrap

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

ADDED_TO_WORD_LISTS = ("unk", "pad", "bos", "eos")
COUNT_HEADERS = ("count", "frequency", "freq")


def _words(file: InputFile, encoding: str) -> Iterator[tuple[int, str]]:
    lines = [line for block in read_blocks(file, encoding) for line in block.lines().to_pylist()]
    between = "\t" if any("\t" in line for line in lines) else " "
    if all(len(line.split()) <= 1 for line in lines):
        while lines and not lines[-1].strip():
            lines.pop()
        for number, line in enumerate(lines, 1):
            if not line.strip():
                raise ValueError(
                    f"{file}, line {number} is blank, but line numbers are used as ids. "
                    f"Add a word there, or delete the line."
                )
            yield number, line.strip()
        return
    filled = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())
    for place, (number, line) in enumerate(filled):
        word, separator, count = line.rpartition(between)
        if place == 0 and count.strip().lower() in COUNT_HEADERS:
            continue
        if not separator or between in word or not count.strip().replace(".", "").replace(",", "").isdigit():
            raise ValueError(f"{file}, line {number}: expected word<TAB>count but found {line[:60]!r}.")
        yield number, word.strip(" ") or word


def from_word_counts(path: Path, limit: int | None, encoding: str) -> "PreTrainedTokenizerFast":
    file = InputFile(str(path), str(path))
    vocabulary: dict[str, int] = {}
    for number, word in islice(_words(file, encoding), limit):
        if word in vocabulary:
            raise ValueError(f"{file}, line {number}: {word!r} appears twice, so it would have two ids.")
        vocabulary[word] = len(vocabulary)
    if not vocabulary:
        raise ValueError(f"{path} holds no words.")
    roles = {role: SPELLINGS[role][0] for role in ADDED_TO_WORD_LISTS} | roles_among(list(vocabulary))
    for token in roles.values():
        vocabulary.setdefault(token, len(vocabulary))
    backend = Tokenizer(models.WordLevel(vocabulary, roles["unk"]))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return wrap(backend, roles)
