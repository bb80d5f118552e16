"""The same steps on Spark, through `mapInArrow`. Executors need this package and must see the same files."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from huggingface_hub import DatasetCardData

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.datasets_internals import one_shard
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.tables import BATCH_BYTES, rebatch, tables_of
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.prepared import TEXTS, write_settings
from hf_textcorpora.publishing.cards import card_text
from hf_textcorpora.publishing.export_card import config_entry
from hf_textcorpora.steps.functions import MapFunction
from hf_textcorpora.steps.pipeline import Pipeline
from hf_textcorpora.steps.step import Step

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def apply(dataframe: "DataFrame", *steps: Step, keep: Sequence[str] = ()) -> "DataFrame":
    """As `hf_textcorpora.apply`. Each partition is a stream of its own, and `Pack` ends it with one short block."""
    types, pipeline = require("pyspark.sql.pandas.types"), Pipeline.of(steps, keep)
    if any(step.needs_first_pass for step in pipeline.steps):
        raise TypeError("Spark reads each partition once, so it cannot run a step that needs a first pass.")
    if any(isinstance(step, MapFunction) for step in pipeline.steps):
        raise TypeError("Spark must know a step's columns in advance. Run your own function with mapInArrow.")
    schema = types.from_arrow_schema(pipeline.schema_after(types.to_arrow_schema(dataframe.schema)))

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        counts = Counts()
        # One thread, since Spark gives a task one core.
        for table in pipeline.run(lambda: rebatch((pa.table(batch) for batch in batches), BATCH_BYTES), counts, 1):
            yield from table.to_batches()
        counts.report("partition")

    return dataframe.mapInArrow(run, schema)


def _read(session: Any, stream: Any) -> Any:
    """A stream of ours as a DataFrame, with a partition for each file."""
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
