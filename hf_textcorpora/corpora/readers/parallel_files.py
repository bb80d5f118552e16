"""Two files whose lines correspond, such as `train.en` and `train.fr`."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.readers.blocks import read_blocks


def pair_up(files: Sequence[InputFile], languages: Sequence[str]) -> list[tuple[InputFile, InputFile | None]]:
    """Parallel files as (source, target), and any other file with None."""
    codes = [language.lower() for language in languages]
    # The last language code that stands as a word in the path, so that `corpus.en-fr.en` is English.
    marked = re.compile(rf"(.*(?<![^\W_]))({'|'.join(map(re.escape, codes))})((?![^\W_]).*)", re.DOTALL)
    groups: dict[object, dict[str, InputFile]] = {}
    for number, file in enumerate(files):
        match = marked.fullmatch(f"{file.name}/{file.member or ''}".lower()) if file.format == "text" else None
        if match and match[2] not in groups.get((match[1], match[3]), ()):
            groups.setdefault((match[1], match[3]), {})[match[2]] = file
        else:
            groups[number] = {"": file}
    pairs: list[tuple[InputFile, InputFile | None]] = []
    for group in groups.values():
        file = next(iter(group.values()))
        if len(group) == 1 and file.suffix[1:] in codes:
            other = codes[1 - codes.index(file.suffix[1:])]
            raise CorpusError(f"{file} has no partner: expected {file.stem}.{other} beside it, in the same split.")
        pairs.append((group[codes[0]], group[codes[1]]) if len(group) == 2 else (file, None))
    return pairs


def read_parallel(source: InputFile, target: InputFile, languages: Sequence[str], encoding: str) -> Iterator[pa.Table]:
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
        last_filled = int(block.line_numbers()[~is_blank(block.raw_lines())].max(initial=last_filled))
    return total, last_filled
