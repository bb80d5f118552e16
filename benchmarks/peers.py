"""The peers that need an environment of their own. Each job reads and writes files in a folder, and prints JSON."""

import json
import os
import re
import shutil
import sys
import time
from itertools import islice
from pathlib import Path

os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "DATATROVE_COLORIZE_LOGS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}

import numpy as np

RUNS = 3


def cpu_a_token(batches, count):
    """In seconds of all threads, the best of several passes, after the first batch."""
    found = []
    for _ in range(RUNS):
        ready = iter(batches())
        next(ready)
        start = time.process_time()
        tokens = sum(np.prod(batch.shape) for batch in islice(ready, count))
        found.append((time.process_time() - start) / tokens)
    return min(found)


def litdata_batches(folder, length, rows, count, *worlds):
    import torch
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
    from litdata.streaming import Cache

    cache = Cache(str(folder / "litdata"), chunk_size=length * 2048, item_loader=TokensLoader())
    for number, part in enumerate(np.fromfile(folder / "ids.bin", np.uint16).reshape(-1, length * 64)):
        cache[number] = part
    cache.done()
    cache.merge()

    def batches():
        data = StreamingDataset(str(folder / "litdata"), item_loader=TokensLoader(block_size=length), shuffle=True)
        return StreamingDataLoader(data, batch_size=rows, collate_fn=lambda ids: torch.from_numpy(np.stack(ids)).long())

    found = []
    for world in worlds:
        os.environ |= {"WORLD_SIZE": str(world), "GLOBAL_RANK": "0", "NNODES": "1"}
        found.append(cpu_a_token(batches, count))
    return found


def grain_batches(folder, length, rows, count, *worlds):
    import grain
    import torch

    source = grain.MapDataset.source(np.asarray(np.memmap(folder / "ids.bin", np.uint16, "r")).reshape(-1, length))

    def batches(world):
        own = source.shuffle(seed=0)[::world].batch(rows).map(lambda ids: torch.from_numpy(ids).long())
        return own.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))

    return [cpu_a_token(lambda world=world: batches(world), count) for world in worlds]


def _run_datatrove(folder, *stages):
    """Each stage is a pipeline and its number of tasks."""
    from datatrove.executor import LocalPipelineExecutor

    start = time.perf_counter()
    for number, (pipeline, tasks) in enumerate(stages):
        shutil.rmtree(logs := folder / f"logs-{number}", ignore_errors=True)
        workers = min(tasks, os.cpu_count())
        LocalPipelineExecutor(pipeline, tasks, workers, logging_dir=str(logs), start_method="fork").run()
    return time.perf_counter() - start


def datatrove_ids(folder):
    """It tokenizes on every core within one task."""
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    settings = {"eos_token": "<|endoftext|>", "shuffle_documents": False}
    tokenizer = DocumentTokenizer(str(folder / "datatrove"), str(folder / "tokenizer.json"), **settings)
    return _run_datatrove(folder, ([JsonlReader(str(folder / "text")), tokenizer], 1))


def datatrove_near_duplicates(folder):
    """Its seconds, and the number of rows that it keeps."""
    from datatrove.pipeline import dedup
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    text, signatures, buckets, found, kept = (str(folder / name) for name in ("text", *"abcd"))
    files = len(os.listdir(text))
    seconds = _run_datatrove(
        folder,
        ([JsonlReader(text), dedup.MinhashDedupSignature(signatures)], files),
        ([dedup.MinhashDedupBuckets(signatures, buckets)], 14),
        ([dedup.MinhashDedupCluster(buckets, found)], 1),
        ([JsonlReader(text), dedup.MinhashDedupFilter(found), JsonlWriter(kept, compression=None)], files),
    )
    return seconds, sum(len(path.read_bytes().splitlines()) for path in Path(kept).iterdir())


def rensa_near_duplicates(folder):
    """It takes the n-grams ready made, so making them is part of its time."""
    from rensa import RMinHash, RMinHashLSH

    files = sorted((folder / "text").iterdir())
    texts, times = [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()], []

    def ngrams(text):
        words = re.findall(r"\w+", text.lower())
        return list(map(" ".join, zip(*(words[shift:] for shift in range(5)), strict=False))) or [" ".join(words)]

    for _ in range(RUNS):
        start, index, kept = time.perf_counter(), RMinHashLSH(0.7, 112, 14), 0
        for row, sketch in enumerate(RMinHash.from_token_sets(list(map(ngrams, texts)), 112, 0)):
            kept += not index.query(sketch)
            index.insert(row, sketch)
        times.append(time.perf_counter() - start)
    return min(times), kept


if __name__ == "__main__":
    job, folder, *numbers = sys.argv[1:]
    print("\n" + json.dumps(globals()[job](Path(folder), *map(int, numbers))))
