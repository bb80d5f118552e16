"""`apply`: steps over a whole dataset, from Arrow to Arrow, in one pass and with one cache file."""

import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from datasets import Dataset, DatasetDict, Features, IterableDataset, IterableDatasetDict, is_caching_enabled
from datasets.fingerprint import Hasher
from datasets.table import InMemoryTable, MemoryMappedTable
from datasets.utils import tqdm

from hf_textcorpora.batching.token_dataset import TokenDataset
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import Counts, tallied
from hf_textcorpora.core.datasets_internals import Sharding, cache_path, derived_stream, fingerprint_of
from hf_textcorpora.core.folders import lock_for
from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.core.installation import code_version
from hf_textcorpora.core.tables import DatasetLike, empty_table, tables_of
from hf_textcorpora.steps.pipeline import Pipeline, StepLike

Data = TypeVar("Data", bound=DatasetLike)


def apply(
    dataset: Data,
    *steps: StepLike,
    keep: str | Iterable[str] = (),
    num_proc: int | None = None,
    cache_key: str | None = None,
) -> Data:
    """Run steps over a `Dataset`, a `DatasetDict` or a stream in one pass, and return the same type.

    After a step has produced token ids, the text columns are removed. `label` and `labels` are always kept.

    Args:
        dataset: The input rows.
        *steps: Built-in steps, subclasses of `Step`, or functions that take and return a dict of lists.
        keep: The text columns to keep in the result.
        num_proc: The number of threads. It does not change the result.
        cache_key: A version name for your own steps and functions. Without it, a pipeline that has any is not cached.

    Example:
        >>> apply(Dataset.from_dict({"text": ["the aer"]}), Tokenize(load_tokenizer("ptb")), Pack(2)).to_dict()
        {'input_ids': [[32, 0], [24]]}
    """
    check_count("num_proc", num_proc, optional=True)
    pipeline = Pipeline.of(steps, keep)
    if not isinstance(dataset, Dataset | DatasetDict | IterableDataset | IterableDatasetDict):
        raise TypeError(f"apply takes a Dataset, a DatasetDict or their streaming forms, not {type(dataset).__name__}.")
    # Hashing a tokenizer takes a while, so the splits share a key. A step that some are spared is part of it.
    key = cache(lambda: _key_of(pipeline, cache_key))

    def run(rows: Any, own: Pipeline) -> Any:
        if not own.steps:
            return rows
        if isinstance(rows, IterableDataset):
            return _stream(rows, own, num_proc)
        return _dataset(rows, own, key() and f"{key()} {len(own.steps)}", num_proc)

    if isinstance(dataset, DatasetDict | IterableDatasetDict):
        splits = {name: run(rows, pipeline.for_split(str(name), among_others=True)) for name, rows in dataset.items()}
        return type(dataset)(splits)
    split = str(dataset.split or ("dataset" if isinstance(dataset, Dataset) else "stream"))
    return run(dataset, pipeline.for_split(split, among_others=False))


def _key_of(pipeline: Pipeline, cache_key: str | None) -> str | None:
    """None if the result must be made anew."""
    if any(step.writes_files for step in pipeline.steps):
        return None
    if pipeline.is_cacheable:
        return str(Hasher.hash(pipeline))
    if cache_key is None:
        return None
    # A user's step may hold what cannot be pickled, or what changes with use.
    steps = [step if step.is_cacheable else step.qualified_name for step in pipeline.steps]
    return str(Hasher.hash((steps, pipeline.keep, cache_key, code_version())))


def _features(schema: pa.Schema, before: Features, pipeline: Pipeline) -> Features:
    """A column that comes through unchanged keeps its feature, such as the names of a `ClassLabel`."""
    before = Features(before | {name: feature for step in pipeline.steps for name, feature in step.features.items()})
    old = before.arrow_schema
    same = [field.name for field in schema if field.name in old.names and old.field(field.name).type == field.type]
    return Features(Features.from_arrow_schema(schema) | {name: before[name] for name in same})


def _dataset(dataset: Dataset, pipeline: Pipeline, key: str | None, threads: int | None) -> Dataset:
    if dataset.format["type"] == "custom":
        raise ValueError(
            "apply reads the stored rows, so it would ignore with_transform. Pass that function as a step."
        )
    counts = Counts()
    results = _results(dataset, pipeline, counts, threads)
    if dataset.cache_files:
        fingerprint, path = _cached(dataset, key, results, counts)
        table = MemoryMappedTable.from_file(str(path))
    else:
        fingerprint, table = _fingerprint(dataset, key or uuid.uuid4().hex), InMemoryTable(pa.concat_tables(results))
    counts.report(pipeline.split)
    info = dataset.info.copy()
    info.features = _features(table.schema, dataset.features, pipeline)
    return TokenDataset(table, info, dataset.split, fingerprint=fingerprint)


