"""`CausalLMCollator`."""

from typing import Unpack

import numpy as np

from hf_textcorpora.batching.collator import Batch, Collator, Shaping
from hf_textcorpora.batching.rows import BatchColumns
from hf_textcorpora.core.sequences import IGNORED, TARGET_MASKS
from hf_textcorpora.tokenization.specials import FastTokenizer


class CausalLMCollator(Collator):
    """Pads rows into batches for a model that predicts the next token. The model shifts the labels itself.

    The labels are the row's own `labels`, or else its ids. A token whose `completion_mask` or `assistant_masks` is 0
    gets the label -100. Rows from `Pack(..., "best_fit")` get no attention mask. Eager, sdpa and flex attention keep
    their examples apart by `position_ids` and `use_cache=False`, and flash attention does so by `cu_seq_lens_q` and
    related keys.

    Args:
        tokenizer: The tokenizer that produced the rows.
        **shaping: The settings that every collator takes: `length`, `pad_to_multiple_of`, `padding_side`,
            `position_offset`, `return_tensors`, `token_columns` and `row_columns`.

    Example:
        >>> collator = CausalLMCollator(load_tokenizer("ptb"))
        >>> collator([{"input_ids": [5, 6, 7]}, {"input_ids": [8, 9]}])["labels"].tolist()
        [[-100, 6, 7], [-100, 9, -100]]
    """

    def __init__(self, tokenizer: FastTokenizer, **shaping: Unpack[Shaping]) -> None:
        super().__init__(tokenizer, **shaping)
        # Set by a job that packs, since `Trainer` may remove the columns that would show it.
        self.expects_packed = False

    def collate(self, columns: BatchColumns) -> Batch:
        # A row that is cut must not seem to have ended.
        [sequence] = self.cut(self.inputs_of(columns, "labels", *TARGET_MASKS), keep_closing=False)
        members, layout = sequence.columns, self.layout(sequence)
        packed = "position_ids" in members and ("attention_mask" not in columns or sequence.is_packed)
        if not packed and self.expects_packed:
            raise ValueError(
                "This job's rows are packed, but this batch has no position_ids or seq_lengths, so its examples would "
                "see each other. Trainer removes both if the model cannot keep packed examples apart. For such a "
                "model, use pack=False. For rows that are not packed, use CausalLMCollator(tokenizer)."
            )
        if not packed:
            members.pop("position_ids", None)
            self.position_left_padded(sequence, layout)
        labels = members.pop("labels", sequence.tokens)
        for name in TARGET_MASKS:
            if name in members:
                labels = labels.with_values(np.where(members.pop(name).values, labels.values.astype(np.int64), IGNORED))
        batch = self.padded(sequence, layout)
        padded = batch["labels"] = layout.pad(labels.values, IGNORED)
        if packed:
            positions = batch.pop("position_ids")
            padded[positions == 0] = IGNORED
            del batch["attention_mask"]
            batch |= {"position_ids": positions + self.position_offset, "use_cache": False}
            batch |= flash_arguments(positions == 0)
        elif layout.side == "left":
            padded[batch["position_ids"] == self.position_offset] = IGNORED
        # Nothing predicts a first token, but `Trainer` would count it when it averages the loss.
        padded[:, :1] = IGNORED
        return batch


def flash_arguments(starts: np.ndarray) -> Batch:
    """Where each sequence lies in the flattened batch. `starts` is a matrix that is set at each one's first token."""
    starts[:, :1] = True
    edges = np.append(starts.ravel().nonzero()[0], starts.size).astype(np.int32)
    longest = int(np.diff(edges).max(initial=0))
    if len(starts) > 2:
        # DataParallel cuts each tensor into a part for each device, and drops rows if one gives too few parts.
        edges = np.append(edges, edges[-1:].repeat(-len(edges) % len(starts)))
    return {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges, "max_length_q": longest, "max_length_k": longest}
