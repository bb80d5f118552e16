"""A tokenizer that `transformers` has only in Python, such as Marian's or ByT5's. It runs at its own speed."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, Engine, TokenizerParts

# A call switches such a tokenizer between its source and target modes.
_ONE_AT_A_TIME = threading.Lock()


class PythonEngine(Engine):
    name = "python"

    def __init__(self, parts: TokenizerParts, tokenizer: Any = None, target: bool = False) -> None:
        super().__init__(parts)
        self._tokenizer, self._side = tokenizer, "text_target" if target else "text"

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        rows = []
        if len(texts):
            with _ONE_AT_A_TIME:
                given = {self._side: texts.to_pylist()}
                rows = self._tokenizer(**given, add_special_tokens=False, verbose=False)["input_ids"]
        return Ragged.from_rows(rows, np.int32), NO_ROWS
