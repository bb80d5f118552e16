"""`tokenizers` itself, for every row that no other engine is sure of."""

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken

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
        encodings = self.parts.backend.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)
        return Ragged.from_rows([encoding.ids for encoding in encodings], np.int32), NO_ROWS
