"""The private names of `datasets` that we rely on, outside the builder's documented hooks.

`tests/core/test_datasets_internals.py` fails when one of them moves.
"""

import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetBuilder, Features, IterableDataset
from datasets import iterable_dataset as stock
from datasets.formatting.formatting import PythonFormatter
from datasets.iterable_dataset import ArrowExamplesIterable

DatasetType = TypeVar("DatasetType", bound=Dataset)


def fingerprint_of(dataset: Dataset) -> str:
    return str(dataset._fingerprint)


def rebuilt_as(kind: type[DatasetType], dataset: Dataset) -> DatasetType:
    """The same rows, format and fingerprint in another subclass of `Dataset`."""
    rebuilt = kind(dataset.data, dataset.info, dataset.split, dataset._indices, dataset._fingerprint)
    for name in ("_format_type", "_format_kwargs", "_format_columns", "_output_all_columns"):
        # `set_format` would give it another fingerprint.
        setattr(rebuilt, name, getattr(dataset, name))
    return rebuilt


def cache_path(dataset: Dataset, fingerprint: str) -> str:
    """Where `map` would cache a result: beside the data, or in a temporary folder if caching is off."""
    return str(dataset._get_cache_file_path(fingerprint))


def row_order(dataset: Dataset) -> np.ndarray | None:
    """The rows of `dataset.data` that a shuffled, filtered or selected dataset shows."""
    return None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype(np.int64)


def is_unformatted(dataset: Dataset) -> bool:
    shown = dataset._format_columns
    return dataset._format_type is None and (shown is None or set(shown) == set(dataset.column_names))


def rekey_cache(builder: DatasetBuilder, key: str) -> None:
    """Point a builder at the cache folder for `key`, which was not known when it was made."""
    builder.hash = key
    builder._cache_dir = builder._output_dir = builder._build_cache_dir()


def leave_unpatched(module_name: str) -> None:
    """`datasets` would patch a builder's module to open remote files, and import SciPy for that if it is there."""
    sys.modules[module_name]._patched_for_streaming = True  # type: ignore[attr-defined]


def output_folder(builder: DatasetBuilder) -> tuple[Any, str]:
    """The file system and the folder that a builder is writing its rows to, or has written them to."""
    return builder._fs, str(builder._output_dir)


def stream_tables(stream: IterableDataset) -> Iterator[pa.Table]:
    """A stream's rows as Arrow tables, in its reader's own sizes where it has them."""
    source = stream._ex_iterable
    if type(source) in (ArrowExamplesIterable, DerivedExamples) and not (stream._distributed or stream.epoch):
        # A fresh copy, since a source that has been iterated remembers where it stopped.
        fresh, features = source.shard_data_sources(1, 0), stream.info.features
        schema = features and pa.schema(features.type)
        for _, table in fresh.iter_arrow():
            yield table.cast(schema) if features and table.schema != schema else table
    elif skips_or_takes(stream) and any(isinstance(it, stock.BufferShuffledExamplesIterable) for it in _stages(stream)):
        # `shuffle` gives Arrow tables in another order than rows, so `skip` and `take` would pick other rows.
        rows, features = iter(_unformatted(stream)), stream.features
        while lot := list(islice(rows, 1000)):
            yield Dataset.from_list(lot, features).data.table.replace_schema_metadata()
    else:
        yield from stream.with_format("arrow").iter(batch_size=1000)


def _unformatted(stream: IterableDataset) -> IterableDataset:
    """A copy. `with_format(None)` alone is still a format, under which `shuffle` gives another order."""
    plain = stream.with_format(None)
    plain._formatting = stream._formatting and plain._formatting
    return plain


def stream_shards(stream: IterableDataset, *, inside_wrappers: bool = False) -> list[Any]:
    """What each shard of a stream reads, where that is known: one entry a shard."""
    source = stream._ex_iterable
    while inside_wrappers and hasattr(source, "ex_iterable"):
        source = source.ex_iterable
    if isinstance(source, DerivedExamples):
        return [shard for parent in source.sources for shard in stream_shards(parent, inside_wrappers=inside_wrappers)]
    return list(getattr(source, "kwargs", {}).get("shards", []))


class Sharding(IntEnum):
    """What becomes of a stream's rows when each of its shards is read on its own."""

    KEEPS_ROWS = 0
    # Rows that are made of several others, such as blocks of text, end where a shard ends.
    MOVES_EDGES = 1
    CHANGES_ROWS = 2


# These stages treat each row alike, wherever it stands. Any stage that is not listed is read as a whole, which is safe.
ROW_WISE = {
    "ExamplesIterable",
    "ArrowExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
    "FormattedExamplesIterable",
    "BufferShuffledExamplesIterable",
    "InterleavedShardsExamplesIterable",
    "VerticallyConcatenatedMultiSourcesExamplesIterable",
    "RepeatExamplesIterable",
}


def _stages(source: Any) -> Iterator[Any]:
    """A stream, or a stage of one, and every stage that it reads from."""
    yield source
    inner = [getattr(source, name) for name in ("_ex_iterable", "ex_iterable") if hasattr(source, name)]
    for stage in (*inner, *getattr(source, "ex_iterables", ()), *getattr(source, "sources", ())):
        yield from _stages(stage)


