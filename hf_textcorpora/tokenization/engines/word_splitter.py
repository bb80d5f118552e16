"""Text to words, for the word engine and for training. Each byte gets a class, and a word is a run of one class."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import normalizers

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import CharacterTable, decode, is_ascii, normalize_rows, strings_at, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, TokenizerParts
from hf_textcorpora.tokenization.engines.normal_forms import is_recent, stands_alone

# A character of the class ALONE is a word by itself.
SPACE, WORD, PUNCTUATION, ALONE = range(4)
# Added to the class of a character that a normal form may change, and in place of it where we cannot say how.
MAY_CHANGE, UNSURE = 4, 8
# By the number of words in a character that stands twice between two digits.
CLASS_BY_WORDS = {2: SPACE, 3: PUNCTUATION, 4: ALONE}


class Words(NamedTuple):
    # The rows' bytes after the normal form, and where each word lies in them.
    text: Ragged
    starts: np.ndarray
    lengths: np.ndarray
    # The rows whose words are not to be trusted.
    unsure: np.ndarray

    @property
    def row_offsets(self) -> np.ndarray:
        return self.starts.searchsorted(self.text.offsets)

    def strings(self, chosen: np.ndarray | slice = slice(None)) -> pa.Array:
        edges = self.starts[chosen].repeat(2)
        edges[1::2] += self.lengths[chosen]
        return strings_at(self.text.values, np.append(edges, len(self.text.values))).take(np.arange(0, len(edges), 2))


class WordSplitter:
    """For pre-tokenizers that go by the classes of characters. Any normalizer starts with a Unicode form."""

    def __init__(self, parts: TokenizerParts) -> None:
        self.parts = parts
        self._form: Any = next(iter(parts.normalizer_types), None)
        self._their_form: Any = self._form and getattr(normalizers, self._form)()
        self._classes = CharacterTable(self._class_of)
        self._ascii_classes = bytes(self._classes[np.arange(128, dtype=np.uint8)].tolist()) + bytes(128)

    def slowly(self, text: str) -> list[str]:
        return [word for word, _ in self.parts.backend.pre_tokenizer.pre_tokenize_str(self.parts.normalize(text))]

    def _class_of(self, character: str) -> int:
        # A zero byte would vanish in a key of the word engine.
        if character == "\0":
            return UNSURE
        kind = CLASS_BY_WORDS.get(len(self.slowly(f"1{character}{character}1")), WORD)
        if self._form is None:
            return kind
        normalized = self._their_form.normalize_str(character)
        if normalized != unicodedata.normalize(self._form, character):
            return UNSURE
        if normalized == character and stands_alone(character):
            return kind
        return UNSURE if is_recent(character) else kind | MAY_CHANGE

    def _byte_classes(self, data: np.ndarray) -> np.ndarray:
        classes = np.frombuffer(bytearray(data.data).translate(self._ascii_classes), np.uint8)
        if not is_ascii(data):
            high = data >= 128
            # Where such bytes are many, decoding all is quicker than picking them out.
            part = slice(None) if np.count_nonzero(high) * 3 > len(data) else high
            codes = decode(data[part])
            sizes = (codes >= 0x80).view(np.uint8) + (codes >= 0x800) + (codes >= 0x10000) + 1
            classes[part] = self._classes[codes].astype(np.uint8).repeat(sizes)
        return classes

    def _normalized(self, texts: pa.Array) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """The text's bytes after the normal form, the class of each, and the rows that we are unsure of."""
        text = utf8_bytes(texts)
        classes = self._byte_classes(text.values)
        if classes.max(initial=SPACE) < MAY_CHANGE:
            return text, classes, NO_ROWS
        unsure = text.rows_with(classes == UNSURE)
        if len(rows := text.rows_with(classes & MAY_CHANGE > 0)):
            text = utf8_bytes(normalize_rows(texts, rows, self._form))
            classes = self._byte_classes(text.values)
            unsure = np.union1d(unsure, text.rows_with(classes == UNSURE))
        return text, classes & ~np.uint8(MAY_CHANGE), unsure

    def split(self, texts: pa.Array) -> Words:
        text, classes, unsure = self._normalized(texts)
        boundary = np.empty(len(classes) + 1, bool)
        np.not_equal(classes[1:], classes[:-1], out=boundary[1:-1])
        if ALONE in self._ascii_classes:
            boundary[:-1] |= (classes == ALONE) & (text.values & 0xC0 != 0x80)
        boundary[text.offsets] = True
        filled = classes != SPACE
        starts = (boundary[:-1] & filled).nonzero()[0]
        return Words(text, starts, (boundary[1:] & filled).nonzero()[0] + 1 - starts, unsure)
