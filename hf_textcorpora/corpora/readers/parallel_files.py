"""Two files whose lines correspond, such as `train.en` and `train.fr`."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.readers.blocks import read_blocks
from hf_textcorpora.corpora.splits import has_data_suffix


def pair_up(
    files: Sequence[InputFile], languages: Sequence[str], *, required: bool
) -> tuple[list[tuple[InputFile, InputFile | None]], list[InputFile]]:
    """Parallel files as (source, target) and any other file with None, and then the files that are left out.

    Of the files that were found and not named, those of other languages are left out. So is one without its partner,
    unless the split is `required`, as train is.
    """
    codes = [language.lower() for language in languages]
    # The last language code that stands as a word in the path, so that `corpus.en-fr.en` is English.
    marked = re.compile(rf"(.*(?<![^\W_]))({'|'.join(map(re.escape, codes))})((?![^\W_]).*)", re.DOTALL)
    groups: dict[tuple[str, str] | int, dict[str, InputFile]] = {}
    foreign = [not file.named and _is_in_other_language(file, codes) for file in files]
    # A train split of nothing else was named for something other than its languages.
    foreign = [False] * len(files) if required and all(foreign) else foreign
    others = list(compress(files, foreign))
    for number, file in enumerate(files):
        if foreign[number]:
            continue
        match = marked.fullmatch(_path(file)) if file.format == "text" else None
        if match and match[2] not in groups.get((match[1], match[3]), ()):
            groups.setdefault((match[1], match[3]), {})[match[2]] = file
        else:
            groups[number] = {"": file}
    ours = {key for key, group in groups.items() if len(group) == 2}
    pairs: list[tuple[InputFile, InputFile | None]] = []
    for group in groups.values():
        file = next(iter(group.values()))
        if len(group) == 2:
            pairs.append((group[codes[0]], group[codes[1]]))
        elif file.suffix[1:] in codes:
            if file.named or required:
                other = codes[1 - codes.index(file.suffix[1:])]
                raise CorpusError(f"{file} has no partner: expected {file.stem}.{other} beside it, in the same split.")
            others.append(file)
        elif not file.named and _stands_beside(file, ours):
            others.append(file)
        else:
            pairs.append((file, None))
    return pairs, others


def _path(file: InputFile) -> str:
    return f"{file.name}/{file.member or ''}".lower()


def _is_in_other_language(file: InputFile, codes: Sequence[str]) -> bool:
    """As `train.cs` and `news.cs-en.tsv` are for German and English."""
    if (
        re.fullmatch(r"\.[a-z]{2,3}([_-][a-z]{2,4})?", file.suffix)
        and not has_data_suffix(file, codes)
        and file.format == "text"
    ):
        return True
    named = re.search(r"(?<![^._])([a-z]{2})-([a-z]{2})(?![^._])", file.basename.lower())
    return named is not None and set(map(len, codes)) == {2} and len(set(named.groups()) - set(codes)) == 1


def _stands_beside(file: InputFile, pairs: Collection[Any]) -> bool:
    """As `dev_cs.txt` does beside `dev_de.txt` and `dev_en.txt`."""
    path = _path(file)
    return any(
        (path[: word.start()], path[word.end() :]) in pairs
        for word in re.finditer(r"(?<![^\W_])[a-z]{2,3}(?![^\W_])", path)
    )


def read_parallel(source: InputFile, target: InputFile, languages: Sequence[str], encoding: str) -> Iterator[pa.Table]:
    source, target = source.stamped(), target.stamped()
    # Counted first, so that a stream gives no misaligned pair before the error.
    (total, filled), (other_total, other_filled) = _count_lines(source, encoding), _count_lines(target, encoding)
    if total != other_total and filled != other_filled:
        raise CorpusError(
            f"{source} has {total:,} lines but {target} has {other_total:,}. "
            "Parallel files need one line for each sentence, in the same order."
        )
    targets = (block.lines() for block in read_blocks(target, encoding))
    right = pa.array([], pa.string())
    for block in read_blocks(source, encoding):
        left = block.lines()
        while len(left):
            if not len(right) and (right := next(targets, None)) is None:
                return
            count = min(len(left), len(right))
            yield pa.table([left[:count], right[:count]], list(languages))
            left, right = left[count:], right[count:]


def _count_lines(file: InputFile, encoding: str) -> tuple[int, int]:
    """With and without the blank lines at the end."""
    total = last_filled = 0
    for block in read_blocks(file, encoding):
        total += len(block)
        last_filled = int(block.line_numbers()[block.filled_lines()].max(initial=last_filled))
    return total, last_filled
