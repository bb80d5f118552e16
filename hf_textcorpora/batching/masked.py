"""`MaskedLMCollator`."""

from typing import Any, Unpack

import numpy as np

from hf_textcorpora.batching.collator import Collator, Columns, Shaping
from hf_textcorpora.batching.epochs import EpochClock, Seeded
from hf_textcorpora.steps.masking import Masking, refuse_packed
from hf_textcorpora.steps.padding import IGNORED


class MaskedLMCollator(Collator, Seeded):
    """[1, 5, 6, 7, 2] becomes, say, input_ids [1, 5, mask, 7, 2] and labels [-100, -100, 6, -100, -100].

    Rows that `Mask` has already masked are only padded.
    """

    def __init__(
        self,
        tokenizer: Any,
        probability: float = 0.15,
        *,
        whole_word: bool = False,
        seed: int = 0,
        return_original: bool = False,
        position_offset: int = 0,
        **shaping: Unpack[Shaping],
    ) -> None:
        super().__init__(tokenizer, **shaping)
        self.masking, self.clock = Masking(tokenizer, probability, whole_word), EpochClock(seed)
        self.return_original, self.position_offset = return_original, position_offset

    def collate(self, columns: Columns) -> dict[str, Any]:
        tokens = self.cut(self.tokens(columns, "labels", "position_ids", "token_type_ids"), self.specials)
        refuse_packed(tokens, "MaskedLMCollator")
        ids, labels = tokens["input_ids"], tokens.get("labels")
        # Labels that are a plain copy of the ids, as the stock `group_texts` leaves them, hide nothing.
        if labels is None or (len(ids.values) > len(ids) and np.array_equal(labels.values, ids.values)):
            ids, labels = self.masking(ids, self.clock.salt())
        layout = self.input_layout(ids, columns)
        batch = self.inputs(ids, layout, self.position_offset) | {"labels": layout.pad(labels.values, IGNORED)}
        if "token_type_ids" in tokens:
            batch["token_type_ids"] = layout.pad(tokens["token_type_ids"].values, 0)
        if self.return_original:
            batch["original_ids"] = np.where(batch["labels"] == IGNORED, batch["input_ids"], batch["labels"])
        return batch
