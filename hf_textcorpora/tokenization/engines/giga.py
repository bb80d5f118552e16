"""What the engines share that run on gigatoken, which reads and writes Arrow's buffers by way of Awkward arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, Engine, TokenizerParts

# Copying this many rows costs less than wrapping them.
FEW_ROWS = 256
# gigatoken never forgets a word, and keeps several bytes for each new one. It starts again after this many.
NEW_BYTES = 32 << 20


class GigatokenEngine(Engine):
    name = "gigatoken"
    worthwhile_from = 256 << 10

    def __init__(self, parts: TokenizerParts, model_json: str | None = None) -> None:
        super().__init__(parts)
        self._description = parts.json_with(self.found_tokens(parts), model_json)
        self._start()

    def _start(self) -> None:
        import gigatoken

        self._new_bytes = 0
        self._tokenizer = gigatoken.Tokenizer.from_json(self._description)

    @classmethod
    def found_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        """It finds added tokens in one pass over the raw text. These are the ones for which that is right."""
        # `tokenizers` looks for the tokens that are not normalized first, so no other may hold the start of one.
        openers = {token.content[0] for token in parts.added if not token.normalized}

        def is_found(token: AddedToken) -> bool:
            if token.single_word or token.lstrip or token.rstrip:
                return False
            may_change = parts.normalizers and (token.content.strip(" ") or parts.normalizer_types != ["NFC"])
            return not token.normalized or not (may_change or openers & set(token.content))

        return [] if parts.backend.encode_special_tokens else list(filter(is_found, parts.added))

    @classmethod
    def avoided_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        found = {token.content for token in cls.found_tokens(parts)}
        return [token for token in parts.added if token.content not in found]

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        text = utf8_bytes(texts)
        if self._new_bytes > NEW_BYTES:
            self._start()
        self._new_bytes += _likely_new_bytes(text.values)
        rows = texts.view(pa.binary()).to_pylist() if len(texts) < FEW_ROWS else _as_awkward(text)
        # It encodes up to a megabyte on the calling thread, and gives each caller a word cache of its own.
        layout = self._tokenizer.encode_batch(rows).layout
        return Ragged(layout.content.data.view(np.int32), layout.offsets.data), NO_ROWS


def _likely_new_bytes(data: np.ndarray) -> int:
    """Short words between spaces come again, and runs without spaces, as in Chinese, seldom do."""
    return max(len(data) - 8 * int(np.count_nonzero(data == 32)), len(data) // 8)


def _as_awkward(text: Ragged) -> Any:
    import awkward

    characters = awkward.contents.NumpyArray(text.values, parameters={"__array__": "char"})
    offsets = awkward.index.Index64(text.offsets)
    return awkward.Array(awkward.contents.ListOffsetArray(offsets, characters, parameters={"__array__": "string"}))
