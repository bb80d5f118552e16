"""`apply`: steps over a whole dataset, from Arrow to Arrow, in one pass and with one cache file."""

import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetDict, Features, IterableDataset, IterableDatasetDict, is_caching_enabled
from datasets.fingerprint import Hasher
from datasets.table import InMemoryTable, MemoryMappedTable
from datasets.utils import tqdm

from hf_textcorpora.arguments import check_count
from hf_textcorpora.datasets_internals import cache_path, derived_stream, fingerprint_of
from hf_textcorpora.steps.pipeline import Pipeline
from hf_textcorpora.steps.token_dataset import TokenDataset
from hf_textcorpora.tables import tables_of
from hf_textcorpora.tally import Tally


def apply(dataset: Any, *steps: Any, keep: Sequence[str] = (), num_proc: int | None = None) -> Any:
    """Run steps over a `Dataset`, a `DatasetDict` or their streaming forms, and return the same kind.

    Text columns go, but for those in `keep`. `num_proc` is a number of threads, and never changes the result.
    """
    check_count("num_proc", num_proc, optional=True)
    pipeline = Pipeline.of(steps, keep)
    if isinstance(dataset, IterableDatasetDict):
        return IterableDatasetDict({name: _stream(split, name, pipeline, num_proc) for name, split in dataset.items()})
    if isinstance(dataset, IterableDataset):
        return _stream(dataset, str(dataset.split or "stream"), pipeline, num_proc)
    if not isinstance(dataset, Dataset | DatasetDict):
        raise TypeError(f"apply takes a Dataset, a DatasetDict or their streaming forms, not {type(dataset).__name__}.")
    key = Hasher.hash(pipeline)
    if isinstance(dataset, Dataset):
        return _dataset(dataset, str(dataset.split or "dataset"), pipeline, key, num_proc)
    return DatasetDict({name: _dataset(split, name, pipeline, key, num_proc) for name, split in dataset.items()})


def _features(schema: pa.Schema, before: Features) -> Features:
    """A column that comes through unchanged keeps its feature, such as the names of a `ClassLabel`."""
    old = before.arrow_schema
    same = [field.name for field in schema if field.name in old.names and old.field(field.name).type == field.type]
    return Features(Features.from_arrow_schema(schema) | {name: before[name] for name in same})


def _dataset(dataset: Dataset, split: str, pipeline: Pipeline, key: str, threads: int | None) -> Dataset:
    if dataset.format["type"] == "custom":
        raise ValueError("apply reads the stored rows, and would miss with_transform. Pass that function as a step.")
    fingerprint = Hasher.hash_bytes([fingerprint_of(dataset).encode(), key.encode()])
    path = cache_path(dataset, fingerprint) if dataset.cache_files else None
    if path is None:
        table = InMemoryTable(pa.concat_tables(_results(dataset, split, pipeline, threads)))
    else:
        if not (is_caching_enabled() and os.path.exists(path)):
            _write(_results(dataset, split, pipeline, threads), Path(path))
        table = MemoryMappedTable.from_file(path)
    info = dataset.info.copy()
    info.features = _features(table.schema, dataset.features)
    return TokenDataset(table, info, dataset.split, fingerprint=fingerprint)


def _results(dataset: Dataset, split: str, pipeline: Pipeline, threads: int | None) -> Iterator[pa.Table]:
    """At least one table, all with the same schema."""

    def with_progress() -> Iterator[pa.Table]:
        with tqdm(total=len(dataset), unit=" rows", desc=f"Processing {split}", delay=0.5) as progress:
            for table in tables_of(dataset):
                yield table
                progress.update(len(table))

    tally, schema = Tally(), None
    for table in pipeline.run(with_progress(), tally, threads):
        if len(table):
            schema = schema or table.schema
            if table.schema.names != schema.names:
                raise ValueError(f"The steps gave some rows the columns {schema.names}, others {table.schema.names}.")
            yield table if table.schema == schema else table.cast(schema)
    if schema is None:
        yield pipeline.schema_after(dataset.data.schema).empty_table()
    tally.log(split)


def _write(tables: Iterator[pa.Table], path: Path) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f"tmp-{uuid.uuid4().hex}")
    try:
        first = next(tables)
        with pa.OSFile(str(partial), "wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class StreamRun:
    split: str
    pipeline: Pipeline
    threads: int | None

    def __call__(self, sources: list[IterableDataset]) -> Iterator[pa.Table]:
        tally = Tally()
        yield from self.pipeline.run(tables_of(sources[0]), tally, self.threads)
        tally.log(self.split)


def _stream(stream: IterableDataset, split: str, pipeline: Pipeline, threads: int | None) -> IterableDataset:
    known = stream.features is not None and not pipeline.has_functions
    features = _features(pipeline.schema_after(stream.features.arrow_schema), stream.features) if known else None
    return derived_stream([stream], StreamRun(split, pipeline, threads), features)
