"""What the tokenizing steps share: encoding a column, counting unknown tokens, and cutting rows to fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.step import Context, Step
from hf_textcorpora.tables import name_row, text_at
from hf_textcorpora.tokenization.cutting import cut_rows
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.engines.characters import UnknownCharacter
from hf_textcorpora.tokenization.unknowns import unknown_spellings

RETRAIN = 'Train one on this text, with train_tokenizer or with tokenizer="train" in prepare and export.'


class NotCovered(ValueError):
    """The tokenizer has no id for some of the text."""


def encode_column(encoder: Encoder, texts: pa.Array, path: str, first_row: int | None) -> Ragged:
    try:
        return encoder.encode(texts)
    except UnknownCharacter as error:
        character = error.args[0]
        row = name_row(pc.index(pc.match_substring(texts, character), True).as_py(), first_row)
        raise NotCovered(
            f"Column {path!r}, {row}: the tokenizer has no id for {character!r} (U+{ord(character):04X}), and no "
            f"unknown token. {RETRAIN}"
        ) from None


class Tokenizing(Step):
    max_length: int | None
    on_unknown = "count"
    _encoders: Sequence[Encoder]

    def begin(self) -> None:
        for encoder in self._encoders:
            encoder.refresh()

    def settings(self) -> dict[str, Any]:
        names = dict.fromkeys(encoder.engine_name for encoder in self._encoders)
        return super().settings() | {"engine": " and ".join(names) or "ids"}

    def _encode(self, encoder: Encoder, table: pa.Table, path: str, context: Context) -> tuple[pa.Array, Ragged]:
        texts = text_at(table, path, context.first_row)
        ids = encode_column(encoder, texts, path, context.first_row)
        unknown = encoder.count_unknown(texts, ids)
        if unknown and self.on_unknown == "error":
            examples = ", ".join(repr(text[:20]) for text, _ in unknown_spellings(encoder, texts, ids).most_common(3))
            raise NotCovered(f"The tokenizer does not cover column {path!r}: it lacks {examples}. {RETRAIN}")
        context.tally.add(f"unknown tokens in {path}", unknown)
        return texts, ids

    def _room(self, specials: int, least: int = 1) -> int:
        """How many ids of text a row may have."""
        if self.max_length is None:
            return np.iinfo(np.int32).max
        if self.max_length - specials < least:
            raise ValueError(f"max_length={self.max_length} leaves no room for text beside {specials} special tokens.")
        return self.max_length - specials

    def _truncate(
        self, encoder: Encoder | None, texts: pa.Array, ids: Ragged, room: Any, path: str, context: Context
    ) -> Ragged:
        if not (over := np.count_nonzero(ids.lengths > room)):
            return ids
        context.tally.add(f"rows of {path} cut to fit max_length={self.max_length}", over)
        return cut_rows(encoder, texts, ids, room, keep_tails=False)[0]
