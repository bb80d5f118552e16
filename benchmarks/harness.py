"""Timing against peers, and the table that every benchmark prints."""

import gc
import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

os.environ |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "TRANSFORMERS_VERBOSITY": "error"}

import awkward  # noqa: F401
import datasets
import gigatoken  # noqa: F401
import pyarrow as pa

import hf_textcorpora  # noqa: F401

datasets.disable_progress_bars()
datasets.logging.set_verbosity_error()
logging.getLogger("hf_textcorpora").setLevel(logging.ERROR)
# Imports are not timed for any contender. A process's first `map` makes some.
datasets.Dataset.from_dict({"text": ["a"]}).map(lambda batch: batch, batched=True)
# Contenders take turns until they have used this many seconds together, or have each run this often.
SECONDS_A_RACE, MOST_RUNS = 4.0, 7


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def on_disk(columns, folder):
    """A memory-mapped dataset with a cache folder of its own, in the record batches that stock `datasets` writes."""
    path = Path(tempfile.mkdtemp(dir=folder)) / "data.arrow"
    table = pa.table(columns)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    return datasets.Dataset.from_file(str(path))


def clear(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return str(folder)


def race(*contenders, prepare=lambda: None, runs=None):
    """The best seconds of each `contender(prepare())`, and then their results. All get the same number of runs.

    `prepare` is not timed, and must leave the caches cold.
    """
    times, results = [[] for _ in contenders], [None] * len(contenders)
    while len(times[0]) < (runs or MOST_RUNS) and (runs or sum(map(sum, times)) < SECONDS_A_RACE):
        for place, work in enumerate(contenders):
            results[place], given = None, prepare()
            gc.collect()
            start = time.perf_counter()
            results[place] = work(given)
            times[place].append(time.perf_counter() - start)
    return [*map(min, times)], results


def timed(work, runs, prepare=lambda: None):
    """For our side, where the peer makes the same number of runs in an environment of its own."""
    [seconds], [result] = race(work, prepare=prepare, runs=runs)
    return seconds, result


def against(
    work, ours, peer, theirs, target=None, amount=None, unit="MB/s", *, prepare=lambda: None, view=lambda it: it
):
    """Races two functions, checks that `view` of their results is equal, and prints the row."""
    seconds, results = race(ours, theirs, prepare=prepare)
    check_equal(*map(view, results), f"{work}, {peer}")
    compare(work, seconds[0], peer, seconds[1], target, amount, unit)


def ids_of(dataset, column="input_ids"):
    """All ids in their order, with the length of each row."""
    return dataset.data.table[column].cast(pa.list_(pa.int32()))


def check_equal(ours, theirs, what):
    if not (ours.equals(theirs) if hasattr(ours, "equals") else ours == theirs):
        raise SystemExit(f"{what}: the outputs differ, so the times mean nothing.")


def heading(title):
    print(f"\n### {title}\n\n| work | ours | peer | ratio | target | |\n|---|---|---|---|---|---|", flush=True)


def row(work, ours, peer, ratio, target, at_most=False):
    bound = verdict = ""
    if target is not None:
        bound = f"{'at most ' * at_most}{target:g}x"
        verdict = "met" if (ratio <= target if at_most else ratio >= target) else "**miss**"
    print(f"| {work} | {ours} | {peer} | {ratio:.2f}x | {bound} | {verdict} |", flush=True)


def compare(work, ours, peer, theirs, target, amount=None, unit="MB/s"):
    """`ours` and `theirs` are seconds. With `amount`, they are shown as rates."""

    def shown(seconds):
        return f"{amount / seconds / 1e6:,.1f} {unit}" if amount else f"{seconds * 1e3:,.3f} ms"

    row(work, shown(ours), f"{peer} {shown(theirs)}", theirs / ours, target)


def anonymous_memory(process):
    """In bytes. Memory-mapped files do not count. Needs Linux."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def watched(command, **options):
    """A command's seconds, its peak anonymous memory and its last line of output."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        while process.poll() is None:
            peak = max(peak, anonymous_memory(process.pid))
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        output.seek(0)
        shown = output.read()
    if process.returncode:
        raise SystemExit(shown)
    return seconds, peak, shown.strip().rpartition("\n")[2]


def peer(job, *arguments):
    """The result of a job in `peers.py`, under the Python that `make bench` sets up for it."""
    command = [os.environ["PEERS_PYTHON"], Path(__file__).with_name("peers.py"), job, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])
