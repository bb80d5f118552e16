"""`Pad`: rows of one fixed length."""

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.columns import Columns, RowColumns, TokenColumns
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import EDGES, Layout, Side, TokenSequence, cut_sequences
from hf_textcorpora.steps.step import Change, ColumnStep, Context
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials


class Pad(ColumnStep):
    """Pads every sequence to a fixed length, and adds an attention mask for each. Labels are padded with -100.

    A longer row is truncated and counted. It keeps its end token as an input, but not as a target.

    Args:
        tokenizer: The tokenizer that produced the rows.
        length: The number of tokens per row.
        side: "right" or "left". Left padding also adds `position_ids`.
        token_columns: Extra columns that have one value per token. They are padded with 0.
        row_columns: List columns that describe the whole row. They are not changed.

    Example:
        >>> apply(Dataset.from_dict({"input_ids": [[1, 5, 2]]}), Pad(load_tokenizer("arabic"), 4)).to_dict()
        {'input_ids': [[1, 5, 2, 0]], 'attention_mask': [[1, 1, 1, 0]]}
    """

    makes_ids = True

    def __init__(
        self,
        tokenizer: FastTokenizer,
        length: int,
        *,
        side: Side = "right",
        token_columns: TokenColumns = (),
        row_columns: RowColumns = (),
    ) -> None:
        check_count("length", length)
        check_choice("side", side, ("right", "left"))
        self.length, self.side, self._specials = length, side, Specials.of(tokenizer)
        self._columns = Columns(token_columns, row_columns)

    def change(self, table: pa.Table, context: Context) -> Change:
        lists = self._columns.lists_of(table, context.first_row)
        grouping = self._columns.group(lists)
        if not grouping.sequences:
            raise ValueError(f"Pad needs input_ids, but the columns are {table.column_names}. Put Tokenize before it.")
        sequences, over = cut_sequences(grouping.sequences, self.length, Frame.expected(self._specials).closing_counts)
        context.counts.add(f"rows cut to length={self.length}", over)
        columns: dict[str, Ragged] = {}
        for sequence in sequences:
            columns |= self._padded(sequence)
            if grouping.undecided and not np.array_equal(columns[sequence.name].values, lists[sequence.name].values):
                grouping.refuse_undecided()
            if sequence.name == "input_ids" and EDGES in lists:
                columns[EDGES] = sequence.edges()
        return Change({name: rows.to_arrow() for name, rows in columns.items()})

    def _padded(self, sequence: TokenSequence) -> dict[str, Ragged]:
        tokens, members = sequence.tokens, dict(sequence.columns)
        if sequence.mask_name:
            members[sequence.mask_name] = tokens.with_values(np.ones(len(tokens.values), np.int8))
        if self.side == "left" and sequence.name == "input_ids" and "position_ids" not in members:
            members["position_ids"] = tokens.with_values(tokens.positions() + self._specials.first_position).astype(
                np.int32
            )
        layout, offsets = Layout(tokens.lengths, self.length, self.side), np.arange(len(tokens) + 1) * self.length
        return {
            name: Ragged(
                layout.pad(rows.values, sequence.fill(name, self._specials.padding), rows.values.dtype.type).ravel(),
                offsets,
            )
            for name, rows in members.items()
        }
