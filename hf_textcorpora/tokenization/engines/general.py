"""`tokenizers` itself, for every row that no other engine is sure of."""

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, Tokenizer

from hf_textcorpora.ragged import Ragged
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, Engine, Parts


class GeneralEngine(Engine):
    name = "tokenizers"

    @classmethod
    def fits(cls, parts: Parts) -> bool:
        return True

    @classmethod
    def avoided_tokens(cls, parts: Parts) -> list[AddedToken]:
        return []

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        return encode_rows(self.parts.backend, texts.to_pylist()), NO_ROWS


def encode_rows(backend: Tokenizer, texts: list[str]) -> Ragged:
    encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
    return Ragged.from_rows([encoding.ids for encoding in encodings], np.int32)
