"""The `Dataset` that `apply` returns. It hands batches to a `DataLoader` fast, and guards what training relies on."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets import Dataset

from hf_textcorpora.batching.row_index import RowIndex
from hf_textcorpora.batching.rows import BatchColumns, Rows, holds_ids
from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.datasets_internals import is_unformatted, rebuilt_as, row_order
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import EDGES, TARGET_MASKS, TokenSequence

# An index is built over all stored rows, which a smaller selection of them would not repay.
SMALLEST_SHARE = 0.01


class TokenDataset(Dataset):
    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return dataset if type(dataset) is cls else rebuilt_as(cls, dataset)

    def as_columns(self) -> "TokenDataset":
        """The same dataset, for a `DataLoader` whose collator is one of ours.

        Its batches are columns and not rows, which spares making a Python object of each token.
        """
        return ColumnDataset.of(self)

    def select(self, *args: Any, **kwargs: Any) -> Self:
        """As `Dataset.select`. `shuffle`, `sort`, `shard` and `train_test_split` all end here."""
        return self.of(super().select(*args, **kwargs))

    def map(self, *args: Any, **kwargs: Any) -> Self:
        """As `Dataset.map`."""
        return self.of(super().map(*args, **kwargs))

    def remove_columns(self, column_names: str | list[str], new_fingerprint: str | None = None) -> Self:
        """As `Dataset.remove_columns`, which `Trainer` calls for every column that its model does not name."""
        self._refuse_to_keep_only(set(self.column_names).difference(as_names(column_names)))
        return self.of(super().remove_columns(column_names, new_fingerprint=new_fingerprint))

    def _refuse_to_keep_only(self, kept: Collection[str]) -> None:
        if "input_ids" not in kept:
            return
        if EDGES not in kept and "position_ids" not in kept and self._is_packed():
            raise ValueError(
                f"These rows are packed, and would see each other without position_ids or {EDGES}. Trainer removes "
                "both if the model cannot keep packed rows apart. Do not use best-fit packing with such a model."
            )
        if lost := [name for name in TARGET_MASKS if name in self.column_names and not {name, "labels"} & {*kept}]:
            raise ValueError(
                f"Without {lost[0]}, every token would be a target. Under Trainer, set remove_unused_columns=False. "
                "To drop it on purpose, use select_columns."
            )

    def _is_packed(self) -> bool:
        if EDGES in self.column_names:
            return any(len(chunk.flatten()) > len(chunk) for chunk in self.data.column(EDGES).chunks)
        if "position_ids" not in self.column_names or "attention_mask" in self.column_names:
            return False
        chunks = map(Ragged.from_arrow, self.data.column("position_ids").chunks)
        return any(TokenSequence("position_ids", {"position_ids": rows}).is_packed for rows in chunks)

    @cached_property
    def _readers(self) -> dict[str, RowIndex | np.ndarray] | None:
        """None unless every column holds numbers, or lists of whole numbers, without nulls."""
        if len(self) < len(self.data) * SMALLEST_SHARE:
            return None
        readers: dict[str, RowIndex | np.ndarray] = {}
        order = row_order(self)
        for name, column in zip(self.column_names, self.data.columns, strict=True):
            kind = column.type
            if column.null_count:
                return None
            if holds_ids(column):
                readers[name] = RowIndex(self, name)
            elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
                readers[name] = column.to_numpy() if order is None else column.to_numpy()[order]
            else:
                return None
        return readers

    def _columns_at(self, keys: list[int]) -> BatchColumns | None:
        if not is_unformatted(self) or not self._readers:
            return None
        rows = np.array(keys, np.int64)
        return {name: reader.take(rows) for name, reader in self._readers.items()}

    def __getitems__(self, keys: list[int]) -> Any:
        columns = self._columns_at(keys)
        return super().__getitems__(keys) if columns is None else Rows(columns)

    def __getstate__(self) -> dict[str, Any]:
        # `datasets` changes columns on a copy, which must not inherit readers of the old ones.
        return {name: value for name, value in vars(self).items() if name != "_readers"}


class ColumnDataset(TokenDataset):
    """What `as_columns` returns."""

    def __getitems__(self, keys: list[int]) -> BatchColumns:
        return self._columns_at(keys) or self[keys]
