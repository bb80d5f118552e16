"""`Pack`: rows of about one length, with no token lost."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.parallel import ordered_map
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.best_fit import best_fit
from hf_textcorpora.steps.padding import without_padding
from hf_textcorpora.steps.step import Change, Context, Step
from hf_textcorpora.steps.token_columns import token_columns
from hf_textcorpora.tables import holds_text, name_row, placed_in_split, rebatch
from hf_textcorpora.tally import Tally

# Best fit chooses among this many bytes of rows at a time.
WINDOW_BYTES = 4 << 20
Columns = dict[str, Ragged]


class Pack(Step):
    """With a length of 4, [1, 2, 3], [4, 5] and [6] become

    "concat":    [1, 2, 3, 4], [5, 6]
    "best_fit":  [1, 2, 3, 6], [4, 5], with position_ids [0, 1, 2, 0], [0, 1]

    With `overlap`, a concatenated block starts with that many tokens from the end of the one before.
    """

    merges_rows = True

    def __init__(self, length: int, strategy: str = "concat", *, overlap: int = 0) -> None:
        check_count("length", length)
        check_choice("strategy", strategy, ("concat", "best_fit"))
        check_count("overlap", overlap, least=0)
        if overlap >= length or (overlap and strategy != "concat"):
            raise ValueError(f'overlap={overlap} needs the strategy "concat" and a length above it.')
        self.length, self.strategy, self.overlap = length, strategy, overlap

    def change(self, table: pa.Table, context: Context) -> Change:
        columns = self._aligned(table, context)
        if self.strategy == "best_fit":
            return Change(self._best_fit(columns, context))
        return Change(self._blocks({name: rows.values for name, rows in columns.items()}, final=True)[0])

    def run(
        self, tables: Iterable[pa.Table], tally: Tally, threads: int | None, unwanted: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        if self.strategy == "concat":
            return self._concatenate(tables, tally)

        def fit(placed: tuple[int, pa.Table]) -> pa.Table:
            return pa.table(self.change(placed[1], Context(tally, placed[0])).columns)

        return ordered_map(fit, placed_in_split(rebatch(tables, WINDOW_BYTES)), threads)

    def _aligned(self, table: pa.Table, context: Context) -> Columns:
        given = token_columns(table, "Pack", context)
        columns = without_padding(given)
        ids = columns["input_ids"]
        if "labels" in table.column_names and not ("labels" in columns and columns["labels"].aligned_with(ids)):
            row = int((columns["labels"].lengths != ids.lengths).argmax()) if "labels" in columns else 0
            raise ValueError(
                f"Pack needs one label for each token, which {name_row(row, context.first_row)} does not have. "
                "Translation pairs and class labels cannot be packed."
            )
        # Positions from before packing would be wrong after it.
        columns = {name: rows for name, rows in columns.items() if rows.aligned_with(ids) and name != "position_ids"}
        if "attention_mask" in given:
            columns["attention_mask"] = ids.with_values(np.ones(len(ids.values), given["attention_mask"].values.dtype))
        for field in table.schema:
            if field.name not in (*columns, "position_ids") and not holds_text(field.type):
                context.tally.add(f"cells of {field.name} left out, as Pack needs one value a token", len(table))
        return columns

    def _concatenate(self, tables: Iterable[pa.Table], tally: Tally) -> Iterator[pa.Table]:
        held: dict[str, np.ndarray] = {}
        continued = False
        for first_row, table in placed_in_split(tables):
            streams = {name: rows.values for name, rows in self._aligned(table, Context(tally, first_row)).items()}
            if held:
                if held.keys() != streams.keys():
                    raise ValueError(f"Pack: only some rows have one value a token in {held.keys() ^ streams.keys()}.")
                streams = {name: np.concatenate([held[name], values]) for name, values in streams.items()}
            blocks, held = self._blocks(streams, final=False)
            continued |= len(blocks["input_ids"]) > 0
            yield pa.table(blocks)
        if held and len(held["input_ids"]) > self.overlap * continued:
            yield pa.table(self._blocks(held, final=True)[0])

    def _blocks(self, streams: dict[str, np.ndarray], final: bool) -> tuple[dict[str, pa.Array], dict[str, np.ndarray]]:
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

    def _best_fit(self, columns: Columns, context: Context) -> dict[str, pa.Array]:
        ids = columns["input_ids"]
        context.tally.add(f"rows split to fit length={self.length}", np.count_nonzero(ids.lengths > self.length))
        starts, lengths, _ = ids.windows(self.length)
        offsets, bins = np.append(starts, len(ids.values)), best_fit(lengths, self.length)
        # A mask of ones would let packed rows see each other.
        columns.pop("attention_mask", None)
        packed = {name: Ragged(rows.values, offsets).take(bins.values) for name, rows in columns.items()}
        ordered = packed["input_ids"]
        positions = np.arange(len(ordered.values), dtype=np.int32)
        positions -= ordered.starts.astype(np.int32).repeat(ordered.lengths)
        flat = {name: rows.values for name, rows in packed.items()} | {"position_ids": positions}
        return {name: Ragged(values, ordered.offsets[bins.offsets]).to_arrow() for name, values in flat.items()}
