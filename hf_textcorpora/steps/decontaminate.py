"""`Decontaminate`: drops rows that share words with the texts that a model will be tested on."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset

from hf_textcorpora.core.arguments import as_names, check_count
from hf_textcorpora.core.ngrams import ngram_hashes
from hf_textcorpora.core.tables import BATCH_BYTES, DatasetLike, column_paths, placed_in_split, rebatch, tables_of
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.steps.row_texts import dropped_file, joined, texts_of
from hf_textcorpora.steps.step import Change, ColumnStep, Context

REASON = "overlap with an evaluation text"


class Decontaminate(ColumnStep):
    """Drops rows that share `n` consecutive words with an evaluation text. Case and punctuation are ignored.

    A word is a run of letters and digits, or one character of a script that has no spaces. An evaluation text of fewer
    than `n` words matches only a text with exactly the same words. Each side of a pair is compared separately. In a
    `DatasetDict`, the validation and test splits are not changed.

    Args:
        against: The evaluation texts: a list of strings, a dataset, a stream, or a dict of these.
        columns: The columns to compare. By default these are the columns that a model would read.
        n: The number of consecutive words.
        dropped: A folder for the file `SPLIT.contaminated.jsonl`, which lists each dropped row with the text that it
            matched.

    Example:
        >>> rows = Dataset.from_dict({"text": ["And the tide, rose again", "the tide fell"]})
        >>> apply(rows, Decontaminate(["The tide rose at noon."], n=3))["text"][:]
        ['the tide fell']
    """

    spares_evaluation_splits = True

    def __init__(
        self,
        against: DatasetLike | Mapping[str, DatasetLike] | Iterable[str],
        columns: str | Sequence[str] | None = None,
        *,
        n: int = 13,
        dropped: str | os.PathLike[str] | None = None,
    ) -> None:
        check_count("n", n, most=1000)
        self.columns, self.n, self.dropped = None if columns is None else as_names(columns), n, dropped
        hashes, owners, count = [np.empty(0, np.uint64)], [np.empty(0, np.int64)], 0
        # These are kept only to show what a dropped row matched.
        self._texts: list[str] = []
        for texts in self._texts_in(against):
            ngrams = ngram_hashes(texts, n)
            hashes.append(ngrams.values)
            if dropped is not None:
                owners.append(np.arange(count, count := count + len(texts)).repeat(ngrams.lengths))
                self._texts += texts.to_pylist()
        self._hashes, firsts = np.unique(np.concatenate(hashes), return_index=True)
        self._owners = None if dropped is None else np.concatenate(owners)[firsts]
        if not len(self._hashes):
            raise ValueError("Decontaminate was given no evaluation text that has a word.")

    def _texts_in(self, against: Any) -> Iterator[pa.Array]:
        if isinstance(against, Mapping):
            yield from (texts for rows in against.values() for texts in self._texts_in(rows))
        elif isinstance(against, Dataset | IterableDataset):
            for first_row, table in placed_in_split(tables_of(against)):
                # A benchmark's columns often have other names than the corpus's.
                shared = self.columns and {*self.columns} <= {*column_paths(table.schema), *table.column_names}
                yield from texts_of(table, self.columns if shared else None, first_row)
        elif isinstance(against, str) or {*map(type, against := list(against))} - {str, np.str_}:
            raise TypeError("Decontaminate takes a dataset or a list of texts to compare with.")
        else:
            for table in rebatch([pa.table({"text": pa.array(against, pa.large_string())})], BATCH_BYTES):
                yield from texts_of(table, None)

    @property
    def text_paths(self) -> Sequence[str] | None:
        return self.columns

    @property
    def writes_files(self) -> bool:
        return self.dropped is not None

    @cached_property
    def _sieve(self) -> tuple[np.ndarray, np.uint64]:
        """Which leading bits occur among the hashes. It spares nearly every n-gram a search."""
        bits = min(len(self._hashes).bit_length() + 4, 28)
        sieve, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
        sieve[self._hashes >> shift] = True
        return sieve, shift

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_sieve"}

    def _matches(self, table: pa.Table, first_row: int | None) -> np.ndarray:
        """For each row, the place of one of its n-grams among the hashes, or -1."""
        (sieve, shift), found = self._sieve, np.full(len(table), -1)
        for texts in texts_of(table, self.columns, first_row) if len(table) else ():
            ngrams = ngram_hashes(texts, self.n)
            likely = sieve.take((ngrams.values >> shift).view(np.int64)).nonzero()[0]
            at = np.minimum(self._hashes.searchsorted(ngrams.values[likely]), len(self._hashes) - 1)
            hits = self._hashes[at] == ngrams.values[likely]
            found[ngrams.rows_at(likely[hits])] = at[hits]
        return found

    def _without(self, matches: np.ndarray, context: Context) -> Change:
        context.counts.add(f"rows dropped for {REASON}", np.count_nonzero(matches >= 0))
        return Change({}, (matches < 0).nonzero()[0] if (matches >= 0).any() else None)

    def change(self, table: pa.Table, context: Context) -> Change:
        if self.writes_files and len(table):
            raise TypeError("dropped= needs to know where a split ends, so it does not work with map. Use apply.")
        return self._without(self._matches(table, context.first_row), context)

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        def matched(placed: tuple[int, pa.Table]) -> tuple[int, pa.Table, np.ndarray]:
            return *placed, self._matches(placed[1], placed[0])

        with dropped_file(self.dropped, context.split, "contaminated") as write:
            for first_row, table, matches in ordered_map(matched, placed_in_split(tables), context.threads):
                if self._owners is not None and len(rows := (matches >= 0).nonzero()[0]):
                    texts, others = joined(texts_of(table.take(rows), self.columns)), self._owners[matches[rows]]
                    for row, text, other in zip(rows.tolist(), texts.to_pylist(), others.tolist(), strict=True):
                        write(
                            reason=REASON,
                            row=first_row + row,
                            text=text,
                            matched_row=other,
                            matched_text=self._texts[other],
                        )
                yield self._without(matches, context).onto(table, context.unwanted)
