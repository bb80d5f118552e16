"""What the tokenizing steps share: encoding a column, counting unknown tokens, and rows that do not fit."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.columns import Columns, ambiguous
from hf_textcorpora.core.ragged import FixedSize, Ragged, is_list, one_chunk
from hf_textcorpora.core.sequences import is_ids, is_labels
from hf_textcorpora.core.tables import name_row, text_at
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.tokenization.cutting import cut_rows
from hf_textcorpora.tokenization.encoder import Encoder, unknown_spellings
from hf_textcorpora.tokenization.engines.engine import UnknownCharacter

Overflow = Literal["split", "truncate", "drop", "error"]
OnUnknown = Literal["count", "error"]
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


def labels_beside(output: str) -> str:
    """`labels` for `input_ids`, and `chosen_labels` for `chosen_ids` or `chosen_input_ids`."""
    if not is_ids(output):
        raise ValueError(f'output names a column of ids, such as "chosen_ids", and not {output!r}.')
    return f"{output.removesuffix('ids').removesuffix('input_')}labels"


class Tokenizing(ColumnStep):
    makes_ids = True
    on_unknown = "count"
    _encoders: Sequence[Encoder]
    _columns: Columns

    def _limit(self, max_length: int | None, overflow: Overflow, choices: Sequence[str] = get_args(Overflow)) -> None:
        check_count("max_length", max_length, optional=True)
        check_choice("overflow", overflow, choices)
        self.max_length, self.overflow = max_length, overflow

    @property
    def splits_rows(self) -> bool:  # type: ignore[override]
        return self.max_length is not None and self.overflow == "split"

    def with_overflow(self, overflow: Overflow) -> Self:
        """This step with another `overflow`, sharing its engines."""
        twin = copy.copy(self)
        twin.overflow = overflow
        return twin

    def begin(self) -> None:
        for encoder in self._encoders:
            encoder.refresh()

    def _settings(self) -> dict[str, Any]:
        names = dict.fromkeys(encoder.engine_name for encoder in self._encoders)
        return super()._settings() | {"engine": " and ".join(names) or "ids"}

    def change(self, table: pa.Table, context: Context) -> Change:
        for name in self.id_columns:
            if name in table.column_names and name not in (self.text_paths or ()):
                if is_labels(name):
                    raise ValueError(
                        f"{type(self).__name__} would overwrite the column {name!r}. "
                        f"Remove or rename that column, or choose "
                        'other outputs, as in output="chosen_ids".'
                    )
                context.counts.add(f"rows whose earlier {name} were replaced", len(table))
        return self._tokenized(table, context)

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        raise NotImplementedError

    def _encode(self, encoder: Encoder, texts: pa.Array, path: str, context: Context) -> Ragged:
        ids = encode_column(encoder, texts, path, context.first_row)
        unknown = encoder.count_unknown(texts, ids)
        if unknown and self.on_unknown == "error":
            examples = ", ".join(repr(text[:20]) for text, _ in unknown_spellings(encoder, texts, ids).most_common(3))
            raise NotCovered(f"The tokenizer does not cover column {path!r}: it lacks {examples}. {RETRAIN}")
        context.counts.add(f"unknown tokens in {path}", unknown)
        count_dropped_bytes(encoder, texts, path, context)
        return ids

    def _read(self, encoder: Encoder, table: pa.Table, path: str, context: Context) -> tuple[pa.Array, Ragged]:
        texts = text_at(table, path, context.first_row)
        return texts, self._encode(encoder, texts, path, context)

    def _rows_that_fit(self, sizes: np.ndarray, room: Any, path: str, context: Context) -> np.ndarray:
        """For `overflow="drop"` and `"error"`."""
        over = (sizes > room).nonzero()[0]
        if len(over) and self.overflow == "error":
            raise ValueError(
                f"Column {path!r}, {name_row(over[0], context.first_row)}: {sizes[over[0]]:,} tokens of "
                f'text do not fit max_length={self.max_length}. Pass another overflow, such as "truncate" or "drop".'
            )
        return sizes <= room

    def _without_long_rows(self, columns: dict[str, Ragged], fits: np.ndarray, context: Context) -> Change:
        context.counts.add(f"rows dropped for being over max_length={self.max_length}", np.count_nonzero(~fits))
        rows = None if fits.all() else fits.nonzero()[0]
        return Change(
            {name: (ids if rows is None else ids.take(rows)).to_arrow() for name, ids in columns.items()}, rows
        )

    def _truncate(self, encoder: Encoder, texts: pa.Array, ids: Ragged, room: Any) -> Ragged:
        """Without the frame. `room` may be a number for each row."""
        return cut_rows(encoder, texts, ids, room, keep_tails=False).parts if (ids.lengths > room).any() else ids

    def _count_cuts(self, over: np.ndarray, path: str, context: Context, how: str = "cut") -> None:
        context.counts.add(f"rows of {path} {how} to fit max_length={self.max_length}", np.count_nonzero(over))

    def _token_columns(
        self, table: pa.Table, uncut: Callable[[], Ragged], cutting: bool, context: Context
    ) -> dict[str, pa.Array]:
        """The input's columns that have a value for each token of the uncut rows, and so must be cut with them."""
        self._columns.refuse_missing(table.column_names)
        output, skipped = self.id_columns[0], {*context.unwanted, *self.id_columns, *self._columns.per_row}
        names = [field.name for field in table.schema if is_list(field.type) and field.name not in skipped]
        others = {
            name: _lengths_of(table[name]) for name in names if is_ids(name) and name not in self._columns.per_token
        }
        if len(names) == len(others):
            return {}
        sequences, found = {output: uncut()} | others, {}
        for name in (name for name in names if name not in others):
            readings = self._columns.readings_of(name, _lengths_of(table[name]), sequences, strict=cutting)
            if len(readings) > 1 and cutting:
                raise ambiguous(name)
            if readings == [output]:
                found[name] = one_chunk(table[name])
        return found


def _lengths_of(column: pa.ChunkedArray) -> Ragged:
    """Rows of the same lengths, with no values but the type of one. A null is an empty row."""
    kind = FixedSize if pa.types.is_fixed_size_list(column.type) else Ragged
    values = np.empty(0, float if pa.types.is_floating(column.type.value_type) else int)
    return kind.from_lengths(values, pc.list_value_length(column).fill_null(0).to_numpy())


def at_places(column: pa.Array, places: Ragged) -> pa.Array:
    """A list column's values at these flat indices, in the rows of `places`."""
    return pa.ListArray.from_arrays(pa.array(places.offsets, pa.int32()), column.flatten().take(places.values))


def count_dropped_bytes(encoder: Encoder, texts: pa.Array, path: str, context: Context) -> None:
    dropped = encoder.count_dropped_bytes(texts)
    context.counts.add(f"bytes of {path} dropped because the tokenizer has no token for them", dropped)
