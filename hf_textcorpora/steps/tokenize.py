"""`Tokenize`: one column of text to ids."""

import re
from collections.abc import Sequence
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.columns import Columns, RowColumns, TokenColumns
from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.core.tables import name_row, text_at
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import OnUnknown, Overflow, Tokenizing, at_places
from hf_textcorpora.tokenization.cutting import cut_rows
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer


class Tokenize(Tokenizing):
    """Tokenizes a text column. The ids equal `tokenizer(text)["input_ids"]`, but are computed much faster.

    Args:
        tokenizer: A `transformers` tokenizer. With None, the text is read as ids that are separated by spaces.
        column: The text column, or a dotted path such as "translation.en".
        output: The name of the column of ids.
        append_eos: If True, add an end token to each text that does not already get one.
        max_length: The maximum number of tokens per row, including special tokens.
        overflow: What to do with a longer row: "split" it at spaces into several rows, "truncate" it, "drop" it, or
            raise an "error".
        on_unknown: Whether to "count" unknown tokens or to raise an "error".
        add_special_tokens: If False, do not add the tokenizer's special tokens, such as BOS and EOS.
        token_columns: Extra columns that have one value per token. They are split or truncated with the ids.
        row_columns: List columns that describe the whole row. Each part of a split row gets a copy.

    Example:
        >>> step = Tokenize(load_tokenizer("ptb"), max_length=3)
        >>> apply(Dataset.from_dict({"text": ["the aer the"]}), step).to_dict()
        {'input_ids': [[32, 0, 24], [32, 24]]}
    """

    def __init__(
        self,
        tokenizer: "FastTokenizer | None",
        column: str = "text",
        *,
        output: str = "input_ids",
        append_eos: bool = False,
        max_length: int | None = None,
        overflow: Overflow = "split",
        on_unknown: OnUnknown = "count",
        add_special_tokens: bool = True,
        token_columns: TokenColumns = (),
        row_columns: RowColumns = (),
    ) -> None:
        check_choice("on_unknown", on_unknown, get_args(OnUnknown))
        if tokenizer is None and append_eos:
            raise ValueError("append_eos needs a tokenizer, to know the end token.")
        self.column, self.output, self.append_eos = column, output, append_eos
        self._limit(max_length, overflow)
        self.on_unknown, self._template = on_unknown, add_special_tokens
        self._columns = Columns(token_columns, row_columns)
        self._encoders = [] if tokenizer is None else [Encoder(tokenizer)]
        self._frame().room(max_length)

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.column]

    @property
    def id_columns(self) -> Sequence[str]:
        return [self.output]

    def _frame(self) -> Frame:
        if not self._encoders:
            return Frame()
        return Frame.of(self._encoders[0].specials, template=self._template, append_eos=self.append_eos)

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        frame, texts = self._frame(), text_at(table, self.column, context.first_row)
        encoder = self._encoders[0] if self._encoders else None
        ids = self._encode(encoder, texts, self.column, context) if encoder else _parse_ids(texts, self.column, context)
        if self.max_length is None:
            return Change({self.output: frame.around(ids).to_arrow()})
        room = frame.room(self.max_length)
        # A text that brings its own end token needs no place for another.
        rooms = room + (frame.brings_end(ids) & (ids.lengths == room + 1))
        if self.overflow in ("drop", "error"):
            fits = self._rows_that_fit(ids.lengths, rooms, self.column, context)
            return self._without_long_rows({self.output: frame.around(ids)}, fits, context)
        # Asked even if no row is too long, since the first rows may be the only ones that tell what a column is.
        over = ids.lengths > rooms
        tags = self._token_columns(table, lambda: frame.around(ids), over.any(), context)
        if not over.any():
            return Change({self.output: frame.around(ids).to_arrow()})
        splits = self.overflow == "split"
        self._count_cuts(over, self.column, context, "split" if splits else "cut")
        parts, rows, starts = cut_rows(encoder, texts, ids, rooms, keep_tails=splits)
        ended = np.append(rows[1:] != rows[:-1], True) if splits else ~over
        framed = frame.around(parts, ended)
        columns = {self.output: framed.to_arrow()}
        if tags:
            # Each part has the row's opening tokens, its own span of the text, and some of the closing tokens.
            first, opening = frame.around(ids).starts[rows], np.full(len(rows), len(frame.prefix))
            origins = np.stack([first, first + opening + starts, first + opening + ids.lengths[rows]], 1).ravel()
            sizes = np.stack([opening, parts.lengths, framed.lengths - opening - parts.lengths], 1).ravel()
            places = framed.with_values(span_indices(origins, sizes, offsets_of(sizes)))
            columns |= {name: at_places(column, places) for name, column in tags.items()}
        return Change(columns, rows if splits else None)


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
