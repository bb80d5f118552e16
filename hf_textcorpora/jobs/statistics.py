"""What became of each split on its way from text to batches."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow.compute as pc
from datasets import Dataset

from hf_textcorpora.core.counts import recording
from hf_textcorpora.core.sequences import is_ids
from hf_textcorpora.core.strings import printable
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
        **({"fill": tokens / max(rows_out * max_length, 1)} if max_length else {}),
        **sum(streamed.values(), Counter(counts)),
    }


def statistics_lines(statistics: Statistics) -> Iterator[str]:
    for split, figures in statistics.items():
        counts = dict(figures)
        rows_in, rows_out, tokens, targets = (counts.pop(name) for name in ("rows_in", "rows_out", "tokens", "targets"))
        fill = f", {counts.pop('fill'):.0%} full" if "fill" in counts else ""
        yield printable(f"{split}: {rows_in:,} rows in, {rows_out:,} out{fill}; {tokens:,} tokens, {targets:,} targets")
        yield from (printable(f"  {count:,} {what}") for what, count in counts.items())
