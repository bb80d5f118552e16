"""Byte-level BPE through gigatoken, which reads and writes Arrow's buffers by way of Awkward arrays."""

import json
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, pre_tokenizers

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import CharacterTable, decode, is_ascii, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, Engine, TokenizerParts
from hf_textcorpora.tokenization.engines.normal_forms import is_recent

# The patterns of Qwen 2 and Llama 3, which differ only in how they group digits. GPT-2's is built into `ByteLevel`.
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
OTHERS = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
KNOWN_SPLITS = [
    {"type": "Split", "pattern": {"Regex": f"{WORDS}|{digits}|{OTHERS}"}, "behavior": "Isolated", "invert": False}
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]
# Copying this many rows costs less than wrapping them.
FEW_ROWS = 256
# gigatoken never forgets a word, and keeps several bytes for each new one. It starts again after this many.
NEW_BYTES = 32 << 20
RECENT = CharacterTable(is_recent)


class ByteLevelEngine(Engine):
    name = "gigatoken"
    worthwhile_from = 256 << 10

    def __init__(self, parts: TokenizerParts) -> None:
        super().__init__(parts)
        model, backend = parts.model_json, parts.backend
        # gigatoken needs a token for every byte. Rows that come to use one of these extra ids are not trusted.
        self._first_extra: int | None = None
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        if missing := sorted(byte for byte in alphabet if backend.model.token_to_id(byte) is None):
            self._first_extra = max(backend.get_vocab().values()) + 1
            extras = json.dumps(dict(zip(missing, count(self._first_extra))))
            model = model.replace('"vocab":{', f'"vocab":{extras[:-1]},', 1)
        self._description = parts.json_with(_found_by_gigatoken(parts), model)
        self._start()

    def _start(self) -> None:
        import gigatoken

        self._new_bytes = 0
        self._tokenizer = gigatoken.Tokenizer.from_json(self._description)

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        stages = parts.pre_tokenizers
        if not parts.is_plain_bpe or parts.pre_tokenizer_types[-1:] != ["ByteLevel"] or stages[-1]["add_prefix_space"]:
            return False
        known_split = stages[:-1] in ([[]] if stages[-1]["use_regex"] else [[split] for split in KNOWN_SPLITS])
        return known_split and parts.normalizer_types in ([], ["NFC"])

    @classmethod
    def avoided_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        found = {token.content for token in _found_by_gigatoken(parts)}
        return [token for token in parts.added if token.content not in found]

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        text = utf8_bytes(texts)
        if self._new_bytes > NEW_BYTES:
            self._start()
        self._new_bytes += _likely_new_bytes(text.values)
        rows = texts.view(pa.binary()).to_pylist() if len(texts) < FEW_ROWS else _as_awkward(text)
        # It encodes up to a megabyte on the calling thread, and gives each caller a word cache of its own.
        layout = self._tokenizer.encode_batch(rows).layout
        ids = Ragged(layout.content.data.view(np.int32), layout.offsets.data)
        unsure = rows_with_recent_characters(text)
        if self._first_extra is not None:
            unsure = np.union1d(unsure, ids.rows_with(ids.values >= self._first_extra))
        return ids, unsure


def _likely_new_bytes(data: np.ndarray) -> int:
    """Short words between spaces come again, and runs without spaces, as in Chinese, seldom do."""
    return max(len(data) - 8 * int(np.count_nonzero(data == 32)), len(data) // 8)


def _as_awkward(text: Ragged) -> Any:
    import awkward

    characters = awkward.contents.NumpyArray(text.values, parameters={"__array__": "char"})
    offsets = awkward.index.Index64(text.offsets)
    return awkward.Array(awkward.contents.ListOffsetArray(offsets, characters, parameters={"__array__": "string"}))


def _found_by_gigatoken(parts: TokenizerParts) -> list[AddedToken]:
    """It finds added tokens in one pass over the raw text. These are the ones for which that is right."""
    if parts.backend.encode_special_tokens:
        return []
    # `tokenizers` looks for the tokens that are not normalized first, so no other may hold the start of one.
    openers = {token.content[0] for token in parts.added if not token.normalized}

    def is_found(token: AddedToken) -> bool:
        if token.lstrip or token.rstrip or token.single_word:
            return False
        may_compose = parts.normalizers and token.content.strip(" ")
        return not token.normalized or not (may_compose or openers & set(token.content))

    return list(filter(is_found, parts.added))


def rows_with_recent_characters(text: Ragged) -> np.ndarray:
    data = text.values
    if is_ascii(data):
        return NO_ROWS
    recent = RECENT[decode(data[data >= 128])]
    if not recent.any():
        return NO_ROWS
    return np.unique(text.rows_at((data >= 0xC0).nonzero()[0][recent > 0]))
