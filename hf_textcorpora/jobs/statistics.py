"""What became of each split on its way from text to batches."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow.compute as pc
from datasets import Dataset, IterableDataset

from hf_textcorpora.core.counts import recording
from hf_textcorpora.core.sequences import is_ids
from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import tables_of
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.tasks.scoring import targets_of
from hf_textcorpora.tasks.task import Task

Statistics = dict[str, dict[str, int | float]]
# Any other key is a count that was logged.
FIGURES = ("rows_in", "rows_out", "tokens", "targets", "fill")


def count_rows(rows: Any) -> int:
    return len(rows) if isinstance(rows, Dataset) else sum(map(len, tables_of(rows)))


def rows_in_of(corpus: Corpus, known: Mapping[str, int] | None = None) -> dict[str, int]:
    """Before any step ran. A held-out split is taken from train's. `known` spares counting a stream again."""
    known = known or {}
    rows_in = {
        split: known[split] if split in known else count_rows(corpus.loaded.get(split, rows))
        for split, rows in corpus.splits.items()
    }
    if "train" in rows_in:
        rows_in["train"] -= sum(count for split, count in rows_in.items() if split not in corpus.loaded)
    return rows_in


def split_statistics(rows: Any, task: Task | None, collator: Any, counts: Mapping[str, int]) -> dict[str, int | float]:
    """`counts` are those that were reported while the rows were made. A stream reports its own as it is read."""
    rows_out = tokens = targets = 0
    with recording() as streamed:
        for table in tables_of(rows) if isinstance(rows, Dataset | IterableDataset) else rows:
            rows_out += len(table)
            targets += (task and task.targets_in(table)) or sum(map(len, targets_of([table], collator)))
            for name in filter(is_ids, table.column_names):
                tokens += pc.sum(pc.list_value_length(table[name])).as_py()
    return {
        "rows_out": rows_out,
        "tokens": tokens,
        "targets": targets,
        **({"fill": tokens / max(rows_out * task.max_length, 1)} if task and task.max_length else {}),
        **sum(streamed.values(), Counter(counts)),
    }


def statistics_lines(statistics: Statistics) -> Iterator[str]:
    for split, figures in statistics.items():
        counts = dict(figures)
        rows_in, rows_out, tokens, targets = (counts.pop(name) for name in ("rows_in", "rows_out", "tokens", "targets"))
        fill = f", {counts.pop('fill'):.0%} full" if "fill" in counts else ""
        yield printable(f"{split}: {rows_in:,} rows in, {rows_out:,} out{fill}; {tokens:,} tokens, {targets:,} targets")
        yield from (printable(f"  {count:,} {what}") for what, count in counts.items())
