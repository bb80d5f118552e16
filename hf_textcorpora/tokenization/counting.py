"""The distinct characters and words of a corpus, in order of first appearance, with their counts."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from hf_textcorpora.strings import code_points


def count_characters(batches: Iterable[pa.Array], backend: Tokenizer) -> Counter[str]:
    counts: Counter[str] = Counter()
    for texts in batches:
        if backend.normalizer:
            texts = pa.array(map(backend.normalizer.normalize_str, texts.to_pylist()), pa.string())
        codes = code_points(texts).values
        totals = np.bincount(codes)
        counts.update({chr(code): int(totals[code]) for code in pc.unique(pa.array(codes)).to_pylist()})
    return counts


def count_words(batches: Iterable[pa.Array], backend: Tokenizer) -> Counter[str]:
    """Arrow counts what stands between ASCII spaces, and the tokenizer splits each distinct piece once."""
    pieces: Counter[str] = Counter()
    for texts in batches:
        found = pc.value_counts(pc.ascii_split_whitespace(texts).flatten())
        pieces.update(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))
    normalize, split = backend.normalizer.normalize_str, backend.pre_tokenizer.pre_tokenize_str
    words: Counter[str] = Counter()
    for piece, count in pieces.items():
        for word, _ in split(normalize(piece)):
            words[word] += count
    return words
