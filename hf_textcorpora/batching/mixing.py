"""`mix`: one dataset or stream drawn from several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset, concatenate_datasets

from hf_textcorpora.batching.token_dataset import TokenDataset
from hf_textcorpora.core.datasets_internals import derived_stream
from hf_textcorpora.core.ragged import offsets_of
from hf_textcorpora.core.tables import DatasetLike, tables_of

DRAWS_AT_ONCE = 4096


def mix(
    sources: Mapping[str, DatasetLike],
    *,
    temperature: float = 1.0,
    seed: int = 0,
    weights: Mapping[str, float] | None = None,
) -> Dataset | IterableDataset:
    """Draw one dataset from several. No row of a source repeats before all have come.

    The result has as many rows as the sources together, except that streams with `weights` run until each has
    been read once. If any source is a stream, so is the result.

    Args:
        sources: One split for each name, all with the same columns.
        temperature: A source's share is its size to the power `1 / temperature`.
        seed: Decides the order.
        weights: The shares by name, in place of a temperature.

    Example:
        >>> sources = {"a": Dataset.from_dict({"text": ["a"] * 90}), "b": Dataset.from_dict({"text": ["b"] * 10})}
        >>> mix(sources, temperature=2)["text"][:].count("b")
        25
    """
    members: list[Any] = list(sources.values()) if isinstance(sources, Mapping) else []
    if not members or not all(isinstance(member, Dataset | IterableDataset) for member in members):
        raise TypeError('mix takes names with one split each, such as {"a": data["train"], "b": other["train"]}.')
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0, not {temperature!r}.")
    given = None
    if weights is not None:
        given = np.array([weights.get(name, np.nan) for name in sources], float)
        if len(weights) != len(sources) or not (given >= 0).all() or not 0 < given.sum() < np.inf or temperature != 1:
            raise ValueError(f"weights needs a number from 0 up for each of {list(sources)}, and no temperature.")
    known = {
        name: member.features for name, member in zip(sources, members, strict=True) if member.features is not None
    }
    features = next(iter(known.values()), None)
    if odd := [name for name, theirs in known.items() if theirs != features]:
        raise ValueError(f"mix needs the same columns in all: {odd[0]!r} has {known[odd[0]]}, not {features}.")
    mixing = Mixing(temperature, given, seed)
    if all(isinstance(member, Dataset) for member in members):
        return mixing.of_datasets(members)
    streams = [member.to_iterable_dataset() if isinstance(member, Dataset) else member for member in members]
    return derived_stream(streams, mixing, features)


@dataclass(frozen=True)
class Mixing:
    temperature: float
    weights: np.ndarray | None
    seed: int

    def _quotas(self, sizes: Sequence[int]) -> np.ndarray:
        """How many rows each source gives."""
        counts = np.array(sizes)
        shares = (counts / max(*sizes, 1)) ** (1 / self.temperature) if self.weights is None else self.weights
        running = (shares * (counts > 0)).cumsum()
        return np.diff(np.rint(running / (running[-1] or 1) * counts.sum()), prepend=0).astype(np.int64)

    def of_datasets(self, members: list[Dataset]) -> Dataset:
        random, sizes = np.random.default_rng(self.seed), [len(member) for member in members]
        chosen = [np.empty(0, np.int64)]
        for start, size, quota in zip(offsets_of(np.array(sizes)), sizes, self._quotas(sizes), strict=False):
            if quota:
                chosen.append(start + np.resize(random.permutation(size), quota))
        return TokenDataset.of(concatenate_datasets(members).select(random.permutation(np.concatenate(chosen))))

    def __call__(self, streams: list[IterableDataset]) -> Iterator[pa.Table]:
        random, readers = np.random.default_rng(self.seed), [_Cycle(stream) for stream in streams]
        if self.weights is None:
            left = self._quotas([sum(map(len, tables_of(stream))) for stream in streams])
            while total := int(left.sum()):
                counts = np.minimum(np.ceil(left * min(DRAWS_AT_ONCE / total, 1)).astype(np.int64), left)
                left -= counts
                yield _interleaved(readers, random.permutation(np.arange(len(streams)).repeat(counts)))[0]
            return
        shares = self.weights * [reader.has_rows for reader in readers]
        unfinished = set(shares.nonzero()[0].tolist())
        while unfinished:
            table, ends = _interleaved(readers, random.choice(len(streams), DRAWS_AT_ONCE, p=shares / shares.sum()))
            last = max((ends[source] for source in unfinished & ends.keys()), default=0)
            unfinished -= ends.keys()
            yield table if unfinished else table.slice(0, last + 1)


class _Cycle:
    """A stream that starts again at its end."""

    def __init__(self, stream: IterableDataset) -> None:
        self._stream, self._tables = stream, tables_of(stream)
        self._held = next(self._tables, None)
        self.has_rows = self._held is not None

    def take(self, count: int) -> tuple[list[pa.Table], int | None]:
        """The next rows, and how many of them it took to reach the stream's end, if they did."""
        parts, taken, end = [], 0, None
        while taken < count and self._held is not None:
            parts.append(self._held.slice(0, count - taken))
            taken += len(parts[-1])
            self._held = self._held.slice(len(parts[-1])) or next(self._tables, None)
            if self._held is None:
                end, self._tables = end or taken, tables_of(self._stream)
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
