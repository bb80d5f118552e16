"""Rows written as the files of `save_to_disk`, table by table, so that a stream can be saved in bounded memory."""

import json
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features, IterableDataset

from hf_textcorpora.core.tables import empty_table, rebatch, schema_of, tables_of

# Opening a file costs a little for each record batch, so they are large.
RECORD_BATCH_BYTES = 16 << 20
BATCHES_A_FILE = 256


def write_dataset(tables: Iterable[pa.Table], features: Features, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    schema = features.arrow_schema
    names: list[str] = []
    batches = rebatch((table.select(schema.names).cast(schema) for table in tables), RECORD_BATCH_BYTES)
    for first in chain([next(batches, empty_table(schema))], batches):
        names.append(f"data-{len(names):05d}.arrow")
        with pa.OSFile(str(folder / names[-1]), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
            for table in chain([first], islice(batches, BATCHES_A_FILE - 1)):
                writer.write_table(table.combine_chunks())
    state: dict[str, object] = {
        "_data_files": [{"filename": name} for name in names],
        "_fingerprint": uuid.uuid4().hex[:16],
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    (folder / "state.json").write_text(json.dumps(state, indent=2), encoding="utf-8")
    DatasetInfo(features=features).write_to_directory(str(folder))


def with_features(rows: Dataset | IterableDataset) -> tuple[Iterator[pa.Table], Features]:
    """A stream that declares no features has those of its first rows."""
    return tables_of(rows), rows.features or Features.from_arrow_schema(schema_of(rows))


def spooled(rows: IterableDataset, folder: Path) -> Dataset:
    write_dataset(*with_features(rows), folder)
    return Dataset.load_from_disk(str(folder))
