"""The same steps on Spark, through `mapInArrow`. Executors need this package and must see the same files."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from huggingface_hub import DatasetCardData

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.datasets_internals import Sharding, derivation_of, one_shard, sharding_of
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.tables import BATCH_BYTES, rebatch, tables_of
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.prepared import TEXTS, write_settings
from hf_textcorpora.publishing.cards import card_text
from hf_textcorpora.publishing.readme import config_entry
from hf_textcorpora.steps.deduplicate import Deduplicate
from hf_textcorpora.steps.functions import MapFunction
from hf_textcorpora.steps.pipeline import Pipeline
from hf_textcorpora.steps.step import Step

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PLACE = "hf_textcorpora_place"


def apply(dataframe: "DataFrame", *steps: Step, keep: Sequence[str] = ()) -> "DataFrame":
    """As `hf_textcorpora.apply`. Each partition is a stream of its own, and `Pack` ends it with one short block."""
    pipeline = Pipeline.of(steps, keep)
    if any(step.needs_first_pass for step in pipeline.steps):
        raise TypeError("Spark reads each partition once, so it cannot run a step that needs a first pass.")
    if any(isinstance(step, MapFunction) for step in pipeline.steps):
        raise TypeError("Spark must know a step's columns in advance. Run your own function with mapInArrow.")
    if any(step.writes_files for step in pipeline.steps):
        raise ValueError(
            "On Spark, no process sees a whole split, so dropped= cannot be written. Use it on a sample without Spark."
        )
    for is_global, run in groupby(pipeline.steps, lambda step: isinstance(step, Deduplicate)):
        if is_global:
            dataframe = reduce(_deduplicated, run, dataframe)
        else:
            dataframe = _by_partition(dataframe, Pipeline(list(run), pipeline.keep))
    return dataframe


def _tables(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    return rebatch((pa.table(batch) for batch in batches), BATCH_BYTES)


def _by_partition(dataframe: "DataFrame", pipeline: Pipeline) -> "DataFrame":
    types = require("pyspark.sql.pandas.types")
    schema = types.from_arrow_schema(pipeline.schema_after(types.to_arrow_schema(dataframe.schema)))

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        counts = Counts()
        # One thread, since Spark gives a task one core.
        for table in pipeline.run(lambda: _tables(batches), counts, 1):
            yield from table.to_batches()
        counts.report("partition")

    return dataframe.mapInArrow(run, schema)


def _deduplicated(dataframe: "DataFrame", step: Any) -> "DataFrame":
    """Spark groups the rows by their keys. Only the number of dropped rows reaches the driver."""
    sql = require("pyspark.sql.functions")

    def keyed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _tables(batches):
            keys = step.keys(table.drop_columns(PLACE))
            bands = np.arange(len(keys), dtype=np.int8).repeat(len(table))
            places = np.tile(table[PLACE].to_numpy(), len(keys))
            yield pa.record_batch({"band": bands, "key": keys.view(np.int64).ravel(), PLACE: places})

    # These are read twice, and must be the same both times.
    rows = dataframe.withColumn(PLACE, sql.monotonically_increasing_id()).localCheckpoint()
    keys = rows.mapInArrow(keyed, f"band byte, key long, {PLACE} long").localCheckpoint()
    firsts = (
        keys.groupBy("band", "key").agg(sql.min(PLACE).alias("first"), sql.count("*").alias("size")).where("size > 1")
    )
    repeats = (
        keys.join(firsts.hint("merge"), ["band", "key"])
        .where(f"{PLACE} > first")
        .select(PLACE)
        .distinct()
        .localCheckpoint()
    )
    counts = Counts()
    counts.add(f"{step.reason} rows dropped", repeats.count())
    counts.report("dataset")
    # A broadcast would gather the places on the driver. Above its 33 lowest bits, a place is the row's partition.
    kept = rows.join(repeats.hint("merge"), PLACE, "left_anti")
    in_order = kept.repartitionByRange(max(rows.rdd.getNumPartitions(), 1), sql.shiftright(PLACE, 33))
    return in_order.sortWithinPartitions(PLACE).drop(PLACE)


def _read(session: Any, stream: Any) -> Any:
    """A stream of ours as a DataFrame, with a partition for each file."""
    if sharding_of(stream) == Sharding.CHANGES_ROWS:
        # A step among its own must see every file.
        [source], run = derivation_of(stream)
        return apply(_read(session, source), *run.pipeline.steps)
    schema = require("pyspark.sql.pandas.types").from_arrow_schema(stream.features.arrow_schema)
    count = stream.num_shards

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for shard in (shard for batch in batches for shard in batch["id"].to_pylist()):
            for table in tables_of(one_shard(stream, count, shard)):
                yield from table.to_batches()

    return session.range(count, numPartitions=count).mapInArrow(read, schema)


def write_parquet(job: Job, folder: Path, master: str) -> None:
    """A streaming job's splits as Parquet files, with the card that lets `load_dataset(folder)` find them."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = require("pyspark.sql").SparkSession.builder
    files = {}
    with builder.master(master).appName("hf_textcorpora").getOrCreate() as session:
        for split, stream in job.texts.items():
            # Hadoop takes a path as it is written, and would keep the escapes of a URI.
            text = _read(session, stream)
            apply(text, *job.setup.all_steps(training=split == "train")).write.parquet(f"file://{folder / split}")
            if split != "train":
                text.write.parquet(f"file://{folder / TEXTS / split}")
            files[split] = [path.relative_to(folder).as_posix() for path in sorted((folder / split).glob("*.parquet"))]
    metadata = DatasetCardData(configs=[config_entry("default", files)])
    (folder / "README.md").write_text(card_text(metadata, f"Token ids for the task {job.task}."), encoding="utf-8")
    write_settings(job, folder, "parquet", None)
