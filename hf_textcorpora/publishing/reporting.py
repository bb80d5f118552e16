"""`report`: facts about each split, from one pass over its text. It keeps a hash a row, to find duplicates."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.hashing import GOLDEN, stable_hashes
from hf_textcorpora.core.strings import count_words, utf8_bytes
from hf_textcorpora.core.tables import DatasetLike, is_string, placed_in_split, tables_of, text_at
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.steps.decontaminate import Decontaminate
from hf_textcorpora.steps.deduplicate import Deduplicate
from hf_textcorpora.steps.step import LABEL_COLUMNS, Context, Step
from hf_textcorpora.steps.tokenizing import encode_column
from hf_textcorpora.tokenization.encoder import Encoder, unknown_spellings
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.specials import FastTokenizer

PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
UNKNOWNS_SHOWN, UNKNOWNS_COUNTED = 10, 100_000


@dataclass
class _Figures:
    characters: int = 0
    unknown: int = 0
    # The bytes, the words between white space, and the tokens without the template.
    sizes: Counter[str] = field(default_factory=Counter)
    # Rows by their length.
    lengths: Counter[int] = field(default_factory=Counter)
    unknowns: Counter[str] = field(default_factory=Counter)
    hashes: bytearray = field(default_factory=bytearray)
    # Of the first side alone, where rows are pairs.
    source_hashes: bytearray = field(default_factory=bytearray)

    def add(self, other: "_Figures") -> None:
        self.characters += other.characters
        self.unknown += other.unknown
        self.sizes.update(other.sizes)
        self.lengths.update(other.lengths)
        self.unknowns.update(other.unknowns)
        self.hashes += other.hashes
        self.source_hashes += other.source_hashes
        if len(self.unknowns) > 2 * UNKNOWNS_COUNTED:
            self.unknowns = Counter(dict(self.unknowns.most_common(UNKNOWNS_COUNTED)))


def report(
    dataset: DatasetLike | Mapping[str, DatasetLike],
    tokenizer: "FastTokenizer | str | None" = None,
    *,
    columns: str | Sequence[str] | None = None,
    near: bool = False,
) -> dict[str, dict[str, Any]]:
    """Count the rows, characters, tokens, lengths, unknown tokens and duplicates of each split, as plain JSON.

    Args:
        dataset: Untokenized rows: a `Dataset`, a `DatasetDict` or a stream.
        tokenizer: A tokenizer, or a name for `load_tokenizer`. With one, lengths are in tokens, including special
            tokens, and the result has `tokens_per_word` and `bytes_per_token`. Without one, lengths are in characters.
        columns: The text columns to count. By default it is `text`, or else every string column except labels.
        near: If True, also count near-duplicates and rows that share 13 consecutive words with train. This reads the
            data again.

    Example:
        >>> report(Dataset.from_dict({"text": ["the aer", "the aer"]}), "ptb")["train"]["duplicate_rows"]
        1
    """
    splits = dataset if isinstance(dataset, Mapping) else {str(getattr(dataset, "split", None) or "train"): dataset}
    columns = None if columns is None else as_names(columns)
    if isinstance(tokenizer, str):
        tokenizer = load_tokenizer(tokenizer)
    encoder = None if tokenizer is None else Encoder(tokenizer)
    counts = {str(split): _count(rows, encoder, columns) for split, rows in splits.items()}
    hashes = {split: np.frombuffer(found.hashes, np.uint64) for split, found in counts.items()}
    for own in hashes.values():
        own.sort()
    figures: dict[str, dict[str, Any]] = {}
    overlap = cache(lambda: Decontaminate(splits["train"], columns))
    for split, found in counts.items():
        own, train = hashes[split], hashes.get("train", np.empty(0))
        figures[split] = {
            "rows": len(own),
            "characters": found.characters,
            "duplicate_rows": int(np.count_nonzero(own[1:] == own[:-1])),
            "rows_in_train": None,
            **_lengths(found.lengths, "characters" if encoder is None else "tokens"),
        }
        if split != "train" and len(train):
            figures[split]["rows_in_train"] = int((train.take(train.searchsorted(own), mode="clip") == own).sum())
        if len(sources := np.frombuffer(found.source_hashes, np.uint64)):
            figures[split]["sources_with_another_target"] = (
                len(own) - figures[split]["duplicate_rows"] - len(np.unique(sources))
            )
            if split != "train" and len(train):
                in_train = np.isin(sources, np.frombuffer(counts["train"].source_hashes, np.uint64))
                figures[split]["sources_in_train"] = int(in_train.sum())
        if near:
            figures[split]["near_duplicate_rows"] = _dropped(splits[split], Deduplicate(columns, near=True))
            if split != "train" and len(train):
                figures[split]["rows_overlapping_train"] = _dropped(splits[split], overlap())
        if encoder is not None:
            tokens = sum(length * rows for length, rows in found.lengths.items())
            commonest = sorted(found.unknowns.items(), key=lambda pair: (-pair[1], pair[0]))[:UNKNOWNS_SHOWN]
            figures[split] |= {
                "tokens": tokens,
                "tokens_per_word": found.sizes["tokens"] / max(found.sizes["words"], 1),
                "bytes_per_token": found.sizes["bytes"] / max(found.sizes["tokens"], 1),
                "unknown_tokens": found.unknown,
                "unknown_rate": found.unknown / max(tokens, 1),
                "commonest_unknowns": [list(pair) for pair in commonest],
            }
    return figures


def _dropped(rows: Any, step: Step) -> int:
    context = Context(threads=None)
    deque(step.run(tables_of(rows), context), maxlen=0)
    return context.counts.totals.total()


def _text_columns(table: pa.Table) -> list[str]:
    names = [
        column.name for column in table.flatten().schema if is_string(column.type) and column.name not in LABEL_COLUMNS
    ]
    if not names:
        raise ValueError(f"report needs text, and the columns are {table.column_names}. Pass the rows before apply.")
    # Beside `text` stand titles and originals, which no model reads.
    return ["text"] if "text" in names else names


def _count(rows: Any, encoder: Encoder | None, columns: Sequence[str] | None) -> _Figures:
    def count_table(placed: tuple[int, pa.Table]) -> _Figures:
        first_row, table = placed
        counts = _Figures()
        lengths, hashes = np.zeros(len(table), np.int64), np.zeros(len(table), np.uint64)
        for path in (paths := columns or _text_columns(table)):
            texts = text_at(table, path, first_row)
            sizes = pc.utf8_length(texts).to_numpy()
            counts.characters += int(sizes.sum())
            hashes = hashes * GOLDEN + stable_hashes(texts)
            if len(paths) == 2 and path == paths[0]:
                counts.source_hashes += hashes.tobytes()
            if encoder is not None:
                ids = encode_column(encoder, texts, path, first_row)
                counts.sizes.update(
                    bytes=len(utf8_bytes(texts).values), words=count_words(texts), tokens=len(ids.values)
                )
                sizes = ids.lengths + Frame.of(encoder.specials).size
                if unknown := encoder.count_unknown(texts, ids):
                    counts.unknown += unknown
                    counts.unknowns.update(unknown_spellings(encoder, texts, ids))
            lengths += sizes
        counts.lengths.update(
            dict(zip(*(part.tolist() for part in np.unique(lengths, return_counts=True)), strict=True))
        )
        counts.hashes += hashes.tobytes()
        return counts

    total = _Figures()
    for counts in ordered_map(count_table, placed_in_split(tables_of(rows))):
        total.add(counts)
    return total


def _lengths(rows_by_length: Counter[int], unit: str) -> dict[str, Any]:
    """Percentiles by nearest rank, and a histogram whose bins double in width."""
    lengths, rows = np.array(sorted(rows_by_length.items()) or [(0, 0)]).T
    ranks = -(-rows.sum() * np.array(list(PERCENTILES.values())) // 100)
    bins = np.bincount([int(length).bit_length() for length in lengths], rows).astype(int).tolist()
    return {
        "length_unit": unit,
        "lengths": dict(zip(PERCENTILES, lengths[rows.cumsum().searchsorted(ranks)].tolist(), strict=True)),
        "histogram": [
            {"from": (1 << bits) >> 1, "to": (1 << bits) - 1, "rows": count}
            for bits, count in enumerate(bins)
            if bits >= int(lengths[0]).bit_length()
        ],
    }
