"""`PaddingCollator`."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from hf_textcorpora.batching.collator import Batch, Collator, Shaping
from hf_textcorpora.batching.rows import BatchColumns, as_numbers, holds_lists, row_values
from hf_textcorpora.core.sequences import EDGES
from hf_textcorpora.tokenization.specials import FastTokenizer


class PaddingCollator(Collator):
    """Pads rows into batches for other models, such as classifiers and two-tower models.

    Each sequence is padded separately: `input_ids` gets `attention_mask`, and any other column `X_ids` gets `X_mask`.
    Numbers and vectors are stacked into tensors, and strings are passed on as lists.

    Args:
        tokenizer: The tokenizer that produced the rows. It may be None if you pass `pad_id`.
        pad_id: The id to pad with, instead of the tokenizer's.
        batch_first: If False, sequences have the shape `[time, batch]`.
        **shaping: The settings that every collator takes: `length`, `pad_to_multiple_of`, `padding_side`,
            `position_offset`, `return_tensors`, `token_columns` and `row_columns`.

    Example:
        >>> batch = PaddingCollator(None, pad_id=0)([{"post_ids": [5, 6], "label": 1}, {"post_ids": [7], "label": 0}])
        >>> {name: tensor.tolist() for name, tensor in batch.items()}
        {'post_ids': [[5, 6], [7, 0]], 'post_mask': [[1, 1], [1, 0]], 'label': [1, 0]}
    """

    def __init__(
        self,
        tokenizer: "FastTokenizer | None",
        *,
        pad_id: int | None = None,
        batch_first: bool = True,
        **shaping: Unpack[Shaping],
    ) -> None:
        if tokenizer is None and pad_id is None:
            raise ValueError("PaddingCollator needs a tokenizer or pad_id.")
        super().__init__(tokenizer, **shaping)
        if pad_id is not None:
            self.specials = replace(self.specials, pad=pad_id)
        self.batch_first = batch_first

    def collate(self, columns: BatchColumns) -> Batch:
        undeclared = [name for name in columns if name not in self.columns.per_row]
        lists = {name: as_numbers(columns, name) for name in undeclared if holds_lists(columns[name])}
        grouping = self.columns.group(lists)
        if not grouping.sequences:
            raise self.untokenized(columns)
        batch: Batch = {}
        for sequence in self.cut(*grouping.sequences):
            layout = self.layout(sequence)
            if sequence.name == "input_ids" and "position_ids" not in sequence.columns:
                self.position_left_padded(sequence, layout)
            batch |= self.padded(sequence, layout)
            if grouping.undecided and not np.array_equal(batch[sequence.name].ravel(), lists[sequence.name].values):
                grouping.refuse_undecided()
        if not self.batch_first:
            grouping.refuse_undecided()
            batch = {name: np.ascontiguousarray(matrix.T) for name, matrix in batch.items()}
        return batch | {name: row_values(columns, name) for name in undeclared if name not in batch and name != EDGES}
