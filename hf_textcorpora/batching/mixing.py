"""`mix`: one dataset or stream drawn from several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, IterableDataset, concatenate_datasets

from hf_textcorpora.batching.mixed_columns import features_of_all
from hf_textcorpora.batching.token_dataset import TokenDataset
from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.datasets_internals import derived_stream
from hf_textcorpora.core.ragged import Ragged, offsets_of
from hf_textcorpora.core.sequences import is_ids
from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import DatasetLike, schema_of, tables_of

DRAWS_AT_ONCE = 4096


def mix(
    sources: Mapping[str, DatasetLike],
    *,
    temperature: float = 1.0,
    seed: int = 0,
    weights: Mapping[str, float] | None = None,
    by: Literal["rows", "tokens"] = "rows",
) -> Dataset | IterableDataset:
    """Combine several datasets or streams into one, by sampling rows from each.

    No row of a source is repeated until all of its rows have been used. The result is as large as all sources together,
    except that streams with `weights` continue until each has been read once. If any source is a stream, the result is
    a stream. Each source's share and its number of passes are logged.

    Args:
        sources: A dict with one split for each name. A column that some sources lack is null in their rows.
        temperature: Each source's share is proportional to its size to the power `1 / temperature`.
        seed: The random seed.
        weights: The share of each source, by name. Use it instead of `temperature`.
        by: Whether sizes and shares are measured in "rows" or in "tokens". Tokens need tokenized sources.

    Example:
        >>> sources = {"a": Dataset.from_dict({"text": ["a"] * 90}), "b": Dataset.from_dict({"text": ["b"] * 10})}
        >>> mix(sources, temperature=2)["text"][:].count("b")
        25
    """
    members: list[Any] = list(sources.values()) if isinstance(sources, Mapping) else []
    if not members or not all(isinstance(member, Dataset | IterableDataset) for member in members):
        raise TypeError(
            'mix takes a dict with one split for each name, such as {"a": data["train"], "b": other["train"]}.'
        )
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0, not {temperature!r}.")
    given = None
    if weights is not None:
        given = np.array([weights.get(name, np.nan) for name in sources], float)
        if len(weights) != len(sources) or not (given >= 0).all() or not 0 < given.sum() < np.inf or temperature != 1:
            raise ValueError(
                f"weights needs a non-negative number for each of {list(sources)}, and cannot be combined with "
                f"temperature."
            )
    check_choice("by", by, ("rows", "tokens"))
    typed = [member.features or Features.from_arrow_schema(schema_of(member)) for member in members]
    features = features_of_all(dict(zip(sources, typed, strict=True)))
    if by == "tokens" and not any(map(is_ids, features)):
        raise ValueError('by="tokens" needs rows of ids. Tokenize each source first, and then mix them.')
    mixing = Mixing(list(map(str, sources)), temperature, given, seed, by == "tokens", features)
    if all(isinstance(member, Dataset) for member in members):
        return mixing.of_datasets(members)
    streams = [member.to_iterable_dataset() if isinstance(member, Dataset) else member for member in members]
    return derived_stream(streams, mixing, features)


def _tokens(table: pa.Table) -> np.ndarray:
    """Of each row, without padding. Rows of text have none."""
    if "attention_mask" in table.column_names:
        mask = Ragged.from_arrow(table["attention_mask"])
        return mask.count_by_row(mask.values.nonzero()[0])
    lengths = (pc.list_value_length(table[name]).to_numpy() for name in filter(is_ids, table.column_names))
    return sum(lengths, np.zeros(len(table), np.int64))


def _tokens_by_row(rows: Dataset | IterableDataset) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *map(_tokens, tables_of(rows))])


@dataclass(frozen=True)
class Mixing:
    names: list[str]
    temperature: float
    weights: np.ndarray | None
    seed: int
    by_tokens: bool
    features: Features

    def _quotas(self, sizes: Sequence[int]) -> np.ndarray:
        """How many rows or tokens each source gives."""
        counts = np.array(sizes)
        shares = (counts / max(*sizes, 1)) ** (1 / self.temperature) if self.weights is None else self.weights
        running = (shares * (counts > 0)).cumsum()
        return np.diff(np.rint(running / (running[-1] or 1) * counts.sum()), prepend=0).astype(np.int64)

    def _log(self, rows: Sequence[int], tokens: Sequence[int], sizes: Sequence[int | None]) -> None:
        lines = [
            f"{printable(name)} has {count / max(sum(rows), 1):.1%} of the rows"
            + f" and {own / max(sum(tokens), 1):.1%} of the tokens" * any(tokens)
            + (f", in {count / size:.2f} passes" if size else "")
            for name, count, own, size in zip(self.names, rows, tokens, sizes, strict=True)
        ]
        logger.warning("mix: %s.", "; ".join(lines))

    def of_datasets(self, members: list[Dataset]) -> Dataset:
        random, sizes = np.random.default_rng(self.seed), [len(member) for member in members]
        has_ids = any(map(is_ids, self.features))
        tokens = [_tokens_by_row(member) if has_ids else np.zeros(len(member), np.int64) for member in members]
        chosen = []
        for own, quota in zip(
            tokens, self._quotas([own.sum() for own in tokens] if self.by_tokens else sizes), strict=True
        ):
            order = random.permutation(len(own)) if quota else np.empty(0, np.int64)
            if self.by_tokens and quota:
                passes, rest = divmod(quota, own.sum())
                quota = passes * len(own) + (own[order].cumsum().searchsorted(rest) + 1 if rest else 0)
            chosen.append(np.resize(order, quota))
        self._log([*map(len, chosen)], [own[rows].sum() for own, rows in zip(tokens, chosen, strict=True)], sizes)
        members = [self._with_common_types(member) for member in members]
        places = np.concatenate(
            [start + rows for start, rows in zip(offsets_of(np.array(sizes)), chosen, strict=False)]
        )
        return TokenDataset.of(concatenate_datasets(members).select(random.permutation(places)))

    def _with_common_types(self, member: Dataset) -> Dataset:
        wanted = Features({name: self.features[name] for name in member.features})
        return member if wanted == member.features else member.cast(wanted)

    def __call__(self, streams: list[IterableDataset]) -> Iterator[pa.Table]:
        schema = self.features.arrow_schema.remove_metadata()
        random, readers = np.random.default_rng(self.seed), [_Cycle(stream, schema) for stream in streams]
        yield from (
            self._by_sizes(streams, readers, random)
            if self.weights is None
            else self._by_weights(self.weights, readers, random)
        )
        self._log(*zip(*((reader.rows, reader.tokens, reader.size) for reader in readers), strict=True))

    def _by_sizes(self, streams: list[IterableDataset], readers: list["_Cycle"], random: Any) -> Iterator[pa.Table]:
        counted = [[(len(table), _tokens(table).sum()) for table in tables_of(stream)] for stream in streams]
        rows, tokens = np.array([np.sum([(0, 0), *own], axis=0) for own in counted]).T
        left = self._quotas(rows.tolist())
        if self.by_tokens:
            left = np.rint(self._quotas(tokens.tolist()) / tokens.clip(min=1) * rows).astype(np.int64)
        for reader, size in zip(readers, rows.tolist(), strict=True):
            reader.size = size
        while total := int(left.sum()):
            counts = np.minimum(np.ceil(left * min(DRAWS_AT_ONCE / total, 1)).astype(np.int64), left)
            left -= counts
            yield _interleaved(readers, random.permutation(np.arange(len(streams)).repeat(counts)))[0]

    def _by_weights(self, weights: np.ndarray, readers: list["_Cycle"], random: Any) -> Iterator[pa.Table]:
        shares = weights * [reader.has_rows for reader in readers]
        unfinished = set(shares.nonzero()[0].tolist())
        while unfinished:
            chances = _chances(shares / shares.sum(), readers) if self.by_tokens else shares
            table, ends = _interleaved(readers, random.choice(len(readers), DRAWS_AT_ONCE, p=chances / chances.sum()))
            last = max((ends[source] for source in unfinished & ends.keys()), default=0)
            unfinished -= ends.keys()
            yield table if unfinished else table.slice(0, last + 1)


def _chances(shares: np.ndarray, readers: list["_Cycle"]) -> np.ndarray:
    """For the next rows, so that they bring each source to its share of the tokens, however its lengths drift."""
    lengths, given = np.array([(reader.next_length, reader.tokens) for reader in readers]).T
    coming = DRAWS_AT_ONCE / (shares / lengths).sum()
    return (shares * (given.sum() + coming) - given).clip(min=0) / lengths


class _Cycle:
    """A stream that starts again at its end."""

    def __init__(self, stream: IterableDataset, schema: pa.Schema) -> None:
        self._stream, self._schema, self._tables = stream, schema, tables_of(stream)
        # What it has given, and its rows once they are known.
        self.rows = self.tokens = 0
        self.size: int | None = None
        self._held = next(self._tables, None)
        self.has_rows = self._held is not None

    @property
    def next_length(self) -> float:
        """The mean tokens of the rows that come next."""
        return max(float(_tokens(self._held.slice(0, DRAWS_AT_ONCE)).mean()), 1.0) if self._held else 1.0

    def _conformed(self, table: pa.Table) -> pa.Table:
        columns = [
            table[it.name].cast(it.type) if it.name in table.column_names else pa.nulls(len(table), it.type)
            for it in self._schema
        ]
        return pa.table(columns, schema=self._schema)

    def take(self, count: int) -> tuple[list[pa.Table], int | None]:
        """The next rows, and how many of them it took to reach the stream's end, if they did."""
        parts, taken, end = [], 0, None
        while taken < count and self._held is not None:
            parts.append(self._conformed(self._held.slice(0, count - taken)))
            taken, self.rows, self.tokens = (
                taken + len(parts[-1]),
                self.rows + len(parts[-1]),
                self.tokens + _tokens(parts[-1]).sum(),
            )
            self._held = self._held.slice(len(parts[-1])) or next(self._tables, None)
            if self._held is None:
                end, self.size, self._tables = end or taken, self.size or self.rows, tables_of(self._stream)
                self._held = next(self._tables, None)
        return parts, end


def _interleaved(readers: list[_Cycle], draws: np.ndarray) -> tuple[pa.Table, dict[int, int]]:
    """A row from the source of each draw, and the draw at which each source came to its end."""
    parts, ends = [], {}
    for source, reader in enumerate(readers):
        places = (draws == source).nonzero()[0]
        tables, end = reader.take(len(places))
        parts += tables
        if end is not None:
            ends[source] = int(places[end - 1])
    return pa.concat_tables(parts, promote_options="permissive").take(draws.argsort(kind="stable").argsort()), ends
