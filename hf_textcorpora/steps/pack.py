"""`Pack`: rows of about one length, with no token lost."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.best_fit import best_fit
from hf_textcorpora.core.columns import Columns, RowColumns, TokenColumns
from hf_textcorpora.core.ragged import Ragged, offsets_of
from hf_textcorpora.core.sequences import EDGES, TokenSequence
from hf_textcorpora.core.tables import placed_in_split, rebatch
from hf_textcorpora.steps.step import Change, ColumnStep, Context, droppable_text

# Best fit chooses among this many bytes of rows at a time.
WINDOW_BYTES = 4 << 20
Streams = dict[str, np.ndarray]


class Pack(ColumnStep):
    """Packs tokenized rows into rows of up to `length` tokens. No token is lost.

    Args:
        length: The maximum number of tokens per row.
        strategy: "concat" joins all rows and cuts them into blocks. "best_fit" splits an example only if it is too
            long, and adds `position_ids` and `seq_lengths`, which show where each example begins.
        overlap: For "concat", the number of tokens that each block repeats from the end of the previous one.
        token_columns: Extra columns that have one value per token. They are packed with the ids.
        row_columns: List columns that describe the whole row. Like all per-row values, they are dropped and counted.

    Example:
        >>> apply(Dataset.from_dict({"input_ids": [[1, 2, 3], [4, 5], [6]]}), Pack(4, "best_fit")).to_dict()
        {'input_ids': [[1, 2, 3, 6], [4, 5]], 'position_ids': [[0, 1, 2, 0], [0, 1]], 'seq_lengths': [[3, 1], [2]]}
    """

    merges_rows = makes_ids = True

    def __init__(
        self,
        length: int,
        strategy: Literal["concat", "best_fit"] = "concat",
        *,
        overlap: int = 0,
        token_columns: TokenColumns = (),
        row_columns: RowColumns = (),
    ) -> None:
        check_count("length", length)
        check_choice("strategy", strategy, ("concat", "best_fit"))
        check_count("overlap", overlap, least=0)
        if overlap >= length or (overlap and strategy != "concat"):
            raise ValueError(f'overlap={overlap} needs the strategy "concat" and a length greater than the overlap.')
        self.length, self.strategy, self.overlap = length, strategy, overlap
        self._columns = Columns(token_columns, row_columns)

    def change(self, table: pa.Table, context: Context) -> Change:
        if self.strategy == "best_fit":
            return Change(self._best_fit(self._sequence(table, context), context), replaces_all=True)
        return Change(self._blocks(self._streams(table, context), final=True)[0], replaces_all=True)

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        if self.strategy == "concat":
            return self._concatenate(tables, context)
        return super().run(rebatch(tables, WINDOW_BYTES), context)

    def _sequence(self, table: pa.Table, context: Context) -> TokenSequence:
        """`input_ids` with the columns that go with them. Any other that is not text is counted as left out."""
        grouping = self._columns.group_table(table, "Pack", context.first_row)
        grouping.refuse_undecided()
        sequence = grouping.inputs()
        for other in grouping.sequences:
            # Further ids for the same tokens, such as `segment_ids`.
            if other.mask_name and other is not sequence and other.tokens.aligned_with(sequence.tokens):
                sequence.columns |= other.columns if len(other.columns) == 1 else {}
        if "labels" in table.column_names and "labels" not in sequence.columns:
            raise ValueError(
                "Pack needs one label for each token, which some rows do not have. "
                "Translation pairs and class labels cannot be packed."
            )
        for name in table.column_names:
            if name not in (*sequence.columns, "attention_mask", EDGES, *droppable_text(table.schema)):
                context.counts.add(f"values of {name} dropped because Pack needs one value per token", len(table))
        return sequence

    def _streams(self, table: pa.Table, context: Context) -> Streams:
        sequence = self._sequence(table, context)
        # Positions from before packing would be wrong after it.
        streams = {name: rows.values for name, rows in sequence.columns.items() if name != "position_ids"}
        if "attention_mask" in table.column_names:
            mask = Ragged.from_arrow(table["attention_mask"].slice(0, 0))
            streams["attention_mask"] = np.ones(len(sequence.tokens.values), mask.values.dtype)
        return streams

    def _concatenate(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        held: Streams = {}
        continued = False
        for first_row, table in placed_in_split(tables):
            streams = self._streams(table, replace(context, first_row=first_row))
            if held:
                if held.keys() != streams.keys():
                    raise ValueError(
                        f"Pack: only some rows have one value per token in {held.keys() ^ streams.keys()}."
                    )
                streams = {name: np.concatenate([held[name], values]) for name, values in streams.items()}
            blocks, held = self._blocks(streams, final=False)
            continued |= len(blocks["input_ids"]) > 0
            yield pa.table(blocks)
        if held and len(held["input_ids"]) > self.overlap * continued:
            yield pa.table(self._blocks(held, final=True)[0])

    def _blocks(self, streams: Streams, final: bool) -> tuple[dict[str, pa.Array], Streams]:
        """The blocks, and what the next block would start with. Only with `final` may the last be short."""
        total = len(streams["input_ids"])
        starts, lengths, _ = Ragged(streams["input_ids"], np.array([0, total])).windows(self.length, self.overlap)
        if not final:
            starts, lengths = starts[lengths == self.length], lengths[lengths == self.length]

        def blocks_of(values: np.ndarray) -> Ragged:
            if self.overlap:
                return Ragged(values, np.array([0, total])).spans(starts, lengths)
            return Ragged.from_lengths(values[: lengths.sum()], lengths)

        blocks = {name: blocks_of(values).to_arrow() for name, values in streams.items()}
        return blocks, {name: values[len(starts) * (self.length - self.overlap) :] for name, values in streams.items()}

    def _best_fit(self, sequence: TokenSequence, context: Context) -> dict[str, pa.Array]:
        ids = sequence.tokens
        if sequence.is_packed:
            ids = Ragged(ids.values, offsets_of(sequence.edges().values))
        context.counts.add(f"rows split to fit length={self.length}", np.count_nonzero(ids.lengths > self.length))
        starts, lengths, _ = ids.windows(self.length)
        offsets, bins = np.append(starts, len(ids.values)), best_fit(lengths, self.length)
        # There is no attention mask, since one of ones would let packed rows see each other.
        members = {name: rows for name, rows in sequence.columns.items() if name != "position_ids"}
        packed = {name: Ragged(rows.values, offsets).take(bins.values) for name, rows in members.items()}
        ordered = packed["input_ids"]
        sizes = ordered.lengths
        positions = np.arange(len(ordered.values), dtype=np.int32)
        positions -= ordered.starts.astype(np.int32).repeat(sizes)
        flat = {name: rows.values for name, rows in packed.items()} | {"position_ids": positions}
        columns = {name: Ragged(values, ordered.offsets[bins.offsets]) for name, values in flat.items()}
        return {
            name: rows.to_arrow()
            for name, rows in (columns | {EDGES: bins.with_values(sizes.astype(np.int32))}).items()
        }
