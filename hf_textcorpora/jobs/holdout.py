"""A validation split for corpora that have none, chosen by a stable hash so that equal texts stay together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from hf_textcorpora.hashing import stable_hashes
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.step import Step
from hf_textcorpora.tables import tables_of, text_at
from hf_textcorpora.tally import Tally, logger


def hold_out(train: Any, columns: Sequence[str], share: float) -> dict[str, Any]:
    if isinstance(train, Dataset):
        spans = np.array([(draws.min(), draws.max()) for _, draws in _with_draws(tables_of(train), columns)])
        lowest, highest = spans[:, 0].min(), spans[:, 1].max()
        if lowest == highest:
            logger.warning("There is no validation split: all the rows belong together, so none can be held out.")
            return {"train": train}
        # However few the rows, each side gets some.
        share = float(np.clip(share, np.nextafter(lowest, 1), highest))
    sides = {"train": HeldOut(columns, share, False), "validation": HeldOut(columns, share, True)}
    return {split: apply(train, step, keep=train.column_names) for split, step in sides.items()}


def _with_draws(tables: Iterable[pa.Table], columns: Sequence[str]) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """A number in [0, 1) for each row, from its first text. A row that starts with the last text of the row
    before continues a conversation, and gets that row's number.
    """
    previous, carried = pa.nulls(1, pa.string()), 0.0
    for table in tables:
        first = text_at(table, columns[0])
        draws = (stable_hashes(first) >> np.uint64(11)) / 2**53
        if len(columns) > 1 and len(table):
            before = pa.concat_arrays([previous, text_at(table, columns[-1])])
            continues = np.asarray(pc.equal(first, before[:-1]).fill_null(False))
            opener = np.maximum.accumulate(np.where(continues, 0, np.arange(1, len(table) + 1)))
            draws = np.append(carried, draws)[opener]
            previous, carried = before[-1:], draws[-1]
        yield table, draws


class HeldOut(Step):
    """Keeps the rows that are held out, or all the others."""

    def __init__(self, columns: Sequence[str], share: float, held: bool) -> None:
        self.columns, self.share, self.held = columns, share, held

    def run(
        self, tables: Iterable[pa.Table], tally: Tally, threads: int | None, unwanted: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        return (table.filter((draws < self.share) == self.held) for table, draws in _with_draws(tables, self.columns))

    def on_table(self, table: pa.Table) -> pa.Table:
        return next(self.run([table], Tally(), None))
