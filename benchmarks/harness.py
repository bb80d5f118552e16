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

import datasets
import pyarrow as pa

import hf_textcorpora  # noqa: F401

datasets.disable_progress_bars()
datasets.logging.set_verbosity_error()
logging.getLogger("hf_textcorpora").setLevel(logging.ERROR)
# A process's first `map` pays for imports that belong to no contender.
datasets.Dataset.from_dict({"text": ["a"]}).map(lambda batch: batch, batched=True)
# A slow contender is timed fewer times.
MOST_RUNS, SECONDS_A_CONTENDER = 9, 3.0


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


def timed(work, prepare=lambda: None):
    """The best time of `work(prepare())`, and its result. `prepare` is not timed, and must leave caches cold."""
    times = []
    while len(times) < MOST_RUNS and sum(times) < SECONDS_A_CONTENDER:
        result = None
        given = prepare()
        gc.collect()
        start = time.perf_counter()
        result = work(given)
        times.append(time.perf_counter() - start)
    return min(times), result


def check_equal(ours, theirs, what):
    if not (ours.equals(theirs) if hasattr(ours, "equals") else ours == theirs):
        raise SystemExit(f"{what}: the outputs differ, so the times mean nothing.")


def heading(title):
    print(f"\n### {title}\n\n| work | ours | peer | ratio | target | |\n|---|---|---|---|---|---|", flush=True)


def row(work, ours, peer, ratio, target, at_most=False):
    met = ratio <= target if at_most else ratio >= target
    bound = f"{'at most ' * at_most}{target:g}x"
    print(f"| {work} | {ours} | {peer} | {ratio:.2f}x | {bound} | {'met' if met else '**miss**'} |", flush=True)


def ratio_cell(ratio):
    """A cell of a grid, whose target is to be no slower than stock."""
    return f"{ratio:.2f}x **miss**" if ratio < 1 else f"{ratio:.1f}x"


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
