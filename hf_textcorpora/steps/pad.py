"""`Pad`: rows of one fixed length."""

from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import Layout, cut_together, fill_for, without_padding
from hf_textcorpora.steps.step import Change, Context, Step
from hf_textcorpora.steps.token_columns import token_columns
from hf_textcorpora.tokenization.specials import Specials


class Pad(Step):
    """input_ids [5, 6] at a length of 4  ->  input_ids [5, 6, pad, pad], attention_mask [1, 1, 0, 0].

    `labels` pad with -100. A longer row is cut, keeps its end token and is counted.
    """

    def __init__(self, tokenizer: Any, length: int, *, side: str = "right") -> None:
        check_count("length", length)
        check_choice("side", side, ("right", "left"))
        self.length, self.side, self._specials = length, side, Specials.of(tokenizer)

    def change(self, table: pa.Table, context: Context) -> Change:
        columns = without_padding(token_columns(table, "Pad", context))
        ids = columns["input_ids"]
        columns = {name: rows for name, rows in columns.items() if name == "labels" or rows.aligned_with(ids)}
        columns, over = cut_together(columns, self.length, self._specials)
        context.tally.add(f"rows cut to length={self.length}", over)
        ids = columns["input_ids"]
        columns["attention_mask"] = ids.with_values(np.ones(len(ids.values), np.int8))
        if self.side == "left":
            columns.setdefault("position_ids", ids.with_values(ids.positions().astype(np.int32)))
        return Change({name: self._padded(name, rows) for name, rows in columns.items()})

    def _padded(self, name: str, rows: Ragged) -> pa.Array:
        layout = Layout(rows.lengths, self.length, self.side)
        matrix = layout.pad(rows.values, fill_for(name, self._specials.padding), rows.values.dtype.type)
        return Ragged(matrix.ravel(), np.arange(len(rows) + 1) * self.length).to_arrow()
