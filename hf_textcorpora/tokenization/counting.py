"""The distinct characters and words of a corpus, in order of first appearance, with their counts."""

import codecs
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, normalizers

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import code_points, is_ascii, utf8_bytes
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.tokenization.engines.byte_level import byte_spellings, rows_with_recent_characters
from hf_textcorpora.tokenization.engines.engine import TokenizerParts
from hf_textcorpora.tokenization.engines.word_splitter import WordSplitter


def count_characters(batches: Iterable[pa.Array], backend: Tokenizer) -> Counter[str]:
    counts: Counter[str] = Counter()
    for texts in batches:
        if backend.normalizer:
            texts = pa.array(map(backend.normalizer.normalize_str, texts.to_pylist()), pa.string())
        codes = code_points(texts).values
        totals = np.bincount(codes)
        counts.update({chr(code): int(totals[code]) for code in pc.unique(pa.array(codes)).to_pylist()})
    return counts


def count_split_words(batches: Iterable[pa.Array], backend: Tokenizer) -> Counter[str]:
    splitter = WordSplitter(TokenizerParts.of(backend))
    counts: Counter[str] = Counter()
    for found in ordered_map(lambda texts: pc.value_counts(_words(texts, splitter)), batches):
        counts.update(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))
    return counts


def _words(texts: pa.Array, splitter: WordSplitter) -> pa.Array:
    words = splitter.split(texts)
    found = words.strings()
    if not len(words.unsure):
        return found
    redone = pa.array(map(splitter.slowly, texts.take(words.unsure).to_pylist()), pa.list_(pa.string()))
    pool = pa.concat_arrays([found, redone.flatten()])
    # Each row as the places of its words in the pool.
    rows = Ragged(np.arange(len(found)), words.row_offsets)
    better = Ragged.from_lengths(np.arange(len(found), len(pool)), pc.list_value_length(redone).to_numpy())
    return pool.take(rows.replace_rows(words.unsure, better).values)


def composed_texts(texts: pa.Array) -> pa.Array:
    """In NFC as `tokenizers` has it, whose Unicode is older than Arrow's."""
    if is_ascii(utf8_bytes(texts).values):
        return texts
    composed, recent = pc.utf8_normalize(texts, "NFC"), np.zeros(len(texts), bool)
    recent[rows_with_recent_characters(utf8_bytes(texts))] = True
    if not recent.any():
        return composed
    theirs = map(normalizers.NFC().normalize_str, texts.filter(recent).to_pylist())
    return pc.replace_with_mask(composed, pa.array(recent), pa.array(theirs, pa.string()))


def count_byte_level_words(batches: Iterable[pa.Array]) -> Counter[str]:
    """After NFC, split as GPT-2 does, and spelled with a character for each byte."""
    import gigatoken

    counts: Counter[bytes] = Counter()
    for texts in ordered_map(composed_texts, batches):
        counts.update(chain.from_iterable(map(gigatoken.pretokenizer, texts.view(pa.binary()).to_pylist())))
    return Counter({spelled_by_byte(word): count for word, count in counts.items()})


def spelled_by_byte(word: bytes) -> str:
    return codecs.charmap_decode(word, "strict", byte_spellings())[0]
