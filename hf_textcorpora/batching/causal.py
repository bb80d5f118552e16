"""`CausalLMCollator`."""

from typing import Any, Unpack

from hf_textcorpora.batching.collator import Collator, Columns, Shaping
from hf_textcorpora.steps.masking import is_packed
from hf_textcorpora.steps.padding import IGNORED


class CausalLMCollator(Collator):
    """[5, 6, 7] and [8, 9] become

        input_ids [[5, 6, 7], [8, 9, pad]]    labels [[-100, 6, 7], [-100, 9, -100]]    and an attention_mask

    The model shifts the labels. Rows from `Pack(..., "best_fit")` get `position_ids` and `use_cache=False` in
    place of the mask, which is how `transformers` knows to keep them apart.
    """

    def __init__(self, tokenizer: Any, *, position_offset: int = 0, **shaping: Unpack[Shaping]) -> None:
        super().__init__(tokenizer, **shaping)
        self.position_offset = position_offset

    def collate(self, columns: Columns) -> dict[str, Any]:
        # A row that is cut must not seem to have ended.
        tokens = self.cut(self.tokens(columns, "labels", "position_ids"), None)
        ids = tokens["input_ids"]
        layout = self.input_layout(ids, columns)
        batch = self.inputs(ids, layout, self.position_offset)
        labels = batch["labels"] = layout.pad(tokens.get("labels", ids).values, IGNORED)
        if "position_ids" in tokens and ("attention_mask" not in columns or is_packed(tokens)):
            positions = layout.pad(tokens["position_ids"].values, 0)
            labels[positions == 0] = IGNORED
            del batch["attention_mask"]
            batch |= {"position_ids": positions + self.position_offset, "use_cache": False}
        elif layout.side == "left":
            labels[batch["position_ids"] == self.position_offset] = IGNORED
        # Nothing predicts a first token, but `Trainer` would count it when it averages the loss.
        labels[:, :1] = IGNORED
        return batch