def _fingerprint(dataset: Dataset, key: str) -> str:
    return str(Hasher.hash_bytes([fingerprint_of(dataset).encode(), key.encode()]))


def _results(dataset: Dataset, pipeline: Pipeline, counts: Counts, threads: int | None) -> Iterator[pa.Table]:
    """At least one table, all with the same schema."""

    def with_progress() -> Iterator[pa.Table]:
        with tqdm(total=len(dataset), unit=" rows", desc=f"Processing {pipeline.split}", delay=0.5) as progress:
            for table in tables_of(dataset):
                yield table
                progress.update(len(table))

    schema = empty = None
    for table in pipeline.run(with_progress, counts, threads):
        if not len(table):
            empty = table
            continue
        schema = schema or table.schema
        if set(table.schema.names) != set(schema.names):
            raise ValueError(
                f"The steps gave some rows the columns {schema.names}, and others {table.schema.names}. "
                "A function that changes the number of rows must return every column."
            )
        yield table if table.schema == schema else table.select(schema.names).cast(schema)
    if schema is None:
        yield empty_table(pipeline.schema_after(dataset.data.schema)) if empty is None else empty


def _cached(dataset: Dataset, key: str | None, results: Iterator[pa.Table], counts: Counts) -> tuple[str, Path]:
    """The result's fingerprint and file. The counts lie beside it, and are read back into `counts` with it.

    Every file here has a name that `cleanup_cache_files` knows, the one that a killed run leaves included.
    """
    fingerprint = _fingerprint(dataset, key or "")
    path = Path(cache_path(dataset, fingerprint))
    if not key or not is_caching_enabled():
        return _written(dataset, key, results, counts, path)
    # Under torchrun, the first rank to get here does the work, and the others wait for its file.
    with lock_for(path):
        counted = path.with_suffix(".counts.arrow")
        if not (path.exists() and counted.exists()):
            return _written(dataset, key, results, counts, path)
    counts.totals.update(json.loads(pa.ipc.read_schema(pa.py_buffer(counted.read_bytes())).metadata[b"counts"]))
    return fingerprint, path


def _written(
    dataset: Dataset, key: str | None, results: Iterator[pa.Table], counts: Counts, path: Path
) -> tuple[str, Path]:
    fingerprint = _fingerprint(dataset, key or "")
    partial_file = path.with_name(f"cache-partial-{uuid.uuid4().hex}.arrow")
    try:
        first = next(results)
        with pa.OSFile(str(partial_file), "wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
            for table in chain([first], results):
                writer.write_table(table)
        if key is None:
            # Named for its content, so that a second run with the same result fills no more of the disk.
            fingerprint = _fingerprint(dataset, file_hash(partial_file))
            path = Path(cache_path(dataset, fingerprint))
        if not path.exists():
            partial_file.replace(path)
        if key is not None:
            partial_file.write_bytes(pa.schema([], {"counts": json.dumps(counts.totals)}).serialize())
            partial_file.replace(path.with_suffix(".counts.arrow"))
    finally:
        partial_file.unlink(missing_ok=True)
    return fingerprint, path


@dataclass(frozen=True)
class StreamRun:
    pipeline: Pipeline
    threads: int | None

    @property
    def sharding(self) -> Sharding:
        return max(step.sharding for step in self.pipeline.steps)

    @property
    def thread_safe(self) -> bool:
        return all(step.thread_safe or step.is_cacheable for step in self.pipeline.steps)

    def __call__(self, sources: list[IterableDataset]) -> Iterator[pa.Table]:
        counts = Counts()
        yield from self.pipeline.run(lambda: tallied(tables_of(sources[0])), counts, self.threads)
        counts.report(self.pipeline.split)


def _stream(stream: IterableDataset, pipeline: Pipeline, threads: int | None) -> IterableDataset:
    known = stream.features is not None and pipeline.has_known_columns
    features = (
        _features(pipeline.schema_after(stream.features.arrow_schema), stream.features, pipeline) if known else None
    )
    return derived_stream([stream], StreamRun(pipeline, threads), features)
