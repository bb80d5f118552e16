"""Byte-level BPE through gigatoken, which reads and writes Arrow's buffers by way of Awkward arrays."""

import json
import threading
from itertools import count

import numpy as np
import pyarrow as pa
from tokenizers import pre_tokenizers

from hf_textcorpora.ragged import Ragged
from hf_textcorpora.strings import CharacterTable, decode, is_ascii, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, Engine, Parts, bare_backend
from hf_textcorpora.tokenization.engines.normal_forms import is_recent

# The patterns of Qwen 2 and Llama 3, which differ only in how they group digits. GPT-2's is built into `ByteLevel`.
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
OTHERS = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
KNOWN_SPLITS = [
    {"type": "Split", "pattern": {"Regex": f"{WORDS}|{digits}|{OTHERS}"}, "behavior": "Isolated", "invert": False}
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]


RECENT = CharacterTable(is_recent)


class ByteLevelEngine(Engine):
    name = "gigatoken"
    worthwhile_from = 512 << 10

    def __init__(self, parts: Parts) -> None:
        import gigatoken

        super().__init__(parts)
        # Without the added tokens, which gigatoken would match even where the tokenizer is told not to.
        bare = bare_backend(parts.backend)
        description = bare.to_str()
        # gigatoken needs a token for every byte. Rows that come to use one of these extra ids are not trusted.
        self._first_extra: int | None = None
        if missing := sorted(byte for byte in pre_tokenizers.ByteLevel.alphabet() if bare.token_to_id(byte) is None):
            parsed = json.loads(description)
            self._first_extra = max(parsed["model"]["vocab"].values()) + 1
            parsed["model"]["vocab"].update(zip(missing, count(self._first_extra)))
            description = json.dumps(parsed)
        self._tokenizer = gigatoken.Tokenizer.from_json(description)
        # It has threads of its own, and a word cache that two callers would not share.
        self._lock = threading.Lock()

    @classmethod
    def fits(cls, parts: Parts) -> bool:
        stages = parts.pre_tokenizers
        if not parts.is_plain_bpe or parts.pre_tokenizer_types[-1:] != ["ByteLevel"] or stages[-1]["add_prefix_space"]:
            return False
        known_split = stages[:-1] in ([[]] if stages[-1]["use_regex"] else [[split] for split in KNOWN_SPLITS])
        return known_split and parts.normalizer_types in ([], ["NFC"])

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        import awkward

        text = utf8_bytes(texts)
        characters = awkward.contents.NumpyArray(text.values, parameters={"__array__": "char"})
        rows = awkward.contents.ListOffsetArray(
            awkward.index.Index64(text.offsets), characters, parameters={"__array__": "string"}
        )
        with self._lock:
            layout = self._tokenizer.encode_batch(awkward.Array(rows)).layout
        ids = Ragged(layout.content.data.view(np.int32), layout.offsets.data)
        unsure = _rows_with_recent_characters(text)
        if self._first_extra is not None:
            unsure = np.union1d(unsure, ids.rows_with(ids.values >= self._first_extra))
        return ids, unsure


def _rows_with_recent_characters(text: Ragged) -> np.ndarray:
    data = text.values
    if is_ascii(data):
        return NO_ROWS
    recent = RECENT[decode(data[data >= 128])]
    if not recent.any():
        return NO_ROWS
    return np.unique(text.rows_at((data >= 0xC0).nonzero()[0][recent > 0]))
