"""The folder of a `train` run: one run at a time has it, and only the run that began there may go on in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from datasets import Dataset
from filelock import FileLock, Timeout

from hf_textcorpora.batching.orders import FirstFormatOrder, Position
from hf_textcorpora.batching.shards import Shards, checksum_of
from hf_textcorpora.core.folders import STAGING_PREFIX, Manifest
from hf_textcorpora.jobs.checkpoints import last_whole_checkpoint

RESULTS, ROWS_HASHED_AT_ONCE = "results.json", 4096
# What a run of 0.1.0 had, which did not record these.
FIRST_RELEASE = {"accumulation": 1, "lora_rank": None, "ranks": 1}


def fixed_options(folder: Path) -> dict[str, Any]:
    """What the run in a folder settled when it began, such as the date in a chat template."""
    earlier = Manifest.read(folder, "train")
    return dict((earlier and earlier.details.get("fixed_options")) or {})


@contextmanager
def claimed(folder: Path, run: dict[str, Any], rows: Dataset, *, resume: bool) -> Iterator[None]:
    """Refuses a folder that is in use, or that holds anything but this very run."""
    Manifest.read(folder, "train")
    # Inside the folder, so that other machines see it too.
    lock = FileLock(folder / f"{STAGING_PREFIX}lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(f"Another run is training in {folder}. Wait for it, or choose a new folder.") from None
    try:
        run = run | {"rows": _hash_of(rows)}
        if (earlier := Manifest.read(folder, "train")) is not None:
            _refuse_other_run(folder, earlier.details, run, rows, resume)
        Manifest("train", details=run).write(folder)
        yield
    finally:
        lock.release()


def _refuse_other_run(folder: Path, earlier: dict[str, Any], run: dict[str, Any], rows: Dataset, resume: bool) -> None:
    checkpoint, finished = last_whole_checkpoint(folder), (folder / RESULTS).exists()
    if checkpoint and not resume:
        raise FileExistsError(f"{folder} holds an earlier run. Pass --resume to continue it, or choose a new folder.")
    if finished and not checkpoint:
        raise FileExistsError(
            f"{folder} holds a finished model, and no checkpoint to resume from. Choose a new folder."
        )
    if not checkpoint:
        return
    if "rows" not in earlier:
        earlier = FIRST_RELEASE | earlier | {"rows": _began_alike(earlier["data"], rows) and run["rows"]}
        earlier["ranks"] = len(list(checkpoint.glob("rng_state_*.pth"))) or 1
    if earlier["rows"] != run["rows"]:
        raise ValueError(
            f"The run in {folder} had other data, another tokenizer or another max_length, so it cannot be resumed."
        )
    of_step = ("batch_size", "accumulation", "ranks")
    same_step = np.prod([earlier[name] for name in of_step]) == np.prod([run[name] for name in of_step])
    for name in (name for name in run if earlier.get(name) != run[name] and not (same_step and name in of_step)):
        shown = "number of ranks" if name == "ranks" else name.replace("_", " ")
        raise ValueError(f"The run in {folder} had another {shown} ({earlier.get(name)}), so it cannot be resumed.")


def _hash_of(rows: Dataset) -> str:
    digest, stored = xxhash.xxh3_64(), rows.with_format("arrow")
    for start in range(0, len(rows), ROWS_HASHED_AT_ONCE):
        checksum_of(stored[start : start + ROWS_HASHED_AT_ONCE], digest)
    return digest.hexdigest()


def _began_alike(summary: str, rows: Dataset) -> bool:
    """0.1.0 recorded the number of rows and a hash of the first ones, as it did for a stream."""
    length, checksum = summary.split()
    stream = rows.to_iterable_dataset()
    try:
        FirstFormatOrder(stream, None).verify(Position(), {"files": Shards(stream).listing, "rows": checksum})
    except ValueError:
        return False
    return int(length) == len(rows)
