"""`TokenizePairs`: a source and a target, for encoder-decoder models."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from hf_textcorpora.arguments import check_count
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import Tokenizing
from hf_textcorpora.tokenization.encoder import Encoder


class TokenizePairs(Tokenizing):
    """`input_ids` from the source and `labels` from the target. A side that is cut keeps its special tokens."""

    def __init__(
        self,
        tokenizer: Any,
        source: str = "translation.en",
        target: str = "translation.fr",
        *,
        target_tokenizer: Any = None,
        max_length: int | None = None,
        append_eos: bool = False,
    ) -> None:
        check_count("max_length", max_length, optional=True)
        self.source, self.target, self.max_length, self.append_eos = source, target, max_length, append_eos
        self._encoders = [Encoder(tokenizer)]
        if target_tokenizer is not None or getattr(tokenizer, "tgt_lang", None):
            self._encoders.append(Encoder(tokenizer if target_tokenizer is None else target_tokenizer, target=True))

    @property
    def reads(self) -> Sequence[str]:
        return [self.source, self.target]

    def change(self, table: pa.Table, context: Context) -> Change:
        columns = {}
        for output, path, side in (("input_ids", self.source, 0), ("labels", self.target, -1)):
            encoder = self._encoders[side]
            prefix, suffix = encoder.specials.prefix, encoder.specials.suffix
            if self.append_eos and (end := encoder.specials.required_end("append_eos")) not in suffix:
                suffix = (*suffix, end)
            texts, ids = self._encode(encoder, table, path, context)
            ids = self._truncate(encoder, texts, ids, self._room(len(prefix) + len(suffix)), path, context)
            columns[output] = Ragged.join(prefix, ids, suffix).to_arrow()
        return Change(columns)