def sharding_of(stream: IterableDataset) -> Sharding:
    def of_stage(stage: Any) -> Sharding:
        if isinstance(stage, IterableDataset):
            return Sharding.CHANGES_ROWS if stage._distributed else Sharding.KEEPS_ROWS
        if isinstance(stage, DerivedExamples):
            return getattr(stage.derive, "sharding", Sharding.CHANGES_ROWS)
        if isinstance(stage, stock.MappedExamplesIterable) and not (stage.with_indices or stage.drop_last_batch):
            return Sharding.MOVES_EDGES if stage.batched else Sharding.KEEPS_ROWS
        return Sharding.KEEPS_ROWS if type(stage).__name__ in ROW_WISE else Sharding.CHANGES_ROWS

    return max(map(of_stage, _stages(stream)))


def skips_or_takes(stream: IterableDataset) -> bool:
    return any(isinstance(stage, stock.SkipExamplesIterable | stock.TakeExamplesIterable) for stage in _stages(stream))


def runs_on_threads(stream: IterableDataset) -> bool:
    """Whether several shards may be read at the same time, which is not so where a user's code runs."""
    return all(
        type(stage) in (IterableDataset, ArrowExamplesIterable)
        or getattr(getattr(stage, "derive", 0), "thread_safe", 0)
        for stage in _stages(stream)
    )


def one_shard(stream: IterableDataset, count: int, index: int) -> IterableDataset:
    """As `stream.shard(count, index)`, which lists every shard on each call and so makes a pass quadratic."""
    source, plain = stream._ex_iterable, not (stream._distributed or stream.epoch)
    if plain and isinstance(source, DerivedExamples):
        sources = [one_shard(inner, count, index) for inner in source.sources]
        part = DerivedExamples(sources, source.derive, source.features)
    elif plain and type(source) is ArrowExamplesIterable and source.num_shards == count:
        chosen = {name: [value[index]] for name, value in source.kwargs.items() if isinstance(value, list)}
        part = ArrowExamplesIterable(source.generate_tables_fn, source.kwargs | chosen)
    else:
        return stream.shard(count, index)
    # The constructor would copy the features, which costs as much as reading a small file.
    shard = object.__new__(IterableDataset)
    vars(shard).update(vars(stream), _ex_iterable=part)
    return shard


def undistributed(stream: IterableDataset) -> IterableDataset:
    """The whole stream, where it or a source of it has been through `split_dataset_by_node`."""
    stream = _unformatted(stream)
    stream._distributed, source = None, stream._ex_iterable
    if isinstance(source, DerivedExamples):
        stream._ex_iterable = DerivedExamples(list(map(undistributed, source.sources)), source.derive, source.features)
    return stream


Derive = Callable[[list[IterableDataset]], Iterator[pa.Table]]


class DerivedExamples(ArrowExamplesIterable):
    """The tables that `derive` makes from whole streams, so that it can carry rows from one batch to the next.

    Sharding and shuffling go to the sources. `datasets` resumes it by reading again from the start.
    """

    def __init__(self, sources: list[IterableDataset], derive: Derive, features: Features | None) -> None:
        super().__init__(self._generate, {})
        self.sources, self.derive, self._features = sources, derive, features

    def _generate(self) -> Iterator[pa.Table]:
        """The tables that follow the rows already given."""
        skip = self._state_dict["shard_example_idx"] if self._state_dict else 0
        for table in self.derive(self.sources):
            if skip < len(table):
                yield table.slice(skip)
            skip = max(skip - len(table), 0)

    def _count(self, rows: int) -> None:
        if self._state_dict:
            self._state_dict["shard_example_idx"] += rows

    def _iter_arrow(self) -> Iterator[tuple[int, pa.Table]]:
        for key, table in enumerate(self._generate()):
            self._count(len(table))
            yield key, table

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        formatter = PythonFormatter(self._features)
        for key, table in enumerate(self._generate()):
            for start in range(0, len(table), 256):
                columns = formatter.format_batch(table.slice(start, 256))
                for cells in zip(*columns.values(), strict=True):
                    self._count(1)
                    yield key, dict(zip(columns, cells, strict=True))

    @property
    def is_typed(self) -> bool:
        return self._features is not None

    @property
    def features(self) -> Features | None:
        return self._features

    @property
    def num_shards(self) -> int:
        return int(min(source.num_shards for source in self.sources))

    def _with_sources(self, change: Callable[[Any], Any]) -> "DerivedExamples":
        sources = [source.with_format(None) for source in self.sources]
        for source in sources:
            source._ex_iterable = change(source._ex_iterable)
        return DerivedExamples(sources, self.derive, self._features)

    def shuffle_data_sources(self, generator: np.random.Generator) -> "DerivedExamples":
        return self._with_sources(lambda source: source.shuffle_data_sources(generator))

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> "DerivedExamples":
        if num_shards == 1:
            return DerivedExamples(self.sources, self.derive, self._features)
        return self._with_sources(lambda source: source.shard_data_sources(num_shards, index, contiguous=contiguous))

    def reshard_data_sources(self) -> "DerivedExamples":
        return self._with_sources(lambda source: source.reshard_data_sources())


def derived_stream(sources: list[IterableDataset], derive: Derive, features: Features | None) -> IterableDataset:
    info = sources[0].info.copy()
    info.features = features
    return IterableDataset(DerivedExamples(sources, derive, features), info=info, split=sources[0].split)


def derivation_of(stream: IterableDataset) -> tuple[list[IterableDataset], Any]:
    """The sources and the function that `derived_stream` was given."""
    return stream._ex_iterable.sources, stream._ex_iterable.derive
