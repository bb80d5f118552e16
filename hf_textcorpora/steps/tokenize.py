"""Text to ids: one column, a source and a target, or a post and a response."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import IGNORED
from hf_textcorpora.steps.step import Change, Context, Step
from hf_textcorpora.tables import name_row, text_at
from hf_textcorpora.tokenization.cutting import cut_rows
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.engines.characters import UnknownCharacter

UNKNOWN_TOKENS = "unknown tokens"


class _Tokenizing(Step):
    """What the three steps share."""

    max_length: int | None
    _encoders: Sequence[Encoder]

    def begin(self) -> None:
        for encoder in self._encoders:
            encoder.refresh()

    def settings(self) -> dict[str, Any]:
        names = dict.fromkeys(encoder.engine_name for encoder in self._encoders)
        return super().settings() | {"engine": " and ".join(names) or "ids"}

    def _encode(self, encoder: Encoder, table: pa.Table, path: str, context: Context) -> tuple[pa.Array, Ragged]:
        texts = text_at(table, path, context.first_row)
        try:
            ids = encoder.encode(texts)
        except UnknownCharacter as error:
            character = error.args[0]
            row = name_row(pc.index(pc.match_substring(texts, character), True).as_py(), context.first_row)
            raise ValueError(
                f"Column {path!r}, {row}: the tokenizer has no id for {character!r} (U+{ord(character):04X}), and no "
                "unknown token. Train one on this text with train_tokenizer."
            ) from None
        context.tally.add(f"{UNKNOWN_TOKENS} in {path}", encoder.count_unknown(texts, ids))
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


class Tokenize(_Tokenizing):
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
    ) -> None:
        check_count("max_length", max_length, optional=True)
        check_choice("overflow", overflow, ("split", "truncate", "error"))
        if tokenizer is None and append_eos:
            raise ValueError("append_eos needs a tokenizer, to know the end token.")
        self.column, self.output, self.append_eos = column, output, append_eos
        self.max_length, self.overflow = max_length, overflow
        self._encoders = [] if tokenizer is None else [Encoder(tokenizer)]
        self._frame()

    @property
    def reads(self) -> Sequence[str]:
        return [self.column]

    @property
    def splits_rows(self) -> bool:  # type: ignore[override]
        return self.max_length is not None and self.overflow == "split"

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


class TokenizePairs(_Tokenizing):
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


class TokenizeDialog(_Tokenizing):
    """Post, separator, response, end token, with the loss on the last two.

    post [5, 6], response [7]  ->  input_ids [5, 6, sep, 7, eos], labels [-100, -100, -100, 7, eos]

    To fit `max_length` the post loses its start. Only a response that cannot fit at all loses its end.
    """

    def __init__(
        self, tokenizer: Any, post: str = "post", response: str = "response", *, max_length: int | None = None
    ) -> None:
        check_count("max_length", max_length, optional=True)
        self.post, self.response, self.max_length = post, response, max_length
        self._encoders = [Encoder(tokenizer)]
        self._frame()

    @property
    def reads(self) -> Sequence[str]:
        return [self.post, self.response]

    def _frame(self) -> tuple[tuple[int, ...], int, int, int]:
        """The ids before the post, the separator, the end token, and the room for text."""
        specials = self._encoders[0].specials
        end = specials.required_end("TokenizeDialog")
        separator = end if specials.sep is None else specials.sep
        return specials.prefix, separator, end, self._room(len(specials.prefix) + 2, least=2)

    def change(self, table: pa.Table, context: Context) -> Change:
        encoder = self._encoders[0]
        prefix, separator, end, room = self._frame()
        _, post = self._encode(encoder, table, self.post, context)
        texts, response = self._encode(encoder, table, self.response, context)
        # Beside a response that must be cut anyway, the post keeps up to a quarter of the row.
        reserved = np.minimum(post.lengths, np.where(response.lengths < room, 1, max(room // 4, 1)))
        response = self._truncate(encoder, texts, response, room - reserved, self.response, context)
        kept = np.minimum(post.lengths, room - response.lengths)
        if over := np.count_nonzero(kept < post.lengths):
            context.tally.add(f"rows of {self.post} cut to fit max_length={self.max_length}", over)
            post = post.spans(post.offsets[1:] - kept, kept)
        unscored = post.with_values(np.full(len(post.values), IGNORED, np.int32))
        ids = Ragged.join(prefix, post, [separator], response, [end])
        labels = Ragged.join([IGNORED] * (len(prefix) + 1), unscored, response, [end])
        return Change({"input_ids": ids.to_arrow(), "labels": labels.to_arrow()})
