"""`Seq2SeqCollator`."""

from typing import Unpack

import numpy as np

from hf_textcorpora.batching.collator import Batch, Collator, Shaping
from hf_textcorpora.batching.rows import BatchColumns, as_numbers, as_ragged, holds_lists, row_values
from hf_textcorpora.core.sequences import IGNORED, TokenSequence
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials


class Seq2SeqCollator(Collator):
    """Pads source and target ids into batches for an encoder-decoder model. Targets are padded on the right.

    If there is a decoder start id, the batch has `decoder_input_ids`, and a first label that equals the start id is
    removed. Otherwise the labels are unchanged, and the model shifts them itself.

    Args:
        tokenizer: The tokenizer that produced `input_ids`.
        target_tokenizer: The tokenizer that produced `labels`, if it is a different one.
        decoder_start_token_id: The decoder start id.
        explicit_masks: If True, add `encoder_mask` and `decoder_mask` for a hand-written model. The start id then
            defaults to the target tokenizer's BOS token.
        **shaping: The settings that every collator takes: `length`, `pad_to_multiple_of`, `padding_side`,
            `position_offset`, `return_tensors`, `token_columns` and `row_columns`.

    Example:
        >>> collator = Seq2SeqCollator(load_tokenizer("en_word"), decoder_start_token_id=2)
        >>> batch = collator([{"input_ids": [2, 7, 3], "labels": [2, 8, 9, 3]}])
        >>> batch["decoder_input_ids"].tolist(), batch["labels"].tolist()
        ([[2, 8, 9]], [[8, 9, 3]])
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        *,
        target_tokenizer: "FastTokenizer | None" = None,
        decoder_start_token_id: int | None = None,
        explicit_masks: bool = False,
        **shaping: Unpack[Shaping],
    ) -> None:
        super().__init__(tokenizer, **shaping)
        self.target = Specials.of(tokenizer if target_tokenizer is None else target_tokenizer, target=True)
        self.explicit_masks, self.decoder_start_token_id = explicit_masks, decoder_start_token_id
        if explicit_masks and decoder_start_token_id is None:
            if self.target.bos is None:
                raise ValueError("explicit_masks needs a target tokenizer with a BOS, or decoder_start_token_id.")
            self.decoder_start_token_id = self.target.bos

    def collate(self, columns: BatchColumns) -> Batch:
        inputs = self.inputs_of(columns)
        self.refuse_packed(inputs)
        inputs.columns.pop("position_ids", None)
        inputs, labels = self.cut(inputs, self._labels_of(columns))
        source, target = self.layout(inputs), self.layout(labels, "right")
        batch = self.padded(inputs, source) | self.padded(labels, target)
        if (start := self.decoder_start_token_id) is not None:
            shifted = np.empty(target.shape, np.int64)
            shifted[:, :1], shifted[:, 1:] = start, batch["labels"][:, :-1]
            shifted[shifted == IGNORED] = self.target.padding
            batch["decoder_input_ids"] = shifted
        if self.explicit_masks:
            batch["decoder_input_ids"][~target.real] = self.target.padding
            batch["encoder_mask"] = source.real[:, None, None, :]
            batch["decoder_mask"] = target.real[:, None, None, :] & np.tri(target.shape[1], dtype=bool)
        return batch | {name: row_values(columns, name) for name in columns if not holds_lists(columns[name])}

    def _labels_of(self, columns: BatchColumns) -> TokenSequence:
        """Without earlier padding, and without a first token that is the start id."""
        if "labels" not in columns:
            raise ValueError("Seq2SeqCollator needs labels. Make the rows with apply(dataset, TokenizePairs(...)).")
        members = {"labels": as_ragged(columns, "labels")}
        for name, owner in self.columns.per_token.items():
            if owner == "labels":
                self.columns.readings_of(name, rows := as_numbers(columns, name), members)
                members[name] = rows
        members = TokenSequence.of_labels("labels", members).columns
        if self.decoder_start_token_id is not None:
            repeated = members["labels"].first(-1) == self.decoder_start_token_id
            if repeated.any():
                members = {
                    name: rows.spans(rows.starts + repeated, rows.lengths - repeated) for name, rows in members.items()
                }
        return TokenSequence("labels", members)
