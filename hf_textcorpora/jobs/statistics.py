"""What became of each split on its way from text to batches."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow.compute as pc
from datasets import Dataset

from hf_textcorpora.core.counts import recording
from hf_textcorpora.core.sequences import is_ids
from hf_textcorpora.core.tables import tables_of
from hf_textcorpora.jobs.scoring import targets_of

Statistics = dict[str, dict[str, int | float]]


def count_rows(rows: Any) -> int:
    return len(rows) if isinstance(rows, Dataset) else sum(map(len, tables_of(rows)))


def split_statistics(
    rows_in: int, rows: Any, collator: Any, max_length: int | None, counts: Mapping[str, int]
) -> dict[str, int | float]:
    """`counts` are those that were reported while the rows were made. A stream reports its own as it is read."""
    rows_out = tokens = 0
    with recording() as streamed:
        for table in tables_of(rows):
            rows_out += len(table)
            for name in filter(is_ids, table.column_names):
                tokens += pc.sum(pc.list_value_length(table[name])).as_py()
    return {
        "rows_in": rows_in,
        "rows_out": rows_out,
        "tokens": tokens,
        "targets": sum(map(len, targets_of(rows, collator))),
        "fill": tokens / max(rows_out * (max_length or 0), 1),
        **sum(streamed.values(), Counter(counts)),
    }
