"""How time and memory grow from 200 MB to 2 GB, streams against the stock stream, and the speed of one core.

The 2 GB are ten files of 200 MB, or those ten joined. Repeats would hide a word cache that grows, so one input is
Chinese characters in random order.
"""

import json
import os
import shutil
import sys
from importlib.util import find_spec

import numpy as np
from datasets import load_dataset
from harness import check_equal, clear, compare, heading, row, scratch, timed, watched
from loading import write_lines, write_pairs
from recipes import total_of_batches
from texts import label, lines
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding

import hf_textcorpora as htc

SIZE = 200_000_000
PROGRAM = """
import sys, time, datasets, hf_textcorpora as htc
tokenizer, files = htc.load_tokenizer("dialogs"), sys.argv[1:]
load = lambda name, **options: datasets.load_dataset("hf_textcorpora", name, data_files=files, split="train", **options)
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
STREAM = """
rows = htc.apply(load("dialogs", streaming=True), htc.TokenizeDialog(tokenizer, max_length=256))
sum(1 for _ in htc.StreamBatches(rows, htc.CausalLMCollator(tokenizer, return_tensors="np"), 64))
"""
APPLY = 'htc.apply(load("dialogs"), htc.TokenizeDialog(tokenizer, max_length=256))'
WORK = {
    "load lines": ("lines", 'load("ptb")'),
    "load JSON Lines": ("pairs", 'load("dialogs")'),
    "load and `apply`": ("pairs", APPLY),
    "load and `apply`, text that never repeats": ("random", 'htc.apply(load("ptb"), htc.Tokenize(tokenizer))'),
    "stream chunks to batches": ("chunks", STREAM),
    "stream one file to batches": ("pairs", STREAM),
    "report": ("pairs", 'htc.report(load("dialogs"), tokenizer)'),
    "export": ("pairs", 'htc.export(datasets.config.HF_DATASETS_CACHE / "out", "dialogs", data_files=files)'),
}


def joined(path, target):
    with open(target, "wb") as output:
        for _ in range(10):
            with open(path, "rb") as part:
                shutil.copyfileobj(part, output)
    return str(target)


def never_repeating(path, size):
    codes = np.frombuffer("".join(lines("Chinese", 2_000_000)).encode("utf-32-le"), "<u4")
    random = np.random.default_rng(0)
    with open(path, "wb") as file:
        while file.tell() < size:
            drawn = random.choice(codes, 1_000_000)
            drawn[::100] = ord("\n")
            file.write(drawn.tobytes().decode("utf-32-le").encode())
    return str(path)


def run(code, files, folder, prefix=()):
    environment = os.environ | {"HF_DATASETS_CACHE": clear(folder / "cache")}
    # Otherwise a run would wait for the disk to take what the one before it wrote.
    os.sync()
    _, peak, seconds = watched([*prefix, sys.executable, "-c", PROGRAM.format(code), *files], env=environment)
    return float(seconds), peak


def growth(inputs, folder):
    for work, (kind, code) in WORK.items():
        # A plain load is mostly the system's copying, whose speed varies twofold.
        runs = range(3 if code.startswith("load") else 1)
        (small, _), (large, peak) = (min(run(code, files, folder) for _ in runs) for files in inputs[kind])
        row(f"{work}, time for 2 GB", f"{large:.1f} s", f"200 MB {small:.2f} s", large / small, 11, at_most=True)
        row(f"{work}, memory for 2 GB", f"{peak / 1e6:.0f} MB", "1 GB", peak / 1e9, 1, at_most=True)


def against_the_stock_stream(folder, size, count, target):
    texts, tokenizer = lines("English", size), htc.load_tokenizer("dialogs")
    files = [write_pairs(folder / f"small{number}.jsonl", texts[number::count]) for number in range(count)]

    def ours(_):
        rows = htc.apply(
            load_dataset("hf_textcorpora", "dialogs", data_files=files, streaming=True)["train"],
            htc.Tokenize(tokenizer, "post"),
        )
        return total_of_batches(htc.StreamBatches(rows, htc.PaddingCollator(tokenizer), 64))

    def stock(_):
        rows = load_dataset("json", data_files=files, streaming=True)["train"].shuffle(seed=0)
        rows = rows.map(lambda batch: tokenizer(batch["post"]), batched=True, remove_columns=["post", "response"])
        return total_of_batches(DataLoader(rows, 64, collate_fn=DataCollatorWithPadding(tokenizer)))

    (mine, total), (theirs, other) = timed(ours), timed(stock)
    check_equal(total, other, "streams")
    compare(f"stream {label(size)} in {count:,} files to batches", mine, "stock", theirs, target, size)


def one_core(pairs, folder):
    """Spark's start is measured on a tiny file, and taken off."""
    rates = {
        name: run(code, [pairs], folder, ["taskset", "-c", "0"])[0]
        for name, code in [("`apply`", APPLY), ("stream", STREAM)]
    }
    if find_spec("pyspark") and shutil.which("java"):
        (tiny := folder / "tiny.jsonl").write_text(json.dumps({"post": "a", "response": "b"}))
        command = [
            "taskset",
            "-c",
            "0",
            sys.executable,
            "-m",
            "hf_textcorpora",
            "prepare",
            "dialogs",
            "--validation",
            0,
        ]
        quiet = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_SUBMIT_ARGS": "--conf spark.ui.enabled=false pyspark-shell"}
        start, whole = (
            watched(
                [*command, "--spark", "local[1]", "--data-files", path, "--out", clear(folder / "out")],
                env=os.environ | quiet,
            )[0]
            for path in (tiny, pairs)
        )
        rates["Spark"] = whole - start
    print("\n### One core, from 200 MB of JSON Lines to dialog ids\n")
    print("| way | speed | core hours for 1 TB, estimated |\n|---|---|---|")
    for name, seconds in rates.items():
        print(f"| {name} | {SIZE / seconds / 1e6:.0f} MB/s | {seconds * 1e12 / SIZE / 3600:.0f} |")


def targets():
    heading("Scale")
    with scratch() as folder:
        against_the_stock_stream(folder, 20_000_000, 10, 5)
        against_the_stock_stream(folder, 8_000_000, 4000, 1)
        texts = lines("English", SIZE)
        text, pairs = write_lines(folder / "a.txt", texts), write_pairs(folder / "a.jsonl", texts)
        for number in range(10):
            os.link(pairs, folder / f"chunk{number}.jsonl")
        inputs = {
            "lines": [[text], [joined(text, folder / "b.txt")]],
            "pairs": [[pairs], [joined(pairs, folder / "b.jsonl")]],
            "random": [[never_repeating(folder / f"{size}.txt", size)] for size in (SIZE, 10 * SIZE)],
            "chunks": [[pairs], [folder / "chunk*.jsonl"]],
        }
        growth(inputs, folder)
        one_core(pairs, folder)


if __name__ == "__main__":
    targets()
