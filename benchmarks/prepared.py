"""Prepared ids: saving them, their size, and reading them on any number of ranks."""

import json
import sys
import time
from itertools import islice

import awkward
import gigatoken
import numpy as np
import pyarrow as pa
from datasets import Dataset
from datasets.table import InMemoryTable
from harness import check_equal, clear, compare, heading, peer, race, row, scratch, timed, watched
from texts import documents, label, lines, size_of

import hf_textcorpora as htc

GPT2, END = "openai-community/gpt2", 50256
LENGTH, ROWS, BATCHES, WORLDS = 1024, 32, 120, (1, 8, 64)
FIRST_BATCH = """
import sys, time
from hf_textcorpora import Job, StreamBatches
from transformers import GPT2Tokenizer
start = time.perf_counter()
job = Job.load(sys.argv[1])
next(iter(StreamBatches(job.dataset["train"], job.collator, 32, rank=63, world_size=64, return_tensors="np")))
print(time.perf_counter() - start)
"""


def flat_ids(job):
    return job.dataset["train"].data["input_ids"].combine_chunks().flatten().to_numpy()


def saving(folder, tokenizer):
    texts = documents(lines("English", 30 * 10**6))
    (folder / "text").mkdir()
    (file := folder / "text/a.jsonl").write_text("".join(json.dumps({"text": it}) + "\n" for it in texts))
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))

    def ours(out):
        htc.prepare("text", data_files=str(file), tokenizer=tokenizer, validation=0, streaming=True).save(out)

    def bare(_):
        ids = gigatoken.Tokenizer(str(folder / "tokenizer.json")).encode_files(gigatoken.JsonlFileSource([str(file)]))
        flat = awkward.flatten(ids).to_numpy().astype(np.uint16)
        np.insert(flat, awkward.num(ids).to_numpy().cumsum(), END).tofile(folder / "bare.bin")

    (seconds, theirs), _ = race(ours, bare, prepare=lambda: clear(folder / "ours"))
    once, size = timed(ours, 1, lambda: clear(folder / "ours"))[0], size_of(texts)
    ids = flat_ids(htc.Job.load(folder / "ours"))
    check_equal(ids.tobytes(), (folder / "bare.bin").read_bytes(), "gigatoken")
    compare(f"JSON Lines to saved ids, {label(size)}", seconds, "bare gigatoken", theirs, 0.7, size)
    theirs = peer("datatrove_ids", folder)
    check_equal(ids.tobytes(), next((folder / "datatrove").glob("*.ds")).read_bytes(), "datatrove")
    compare(f"JSON Lines to saved ids, {label(size)}", once, "datatrove", theirs, 30, size)
    stored = sum(path.stat().st_size for path in (folder / "ours/train").iterdir()) / len(ids)
    row("bytes per stored token", f"{stored:.3f}", "litdata and Megatron 2", stored / 2, 1.05, at_most=True)
    return ids


def saved_copies(ids, tokens, tokenizer, folder):
    """The same ids over and over. What they are does not matter to a loader."""
    blocks = ids[: len(ids) // LENGTH * LENGTH].astype(np.int32)
    table = pa.table({"input_ids": pa.ListArray.from_arrays(np.arange(0, len(blocks) + 1, LENGTH), blocks)})
    job = htc.prepare(Dataset.from_dict({"text": ["a"]}), tokenizer=tokenizer, max_length=LENGTH, validation=0)
    copies = pa.concat_tables([table] * -(-tokens // len(blocks))).slice(0, tokens // LENGTH)
    job.dataset["train"] = Dataset(InMemoryTable(copies), fingerprint="copies")
    job.save(folder)
    return htc.Job.load(folder)


def ranks(folder, job):
    flat_ids(job).tofile(folder / "ids.bin")

    def ours(world, prefetch):
        batches = iter(htc.StreamBatches(job.dataset["train"], job.collator, ROWS, world_size=world, prefetch=prefetch))
        next(batches)
        start = time.process_time()
        tokens = sum(batch["input_ids"].numel() for batch in islice(batches, BATCHES))
        return (time.process_time() - start) / tokens

    # The peers run with no background thread, which is their fastest setting, and is ours too.
    found = [min(ours(world, 0) for _ in range(3)) for world in WORLDS]
    peers = {name: peer(f"{name}_batches", folder, LENGTH, ROWS, BATCHES, *WORLDS) for name in ("litdata", "grain")}
    for place, world in enumerate(WORLDS):
        times = sorted((seconds[place], name) for name, seconds in peers.items())
        shown = ", ".join(f"{name} {seconds * 1e9:.1f} ns" for seconds, name in times)
        row(
            f"CPU time per token, one rank of {world}, `prefetch=0`",
            f"{found[place] * 1e9:.1f} ns",
            shown,
            times[0][0] / found[place],
            2,
        )
    default = min(ours(WORLDS[-1], 10) for _ in range(3))
    row("the same with the default `prefetch`", f"{default * 1e9:.1f} ns", shown, times[0][0] / default, None)
    row(
        "64 ranks against one", f"{found[-1] * 1e9:.1f} ns", f"{found[0] * 1e9:.1f} ns", found[-1] / found[0], 1.5, True
    )


with scratch() as folder:
    heading("Prepared ids")
    gpt2 = htc.load_tokenizer(GPT2)
    real = saving(folder, gpt2)
    ranks(folder, saved_copies(real, 2**28, gpt2, folder / "ranks"))
    saved_copies(real, 2 * 10**9, gpt2, folder / "large")
    _, memory, seconds = watched([sys.executable, "-c", FIRST_BATCH, folder / "large"])
    row("first batch of 2 billion tokens", f"{float(seconds):.2f} s", "one second", float(seconds), 1, at_most=True)
    row("its peak memory, imports included", f"{memory / 1e6:.0f} MB", "300 MB", memory / 3e8, 1, at_most=True)
