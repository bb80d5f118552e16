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
    """Pads and masks rows for a masked language model. The masks are different in every epoch.

    Rows that already have labels from `Mask` are only padded.

    Args:
        tokenizer: The tokenizer that produced the rows. It must have a mask token.
        probability: The share of each row's tokens to predict. Special tokens are never chosen.
        whole_word: If True, all tokens of a word are chosen together.
        seed: The random seed. After `set_epoch`, a mask depends only on the seed, the epoch and the row.
        return_original: If True, the batch also has the unmasked ids as `original_ids`.
        **shaping: The settings that every collator takes: `length`, `pad_to_multiple_of`, `padding_side`,
            `position_offset`, `return_tensors`, `token_columns` and `row_columns`.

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
