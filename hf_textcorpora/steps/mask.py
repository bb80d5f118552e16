"""`Mask`: fixed masks, for evaluation."""

from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.hashing import salt_of
from hf_textcorpora.steps.masking import Masking
from hf_textcorpora.steps.padding import IGNORED
from hf_textcorpora.steps.step import Change, Context, Step
from hf_textcorpora.steps.token_columns import token_columns


class Mask(Step):
    """input_ids [1, 5, 6, 7, 2]  ->  input_ids [1, 5, mask, 7, 2], labels [-100, -100, 6, -100, -100].

    A row gets the mask that `MaskedLMCollator` gives it in epoch 0 with the same seed.
    """

    def __init__(self, tokenizer: Any, probability: float = 0.15, *, whole_word: bool = False, seed: int = 0) -> None:
        self.probability, self.whole_word, self.seed = probability, whole_word, seed
        self._masking = Masking(tokenizer, probability, whole_word)

    def change(self, table: pa.Table, context: Context) -> Change:
        columns = token_columns(table, "Mask", context)
        ids = columns["input_ids"]
        if "labels" in table.column_names:
            raise ValueError("Mask writes labels, and these rows have some already. Remove that column first.")
        real = columns["attention_mask"].values != 0 if "attention_mask" in columns else slice(None)
        bare = ids.filter(real) if isinstance(real, np.ndarray) else ids
        masked, labels = ids.values.copy(), np.full_like(ids.values, IGNORED)
        masked[real], labels[real] = (rows.values for rows in self._masking(bare, salt_of(self.seed, 0)))
        return Change({"input_ids": ids.with_values(masked).to_arrow(), "labels": ids.with_values(labels).to_arrow()})
