"""Word-level tokenizers.

A word's first 8 bytes are read as one integer, which names a slot of a hash table. A short word is found in its
slot. The few others go through Arrow's `index_in`, among the vocabulary's words of the same slots.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.hashing import GOLDEN
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.tokenization.engines.engine import UNICODE_FORMS, Engine, TokenizerParts
from hf_textcorpora.tokenization.engines.word_splitter import WordSplitter

KEY_BYTES = 8
KEY_MASKS = np.array([(1 << 8 * size) - 1 for size in range(KEY_BYTES + 1)], np.uint64)
# No UTF-8 text has these bytes.
EMPTY_SLOT = np.iinfo(np.uint64).max


class WordEngine(Engine):
    name = "word lookup"
    worthwhile_from = 256 << 10

    def __init__(self, parts: TokenizerParts) -> None:
        super().__init__(parts)
        self._splitter = WordSplitter(parts)
        model = parts.backend.model
        self._unknown = model.token_to_id(model.unk_token)
        vocabulary = parts.backend.get_vocab(with_added_tokens=False)
        words = pa.array(list(vocabulary), pa.string())
        ids = np.fromiter(vocabulary.values(), np.int32, len(vocabulary))
        spelled = utf8_bytes(words)
        keys = _keys(spelled.values, spelled.starts, spelled.lengths)
        self._shift = np.uint64(64 - min(len(ids).bit_length() + 3, 22))
        slots = self._slots(keys)
        short = ((spelled.lengths <= KEY_BYTES) & (spelled.last(0) != 0)).nonzero()[0]
        # The lowest id, most often the commonest word, wins a slot that several want.
        self._slot_ids = np.full(1 << 64 - int(self._shift), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(self._slot_ids, slots[short], ids[short])
        winners = short[self._slot_ids[slots[short]] == ids[short]]
        self._slot_keys = np.full(len(self._slot_ids), EMPTY_SLOT)
        self._slot_keys[slots[winners]] = keys[winners]
        others = np.delete(np.arange(len(ids)), short[self._slot_keys[slots[short]] == keys[short]])
        self._other_words, self._other_slots, self._other_ids = words.take(others), slots[others], ids[others]

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        return (
            parts.model == "WordLevel"
            and parts.pre_tokenizer_types in (["WhitespaceSplit"], ["Whitespace"], ["BertPreTokenizer"])
            and parts.normalizer_types in ([], *([form] for form in UNICODE_FORMS))
        )

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return ((keys * GOLDEN) >> self._shift).view(np.int64)

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        words = self._splitter.split(texts)
        keys = _keys(words.text.values, words.starts, words.lengths)
        slots = self._slots(keys)
        ids, unsure = self._slot_ids.take(slots), words.unsure
        if len(missed := ((self._slot_keys.take(slots) != keys) | (words.lengths > KEY_BYTES)).nonzero()[0]):
            ids[missed] = self._search(words.strings(missed), slots.take(missed))
            if self._unknown is None:
                unsure = np.union1d(unsure, words.text.rows_at(words.starts[ids < 0]))
        return Ragged(ids, words.row_offsets), unsure

    def _search(self, words: pa.Array, slots: np.ndarray) -> np.ndarray:
        """`index_in` builds a table on every call, so it gets only the words that might match."""
        wanted = np.zeros(len(self._slot_ids), bool)
        wanted[slots] = True
        candidates = wanted.take(self._other_slots).nonzero()[0]
        found = pc.index_in(words, self._other_words.take(candidates)).fill_null(len(candidates))
        ids = np.append(self._other_ids.take(candidates), np.int32(-1 if self._unknown is None else self._unknown))
        return ids.take(found.to_numpy())


def _keys(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    padded = np.concatenate([data, np.zeros(KEY_BYTES, np.uint8)])
    eight_bytes_from = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    return eight_bytes_from[starts] & KEY_MASKS.take(lengths, mode="clip")
