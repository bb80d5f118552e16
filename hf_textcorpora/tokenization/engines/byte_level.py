"""Byte-level BPE through gigatoken."""

import json
from functools import cache
from itertools import count

import numpy as np
import pyarrow as pa
from tokenizers import pre_tokenizers

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import CharacterTable, decode, is_ascii, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, TokenizerParts, before_spaces, surely_ends_no_space
from hf_textcorpora.tokenization.engines.giga import GigatokenEngine
from hf_textcorpora.tokenization.engines.normal_forms import is_recent
from hf_textcorpora.tokenization.splits import SPLITS

KNOWN_SPLITS = [
    [{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False} for pattern in patterns]
    for patterns in SPLITS.values()
]
RECENT = CharacterTable(is_recent)


class ByteLevelEngine(GigatokenEngine):
    def __init__(self, parts: TokenizerParts) -> None:
        # gigatoken needs a token for every byte. Rows that come to use one of these extra ids are not trusted.
        model, self._first_extra = parts.model_json, None
        if missing := missing_bytes(parts):
            self._first_extra = max(parts.backend.get_vocab().values()) + 1
            extras = json.dumps(dict(zip(map(byte_spellings().__getitem__, missing), count(self._first_extra))))
            model = model.replace('"vocab":{', f'"vocab":{extras[:-1]},', 1)
        super().__init__(parts, model)

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        if not parts.is_plain_bpe or parts.pre_tokenizer_types[-1:] != ["ByteLevel"]:
            return False
        *splits, last = parts.pre_tokenizers
        # Inverted and removed is the same as isolated for a pattern that matches all of a text, as gpt-oss has it.
        same = {"behavior": "Isolated", "invert": False}
        if len(splits) == 1 and (splits[0].get("behavior"), splits[0].get("invert")) == ("Removed", True):
            splits = [splits[0] | same]
        known = not splits if last["use_regex"] else splits in KNOWN_SPLITS and not last["add_prefix_space"]
        return known and parts.normalizer_types in ([], ["NFC"])

    @classmethod
    def cuts_in(cls, parts: TokenizerParts, data: np.ndarray) -> np.ndarray:
        cuts = before_spaces(parts, data)
        if not parts.pre_tokenizers[-1]["add_prefix_space"] and not any(
            "\n" in it.content or it.rstrip for it in parts.added
        ):
            # Chinese has no spaces, but a line may start with one of its characters after a single line end.
            cuts[2:] |= (data[2:] - np.uint8(0xE5) < 5) & (data[1:-1] == 10) & surely_ends_no_space(data)[:-2]
        return cuts

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        ids, unsure = super().encode(texts)[0], rows_with_recent_characters(utf8_bytes(texts))
        if self._first_extra is not None:
            unsure = np.union1d(unsure, ids.rows_with(ids.values >= self._first_extra))
        return ids, unsure


@cache
def byte_spellings() -> str:
    """A byte that shows is its own character, and the others take the characters from U+0100 in their order."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    moved = iter(character for character in alphabet if ord(character) > 255)
    return "".join(chr(byte) if chr(byte) in alphabet else next(moved) for byte in range(256))


def missing_bytes(parts: TokenizerParts) -> bytes:
    """Those for which a byte-level BPE has no token."""
    if parts.model != "BPE" or "ByteLevel" not in parts.pre_tokenizer_types:
        return b""
    return bytes(byte for byte, token in enumerate(byte_spellings()) if parts.backend.model.token_to_id(token) is None)


def rows_with_recent_characters(text: Ragged) -> np.ndarray:
    data = text.values
    if is_ascii(data):
        return NO_ROWS
    recent = RECENT[decode(data[data >= 128])]
    if not recent.any():
        return NO_ROWS
    return np.unique(text.rows_at((data >= 0xC0).nonzero()[0][recent > 0]))
