"""`MaskedLMCollator`."""

from typing import Unpack

import numpy as np

from hf_textcorpora.batching.collator import Batch, Collator, Shaping
from hf_textcorpora.batching.epochs import EpochClock, Seeded
from hf_textcorpora.batching.masking import Masking
from hf_textcorpora.batching.rows import BatchColumns
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.tokenization.specials import FastTokenizer


class MaskedLMCollator(Collator, Seeded):
    """Batches for a masked language model, with fresh masks on every pass. Rows from `Mask` are only padded.

    Args:
        tokenizer: The tokenizer that made the rows. It needs a mask token.
        probability: The share of a row's ordinary tokens that are targets.
        whole_word: Whether the tokens of a word are chosen together.
        seed: With the epoch and the row, it decides the mask.
        return_original: Whether to add `original_ids`.
        **shaping: `length`, `padding_side` and the other settings of every collator.

    Example:
        >>> MaskedLMCollator(load_tokenizer("arabic"))([{"input_ids": [1, 5, 2]}])["labels"].tolist()
        [[-100, 5, -100]]
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        probability: float = 0.15,
        *,
        whole_word: bool = False,
        seed: int = 0,
        return_original: bool = False,
        **shaping: Unpack[Shaping],
    ) -> None:
        super().__init__(tokenizer, **shaping)
        self.masking, self.clock = Masking(tokenizer, probability, whole_word), EpochClock(seed)
        self.return_original = return_original

    def collate(self, columns: BatchColumns) -> Batch:
        sequence = self.inputs_of(columns, "labels", "token_type_ids")
        self.refuse_packed(sequence)
        sequence.columns.pop("position_ids", None)
        ids, labels = sequence.tokens, sequence.columns.get("labels")
        # Labels that are a plain copy of the ids, as the stock `group_texts` leaves them, hide nothing.
        if labels is not None and len(ids.values) > len(ids) and np.array_equal(labels.values, ids.values):
            del sequence.columns["labels"]
        [sequence] = self.cut(sequence)
        members, layout = sequence.columns, self.layout(sequence)
        self.position_left_padded(sequence, layout)
        if "labels" not in members:
            members["input_ids"], members["labels"] = self.masking(sequence.tokens, self.clock.salt())
        batch = self.padded(sequence, layout)
        if self.return_original:
            batch["original_ids"] = np.where(batch["labels"] == IGNORED, batch["input_ids"], batch["labels"])
        return batch
