"""`TokenizePairs`: a source and a target, for encoder-decoder models."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.tables import text_at
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import Tokenizing, labels_beside
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer, is_python_only


class TokenizePairs(Tokenizing):
    """Tokenizes a source into `input_ids` and a target into `labels`, for encoder-decoder models.

    Args:
        tokenizer: A `transformers` tokenizer.
        source: The source column, or a dotted path such as "translation.en".
        target: The target column, or a dotted path.
        target_tokenizer: The tokenizer for the target, if it is a different one.
        max_length: The maximum number of tokens on each side.
        overflow: What to do with a longer pair: "truncate" it, "drop" it, or raise an "error". A truncated source keeps
            its end token, and a truncated target does not.
        append_eos: If True, add an end token to each side that does not already get one.
        prefix: Text to put before each source, such as "translate English to French: ".
        output: The name of the column of ids. With "back_ids", the labels are named `back_labels`.

    Example:
        >>> rows = Dataset.from_dict({"translation": [{"en": "the", "fr": "aer"}]})
        >>> apply(rows, TokenizePairs(load_tokenizer("ptb"))).to_dict()
        {'input_ids': [[32, 24]], 'labels': [[0, 24]]}
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        source: str = "translation.en",
        target: str = "translation.fr",
        *,
        target_tokenizer: "FastTokenizer | None" = None,
        max_length: int | None = None,
        overflow: Literal["truncate", "drop", "error"] = "truncate",
        append_eos: bool = False,
        prefix: str = "",
        output: str = "input_ids",
    ) -> None:
        self.source, self.target, self.append_eos, self.prefix = source, target, append_eos, prefix
        self.output, self._labels = output, labels_beside(output)
        self._limit(max_length, overflow, ("truncate", "drop", "error"))
        self._encoders = [Encoder(tokenizer)]
        if target_tokenizer is not None or getattr(tokenizer, "tgt_lang", None) or is_python_only(tokenizer):
            self._encoders.append(Encoder(tokenizer if target_tokenizer is None else target_tokenizer, target=True))

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.source, self.target]

    @property
    def id_columns(self) -> Sequence[str]:
        return [self.output, self._labels]

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        source_encoder, target_encoder = self._encoders[0], self._encoders[-1]
        around_source, around_target = (
            Frame.of(encoder.specials, append_eos=self.append_eos) for encoder in (source_encoder, target_encoder)
        )
        source_room, target_room = around_source.room(self.max_length), around_target.room(self.max_length)
        sources = text_at(table, self.source, context.first_row)
        sources = pc.binary_join_element_wise(self.prefix, sources, "") if self.prefix else sources
        source = self._encode(source_encoder, sources, self.source, context)
        targets, target = self._read(target_encoder, table, self.target, context)
        source_fits = self._rows_that_fit(source.lengths, source_room, self.source, context)
        target_fits = self._rows_that_fit(target.lengths, target_room, self.target, context)
        if self.overflow == "truncate":
            self._count_cuts(~source_fits, self.source, context)
            self._count_cuts(~target_fits, self.target, context)
            source = self._truncate(source_encoder, sources, source, source_room)
            target = self._truncate(target_encoder, targets, target, target_room + around_target.closing_size)
        columns = {
            self.output: around_source.around(source),
            self._labels: around_target.around_target(target, target_fits),
        }
        return self._without_long_rows(columns, (source_fits & target_fits) | (self.overflow == "truncate"), context)

    def share_of_targets_kept(self, table: pa.Table) -> np.ndarray:
        """For each row, the share of its target's tokens that fit."""
        encoder = self._encoders[-1]
        frame, texts = Frame.of(encoder.specials, append_eos=self.append_eos), text_at(table, self.target)
        ids = encoder.encode(texts)
        kept = self._truncate(encoder, texts, ids, frame.room(self.max_length) + frame.closing_size)
        return kept.lengths.clip(min=1) / ids.lengths.clip(min=1)
