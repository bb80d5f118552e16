"""Hashes of words and of n-grams, whatever the case and the punctuation, with no Python object for a word.

A word is a run of letters, marks and digits, or one character of a script that has no spaces.
"""

import unicodedata
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.hashing import GOLDEN
from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.core.randomness import scramble
from hf_textcorpora.core.strings import CharacterTable, decode, is_ascii, utf8_bytes

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
SPACELESS = [(0x0E00, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF)]
SPACELESS += [(0xFF66, 0xFF9F), (0x20000, 0x3FFFF)]
# A character's kind is one of these, or else the code point of its folded case.
SEPARATOR, ALONE, CHANGES_SIZE = 0, 1, 2
ASCII_FOLDED = bytes(byte if byte > 127 else ord(chr(byte).lower()) * chr(byte).isalnum() for byte in range(256))
LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def _kind(character: str) -> int:
    if unicodedata.category(character)[0] not in "LMN":
        return SEPARATOR
    if any(low <= ord(character) <= high for low, high in SPACELESS):
        return ALONE
    folded = character.casefold()
    return ord(folded) if len(folded) == 1 and len(folded.encode()) == len(character.encode()) else CHANGES_SIZE


KINDS = CharacterTable(_kind)


def word_hashes(texts: pa.Array) -> Ragged:
    # A space after each row keeps words within it, and eight at the end let any word be read as one number.
    text = utf8_bytes(pc.binary_join_element_wise(texts, "", " "))
    buffer = bytearray(text.values.data).translate(ASCII_FOLDED) + bytes(8)
    folded, alone = np.frombuffer(buffer, np.uint8), np.empty(0, np.int64)
    if not is_ascii(text.values):
        wide = (text.values > 127).nonzero()[0]
        data = text.values.take(wide)
        codes, leads = decode(data), (data >= 0xC0).nonzero()[0]
        kinds, sizes = KINDS[codes], np.diff(leads, append=len(data))
        if (kinds == CHANGES_SIZE).any():
            return word_hashes(pa.array([row.casefold() for row in texts.to_pylist()], pa.string()))
        if (cased := (kinds > CHANGES_SIZE) & (kinds != codes)).any():
            lower = np.where(cased, kinds, codes).astype("<u4").tobytes().decode("utf-32-le").encode()
            folded[wide] = np.frombuffer(lower, np.uint8)
        folded[wide[(kinds == SEPARATOR).repeat(sizes)]] = 0
        chosen = (kinds == ALONE).nonzero()[0]
        alone = np.concatenate([firsts := wide[leads[chosen]], firsts + sizes[chosen]])
    starts, stops = _edges(folded != 0, alone)
    return Ragged(_hashed(buffer, starts, stops - starts), starts.searchsorted(text.offsets))


def _edges(in_word: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    before = np.concatenate([[False], in_word[:-1]])
    changes = in_word != before
    if not len(cuts):
        edges = changes.nonzero()[0]
        return edges[::2].copy(), edges[1::2]
    changes[cuts] = True
    return (changes & in_word).nonzero()[0], (changes & before).nonzero()[0]


def _hashed(buffer: bytearray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    eights: np.ndarray = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))
    hashes = eights[starts] & LOW_BYTES.take(sizes, mode="clip")
    if len(long := (sizes > 8).nonzero()[0]):
        counts = (sizes[long] - 1) // 8
        offsets = offsets_of(counts)
        within = 8 * span_indices(np.ones(len(long), np.int64), counts, offsets)
        rest = eights[starts[long].repeat(counts) + within]
        rest &= LOW_BYTES.take(sizes[long].repeat(counts) - within, mode="clip")
        hashes[long] += np.add.reduceat(scramble(rest + within.astype(np.uint64) * GOLDEN), offsets[:-1])
    return scramble(hashes)


@lru_cache(4)
def _powers(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Of an odd number, and of its inverse modulo 2**64."""
    forth, back = (np.full(size, base, np.uint64).cumprod() for base in (GOLDEN, pow(int(GOLDEN), -1, 1 << 64)))
    return forth, back


def ngram_hashes(texts: pa.Array, n: int) -> Ragged:
    """For each row, one for every `n` words in a row. A shorter row has one of all its words, if it has any."""
    words = word_hashes(texts)
    count, lengths = len(words.values), words.lengths
    forth, back = _powers(1 << max(count.bit_length(), 16))
    sums = np.zeros(count + n + 1, np.uint64)
    np.cumsum(words.values * forth[:count], out=sums[1 : count + 1])
    hashes = sums[n : count + n] - sums[:count]
    short = ((lengths < n) & (lengths > 0)).nonzero()[0]
    hashes[words.starts[short]] = sums[words.offsets[short + 1]] - sums[words.starts[short]]
    hashes *= back[:count]
    kept = np.maximum(lengths - n + 1, lengths > 0)
    is_kept = np.tile([True, False], len(kept)).repeat(np.stack([kept, lengths - kept], 1).ravel())
    return Ragged.from_lengths(hashes[is_kept], kept)
