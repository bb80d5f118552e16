"""Word-level tokenizers.

Each byte gets the class of its character, and a word is a run of one class. A word of up to 8 bytes is read as
one integer and found in a hash table. The few others go through Arrow's `index_in`.
"""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.ragged import Ragged
from hf_textcorpora.strings import CharacterTable, decode, is_ascii, normalize_rows, strings_at, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, UNICODE_FORMS, Engine, Parts
from hf_textcorpora.tokenization.engines.normal_forms import is_recent, stands_alone

SPACE, WORD, PUNCTUATION = range(3)
# Added to the class of a character that a normal form may change, and in place of it where we cannot say how.
MAY_CHANGE, UNSURE = 4, 8
# By length. A longer word gets the key 0, which no slot holds.
KEY_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)] + [0], np.uint64)
EMPTY_SLOT = np.iinfo(np.uint64).max
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class WordEngine(Engine):
    name = "word lookup"
    worthwhile_from = 128 << 10

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._form: Any = next(iter(parts.normalizer_types), None)
        self._classes = CharacterTable(self._class_of)
        self._ascii_classes = bytes(self._classes[np.arange(128, dtype=np.uint8)].tolist()) + bytes(128)
        model = parts.backend.model
        self._unknown = model.token_to_id(model.unk_token)
        vocabulary = parts.backend.get_vocab(with_added_tokens=False)
        words = pa.array(list(vocabulary), pa.string())
        ids = np.fromiter(vocabulary.values(), np.int32, len(vocabulary))
        by_id = ids.argsort()
        words, ids = words.take(by_id), ids[by_id]
        spelled = utf8_bytes(words)
        keys = _keys(spelled.values, spelled.starts, spelled.lengths)
        keys[np.asarray(pc.match_substring(words, "\0"))] = 0
        self._shift = np.uint64(64 - min(len(ids).bit_length() + 3, 22))
        self._slot_keys = np.full(1 << 64 - int(self._shift), EMPTY_SLOT)
        self._slot_ids = np.zeros(len(self._slot_keys), np.int32)
        # The lowest id, most often the commonest word, wins a slot that several want.
        short = keys.nonzero()[0]
        slots, winners = np.unique(self._slots(keys[short]), return_index=True)
        self._slot_keys[slots], self._slot_ids[slots] = keys[short[winners]], ids[short[winners]]
        others = np.delete(np.arange(len(ids)), short[winners])
        self._other_words = words.take(others)
        self._other_ids = np.append(ids[others], -1 if self._unknown is None else self._unknown).astype(np.int32)

    @classmethod
    def fits(cls, parts: Parts) -> bool:
        return (
            parts.model == "WordLevel"
            and parts.pre_tokenizer_types in (["WhitespaceSplit"], ["Whitespace"])
            and parts.normalizer_types in ([], *([form] for form in UNICODE_FORMS))
        )

    def _class_of(self, character: str) -> int:
        pieces = self.parts.backend.pre_tokenizer.pre_tokenize_str(f"a{character}a")
        kind = {1: WORD, 2: SPACE, 3: PUNCTUATION}[len(pieces)]
        # A zero byte would vanish in a key.
        if character == "\0":
            return UNSURE
        if self._form is None:
            return kind
        normalized = self.parts.normalize(character)
        if normalized != unicodedata.normalize(self._form, character):
            return UNSURE
        if normalized == character and stands_alone(character):
            return kind
        return UNSURE if is_recent(character) else kind | MAY_CHANGE

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return ((keys * GOLDEN) >> self._shift).view(np.int64)

    def _byte_classes(self, data: np.ndarray) -> np.ndarray:
        classes = np.frombuffer(bytearray(data.data).translate(self._ascii_classes), np.uint8)
        if not is_ascii(data):
            high = data >= 128
            codes = decode(data[high])
            sizes = (codes >= 0x800).view(np.uint8) + (codes >= 0x10000) + 2
            classes[high] = self._classes[codes].astype(np.uint8).repeat(sizes)
        return classes

    def _normalized(self, texts: pa.Array) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """The text's bytes after the normalizer, the class of each, and the rows that we are unsure of."""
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

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        text, classes, unsure = self._normalized(texts)
        data = text.values
        boundary = np.empty(len(data) + 1, bool)
        np.not_equal(classes[1:], classes[:-1], out=boundary[1:-1])
        boundary[text.offsets] = True
        filled = classes != SPACE
        starts = (boundary[:-1] & filled).nonzero()[0]
        lengths = (boundary[1:] & filled).nonzero()[0] + 1 - starts
        keys = _keys(data, starts, lengths)
        slots = self._slots(keys)
        ids = self._slot_ids.take(slots)
        if len(missed := (self._slot_keys.take(slots) != keys).nonzero()[0]):
            edges = starts.take(missed).repeat(2)
            edges[1::2] += lengths.take(missed)
            words = strings_at(data, edges).take(np.arange(0, len(edges), 2))
            found = pc.index_in(words, self._other_words).fill_null(len(self._other_words))
            ids[missed] = self._other_ids.take(found.to_numpy())
            if self._unknown is None:
                unsure = np.union1d(unsure, text.rows_at(starts[ids < 0]))
        return Ragged(ids, starts.searchsorted(text.offsets)), unsure


def _keys(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    eight_bytes_from = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    return eight_bytes_from[starts] & KEY_MASKS.take(lengths, mode="clip")
