"""`Mask`: fixed masks, for evaluation."""

import numpy as np
import pyarrow as pa

from hf_textcorpora.batching.masking import Masking
from hf_textcorpora.core.columns import Columns
from hf_textcorpora.core.hashing import salt_of
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.tokenization.specials import FastTokenizer


class Mask(ColumnStep):
    """Applies fixed masks for evaluation. They equal those of `MaskedLMCollator` in epoch 0 with the same seed.

    Args:
        tokenizer: The tokenizer that produced the rows. It must have a mask token.
        probability: The share of each row's tokens to predict. Special tokens are never chosen.
        whole_word: If True, all tokens of a word are chosen together.
        seed: The random seed. A mask depends only on it and the row.

    Example:
        >>> apply(Dataset.from_dict({"input_ids": [[1, 5, 2]]}), Mask(load_tokenizer("arabic")))["labels"][:]
        [[-100, 5, -100]]
    """

    makes_ids = True

    def __init__(
        self, tokenizer: FastTokenizer, probability: float = 0.15, *, whole_word: bool = False, seed: int = 0
    ) -> None:
        self.probability, self.whole_word, self.seed = probability, whole_word, seed
        self._masking = Masking(tokenizer, probability, whole_word)

    def change(self, table: pa.Table, context: Context) -> Change:
        if "labels" in table.column_names:
            raise ValueError("Mask writes labels, but these rows already have labels. Remove that column first.")
        if "input_ids" in table.column_names:
            table = table.select([name for name in ("input_ids", "attention_mask") if name in table.column_names])
        bare = Columns().group_table(table, "Mask", context.first_row).inputs().tokens
        ids = Ragged.from_arrow(table["input_ids"])
        real = Ragged.from_arrow(table["attention_mask"]).values != 0 if table.num_columns > 1 else slice(None)
        masked, labels = ids.values.copy(), np.full_like(ids.values, IGNORED)
        masked[real], labels[real] = (rows.values for rows in self._masking(bare, salt_of(self.seed, 0)))
        return Change({"input_ids": ids.with_values(masked).to_arrow(), "labels": ids.with_values(labels).to_arrow()})
