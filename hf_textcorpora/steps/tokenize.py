"""`Tokenize`: one column of text to ids."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import Tokenizing
from hf_textcorpora.tables import name_row, text_at
from hf_textcorpora.tokenization.cutting import cut_rows
from hf_textcorpora.tokenization.encoder import Encoder


class Tokenize(Tokenizing):
    """`tokenizer(text)["input_ids"]` for each row. With no tokenizer, the text is ids with spaces between them.

    With one id a character, `max_length=6` splits "abc de fgh" into "abc de" and "fgh".
    """

    def __init__(
        self,
        tokenizer: Any,
        column: str = "text",
        *,
        output: str = "input_ids",
        append_eos: bool = False,
        max_length: int | None = None,
        overflow: str = "split",
        on_unknown: str = "count",
    ) -> None:
        check_choice("on_unknown", on_unknown, ("count", "error"))
        check_count("max_length", max_length, optional=True)
        check_choice("overflow", overflow, ("split", "truncate", "error"))
        if tokenizer is None and append_eos:
            raise ValueError("append_eos needs a tokenizer, to know the end token.")
        self.column, self.output, self.append_eos = column, output, append_eos
        self.max_length, self.overflow, self.on_unknown = max_length, overflow, on_unknown
        self.splits_rows = max_length is not None and overflow == "split"
        self._encoders = [] if tokenizer is None else [Encoder(tokenizer)]
        self._frame()

    @property
    def reads(self) -> Sequence[str]:
        return [self.column]

    def _frame(self) -> tuple[tuple[int, ...], tuple[int, ...], int | None, int]:
        """The template's ids, the end token still to add, and the room for text."""
        if not self._encoders:
            return (), (), None, self._room(0)
        specials = self._encoders[0].specials
        end = specials.required_end("append_eos") if self.append_eos else None
        end = None if end in specials.suffix else end
        room = self._room(len(specials.prefix) + len(specials.suffix) + (end is not None))
        return specials.prefix, specials.suffix, end, room

    def change(self, table: pa.Table, context: Context) -> Change:
        prefix, suffix, end, room = self._frame()
        encoder = self._encoders[0] if self._encoders else None
        if encoder is None:
            texts = text_at(table, self.column, context.first_row)
            ids = _parse_ids(texts, self.column, context)
        else:
            texts, ids = self._encode(encoder, table, self.column, context)
        rows = None
        if self.max_length is not None:
            # A text that brings its own end token needs no place for another.
            spare = 0 if end is None or suffix else (ids.last(-1) == end) & (ids.lengths == room + 1)
            ids, rows = self._fit(encoder, texts, ids, room + spare, context)
        ids = Ragged.join(prefix, ids, suffix)
        if end is not None:
            lacking = ids.last(-1) != end
            ids = Ragged.join(ids, Ragged.from_lengths(np.full(lacking.sum(), end), lacking))
        return Change({self.output: ids.to_arrow()}, rows)

    def _fit(
        self, encoder: Encoder | None, texts: pa.Array, ids: Ragged, room: Any, context: Context
    ) -> tuple[Ragged, np.ndarray | None]:
        over = (ids.lengths > room).nonzero()[0]
        if not len(over):
            return ids, None
        if self.overflow == "error":
            raise ValueError(
                f"Column {self.column!r}, {name_row(over[0], context.first_row)}: {ids.lengths[over[0]]:,} tokens of "
                f'text do not fit max_length={self.max_length}. Pass overflow="split" or "truncate".'
            )
        if self.overflow == "truncate":
            return self._truncate(encoder, texts, ids, room, self.column, context), None
        context.tally.add(f"rows of {self.column} split to fit max_length={self.max_length}", len(over))
        return cut_rows(encoder, texts, ids, room, keep_tails=True)


def _parse_ids(texts: pa.Array, path: str, context: Context) -> Ragged:
    good = pc.match_substring_regex(texts, r"^\s*(\d{1,9}(\s+|$))*$")
    if (row := pc.index(good, False).as_py()) >= 0:
        word = next((word for word in texts[row].as_py().split() if not re.fullmatch("[0-9]{1,9}", word)), "")
        raise ValueError(
            f"Column {path!r}, {name_row(row, context.first_row)}: {word[:40]!r} is not an id. "
            "Tokenize(None, ...) reads ids with spaces between them; text needs a tokenizer."
        )
    cells = pc.ascii_split_whitespace(texts)
    words = cells.flatten()
    filled = np.asarray(pc.not_equal(words, ""))
    places = Ragged.from_lengths(filled, pc.list_value_length(cells).to_numpy()).filter(filled)
    return places.with_values(words.filter(filled).cast(pa.int32()).to_numpy())
