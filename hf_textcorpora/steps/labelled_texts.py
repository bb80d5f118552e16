"""Steps for classification: a text or a pair in the tokenizer's own template, and its label as a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel
from tokenizers import Encoding

from hf_textcorpora.core.ragged import Ragged, one_chunk
from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import name_row
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.steps.tokenizing import OnUnknown, Tokenizing
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.specials import PLACEHOLDER, FastTokenizer, backend_of


def spelled_labels(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """As text without outer spaces. An empty one is null."""
    if pa.types.is_nested(column.type):
        raise ValueError(f"Classification takes one label per row, and these have the type {column.type}.")
    words = pc.utf8_trim_whitespace(one_chunk(column).cast(pa.string()))
    return pc.if_else(pc.equal(words, ""), None, words)


class NumberLabels(ColumnStep):
    """Writes `labels`: the place of each label among `names`, or a float if there are none.

    `own_names` are those of a column that is a `ClassLabel` already, where -1 means no label.
    """

    def __init__(self, column: str, names: Sequence[str] | None, own_names: Sequence[str] | None) -> None:
        self.column, self.names, self.own_names = column, names and list(names), own_names and list(own_names)

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.column]

    @property
    def features(self) -> Mapping[str, Any]:
        return {"labels": ClassLabel(names=self.names)} if self.names else {}

    def change(self, table: pa.Table, context: Context) -> Change:
        given = one_chunk(table[self.column])
        if self.own_names:
            given = pa.array(self.own_names).take(pc.if_else(pc.less(given, 0), None, given))
        words = spelled_labels(given)
        if self.names is None:
            labels = words.cast(pa.float32())
            labels = pc.if_else(pc.is_finite(labels), labels, None)
        else:
            labels = pc.index_in(words, pa.array([name.strip() for name in self.names])).cast(pa.int64())
            if (row := pc.index(pc.and_(labels.is_null(), words.is_valid()), True).as_py()) >= 0:
                raise ValueError(
                    f"Column {self.column!r}, {name_row(row, context.first_row)}: the label "
                    f"'{printable(words[row].as_py()[:40])}' is not among label_names."
                )
        context.counts.add("rows with no label dropped", labels.null_count)
        rest = table.drop_columns(self.column).append_column("labels", labels)
        rest = rest.filter(labels.is_valid()) if labels.null_count else rest
        return Change(dict(zip(rest.column_names, rest.columns, strict=True)), replaces_all=True)


class TokenizeTogether(Tokenizing):
    """Gives each row what `tokenizer(text, text_pair, truncation=True, max_length=...)` gives."""

    def __init__(
        self, tokenizer: FastTokenizer, columns: Sequence[str], max_length: int | None, on_unknown: OnUnknown
    ) -> None:
        self.columns, self.on_unknown, self._encoders = list(columns), on_unknown, [Encoder(tokenizer)]
        self._limit(max_length, "truncate")
        self._has_types = len(columns) > 1 and "token_type_ids" in tokenizer.model_input_names
        self._cuts_left = tokenizer.truncation_side == "left"
        self._template = _template_of(tokenizer, len(columns))
        self._room = (max_length or 1 << 30) - len(self._template) + len(columns)
        if self._room < len(columns):
            raise ValueError(f"max_length={max_length} leaves no room for text after adding the special tokens.")

    @property
    def text_paths(self) -> Sequence[str]:
        return self.columns

    @property
    def id_columns(self) -> Sequence[str]:
        return ["input_ids"]

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        sides = [self._read(self._encoders[0], table, path, context)[1] for path in self.columns]
        lengths, room = np.array([side.lengths for side in sides]), self._room
        self._count_cuts(lengths.sum(0) > room, " and ".join(self.columns), context)
        # The longer text gives way first, and keeps the odd token if both must.
        is_longer = np.array([lengths[0] > lengths[-1], lengths[0] <= lengths[-1]])[-len(sides) :]
        share = room if len(sides) == 1 else np.maximum(room - lengths[::-1], room // 2 + is_longer * (room % 2))
        kept = np.minimum(lengths, share)
        texts = {
            PLACEHOLDER - place: side.spans(side.starts + (side.lengths - size) * self._cuts_left, size)
            if (size < side.lengths).any()
            else side
            for place, (side, size) in enumerate(zip(sides, kept, strict=True))
        }
        columns = {"input_ids": Ragged.join(*(texts.get(token, [token]) for token, _ in self._template))}
        if self._has_types:
            sizes = np.stack(
                [texts[token].lengths if token in texts else np.ones(len(table), int) for token, _ in self._template], 1
            )
            types = np.tile(np.array([kind for _, kind in self._template], np.int8), len(table)).repeat(sizes.ravel())
            columns["token_type_ids"] = columns["input_ids"].with_values(types)
        return Change({name: rows.to_arrow() for name, rows in columns.items()})


def _template_of(tokenizer: FastTokenizer, sides: int) -> list[tuple[int, int]]:
    """Each id of the template with its type. The texts stand at `PLACEHOLDER` and the number below it."""
    texts, processor = [Encoding() for _ in range(sides)], backend_of(tokenizer).post_processor
    for side, text in enumerate(texts):
        text.pad(1, pad_id=PLACEHOLDER - side, pad_type_id=side)
    whole = processor.process(*texts) if processor else Encoding.merge(texts)
    return list(zip(whole.ids, whole.type_ids, strict=True))
