"""`Deduplicate`: drops each row that an earlier row matches."""

import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.datasets_internals import Sharding
from hf_textcorpora.core.hashing import GOLDEN, stable_hashes
from hf_textcorpora.core.minhash import BANDS, SeenKeys, band_keys
from hf_textcorpora.core.ngrams import ngram_hashes
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.core.tables import placed_in_split
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.steps.row_texts import dropped_file, joined, texts_of, whole_cells
from hf_textcorpora.steps.step import Change, ColumnStep, Context

NGRAM = 5
NEEDS_APPLY = "Deduplicate must see a whole split in order, so it does not work with map. Use apply."


class Deduplicate(ColumnStep):
    """Drops each row that duplicates an earlier row of its split. It works with `apply`, but not with `map`.

    Args:
        columns: The columns to compare. By default these are the columns that a model would read.
        near: If True, also drop rows that share most of their word 5-grams, ignoring case and punctuation. MinHash
            finds nearly all pairs with a Jaccard similarity of 0.9, and half of those with 0.69.
        dropped: A folder for the file `SPLIT.duplicates.jsonl`, which lists each dropped row with the row that it
            matched.

    Example:
        >>> rows = Dataset.from_dict({"text": ["The tide rose.", "the tide rose", "The tide rose."]})
        >>> len(apply(rows, Deduplicate())), len(apply(rows, Deduplicate(near=True)))
        (2, 1)
    """

    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        *,
        near: bool = False,
        dropped: str | os.PathLike[str] | None = None,
    ) -> None:
        self.columns, self.near, self.dropped = None if columns is None else as_names(columns), near, dropped

    @property
    def text_paths(self) -> Sequence[str] | None:
        return self.columns

    @property
    def sharding(self) -> Sharding:
        return Sharding.CHANGES_ROWS

    @property
    def writes_files(self) -> bool:
        return self.dropped is not None

    @property
    def reason(self) -> str:
        return "near-duplicate" if self.near else "duplicate"

    def keys(self, table: pa.Table, first_row: int | None = None) -> np.ndarray:
        """A column of keys for each row. Two rows match if they have the same key in the same place."""
        if not self.near:
            return self._exact_keys(table)[None]
        ngrams = ngram_hashes(joined(texts_of(table, self.columns, first_row)), NGRAM)
        if (has_words := ngrams.lengths > 0).all():
            return band_keys(ngrams)
        keys = np.empty((BANDS, len(table)), np.uint64)
        keys[:, has_words] = band_keys(ngrams.take(has_words.nonzero()[0]))
        keys[:, ~has_words] = self._exact_keys(table.filter(~has_words))
        return keys

    def _exact_keys(self, table: pa.Table) -> np.ndarray:
        keys = np.zeros(len(table), np.uint64)
        for cells in whole_cells(table, self.columns):
            keys = keys * GOLDEN + stable_hashes(cells)
        return keys

    def run(self, tables: Iterable[pa.Table], context: Context) -> Iterator[pa.Table]:
        def keyed(placed: tuple[int, pa.Table]) -> tuple[int, pa.Table, np.ndarray]:
            return *placed, self.keys(placed[1], placed[0])

        seen = [SeenKeys(with_rows=self.writes_files) for _ in range(BANDS if self.near else 1)]
        with dropped_file(self.dropped, context.split, "duplicates") as write, tempfile.TemporaryFile() as file:
            texts = _EarlierTexts(file)
            for first_row, table, keys in ordered_map(keyed, placed_in_split(filter(len, tables)), context.threads):
                matched = np.min([band.add(own, first_row) for band, own in zip(seen, keys, strict=True)], axis=0)
                is_first = matched == np.arange(first_row, first_row + len(table))
                context.counts.add(f"{self.reason} rows dropped", np.count_nonzero(~is_first))
                if self.writes_files:
                    texts.extend(joined(whole_cells(table, self.columns)))
                    for row, other in zip(
                        ((~is_first).nonzero()[0] + first_row).tolist(), matched[~is_first].tolist(), strict=True
                    ):
                        write(
                            reason=self.reason, row=row, text=texts[row], matched_row=other, matched_text=texts[other]
                        )
                yield table if is_first.all() else table.filter(is_first)

    def change(self, table: pa.Table, context: Context) -> Change:
        """Only `run` can drop rows. This tells that the columns stay as they are."""
        if len(table):
            raise TypeError(NEEDS_APPLY)
        return Change({})

    def __call__(self, batch: Any, indices: Sequence[int] | None = None) -> Any:
        raise TypeError(NEEDS_APPLY)


class _EarlierTexts:
    """On disk, since a row may match any that came before."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, array("q", [0])

    def extend(self, texts: pa.Array) -> None:
        data = utf8_bytes(texts)
        self._file.seek(self._ends[-1])
        self._file.write(data.values.data)
        self._ends.frombytes((data.offsets[1:] + self._ends[-1]).tobytes())

    def __getitem__(self, row: int) -> str:
        self._file.seek(self._ends[row])
        return self._file.read(self._ends[row + 1] - self._ends[row]).decode()
