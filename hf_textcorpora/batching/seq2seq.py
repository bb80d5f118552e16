"""`Seq2SeqCollator`."""

from typing import Any, Unpack

import numpy as np

from hf_textcorpora.batching.collator import Collator, Columns, Shaping, as_ragged
from hf_textcorpora.batching.plain import row_values
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import IGNORED, closing_counts, cut
from hf_textcorpora.tokenization.specials import Specials


class Seq2SeqCollator(Collator):
    """With a start id of 2, input_ids [2, 7, 3] and labels [2, 8, 9, 3] become

        input_ids [2, 7, 3]    decoder_input_ids [2, 8, 9]    labels [8, 9, 3]    and an attention_mask

    With no start id the labels stay whole, and the model shifts them. The target is always padded on the right.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        target_tokenizer: Any = None,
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

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = self.tokens(columns)["input_ids"]
        if "labels" not in columns:
            raise ValueError("Seq2SeqCollator needs labels. Make the rows with apply(dataset, TokenizePairs(...)).")
        labels, start = self._labels(columns), self.decoder_start_token_id
        if self.length is not None:
            self.count_cuts(int(np.count_nonzero(np.maximum(ids.lengths, labels.lengths) > self.length)))
            ids = cut(ids, self.length, closing_counts(ids, self.specials))
            labels = cut(labels, self.length, closing_counts(labels, self.target))
        source = self.input_layout(ids, columns)
        target = self.layout(labels, "right")
        batch = self.inputs(ids, source, position_offset=None) | {"labels": target.pad(labels.values, IGNORED)}
        if start is not None:
            shifted = np.empty(target.shape, np.int64)
            shifted[:, :1], shifted[:, 1:] = start, batch["labels"][:, :-1]
            shifted[shifted == IGNORED] = self.target.padding
            batch["decoder_input_ids"] = shifted
        if self.explicit_masks:
            batch["decoder_input_ids"][~target.real] = self.target.padding
            batch["encoder_mask"] = source.real[:, None, None, :]
            batch["decoder_mask"] = target.real[:, None, None, :] & np.tri(target.shape[1], dtype=bool)
        return batch | row_values(columns)

    def _labels(self, columns: Columns) -> Ragged:
        """Without earlier padding, and without a first token that is the start id."""
        labels = as_ragged(columns, "labels")
        if labels.values.min(initial=0) == IGNORED:
            scored = labels.with_values(labels.positions()).filter(labels.values != IGNORED)
            labels = labels.spans(labels.starts + scored.first(0), scored.last(-1) + 1 - scored.first(0))
        if self.decoder_start_token_id is not None:
            repeated = labels.first(-1) == self.decoder_start_token_id
            if repeated.any():
                return labels.spans(labels.starts + repeated, labels.lengths - repeated)
        return labels
