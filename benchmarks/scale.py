"""How time and memory grow from 200 MB to 2 GB, and streams against the stock stream.

The 2 GB are ten files of 200 MB, or those ten joined. Repeats would hide a word cache that grows, so one input is
Chinese characters in random order.
"""

import os
import shutil
import sys

import numpy as np
from datasets import load_dataset
from harness import against, clear, heading, row, scratch, watched
from recipes import TUNED, fast_ids, total_of_batches
from texts import label, lines, spliced_lines, write_pairs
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
    "load and `apply`": ("pairs", APPLY),
    "load and `apply`, text that never repeats": ("random", 'htc.apply(load("ptb"), htc.Tokenize(tokenizer))'),
    "stream ten files to batches": ("chunks", STREAM),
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


def run(code, files, folder):
    environment = os.environ | {"HF_DATASETS_CACHE": clear(folder / "cache")}
    # Otherwise a run would wait for the disk to take what the one before it wrote.
    os.sync()
    _, peak, seconds = watched([sys.executable, "-c", PROGRAM.format(code), *files], env=environment)
    return float(seconds), peak


def growth(inputs, folder):
    for work, (kind, code) in WORK.items():
        (small, _), (large, peak) = (run(code, files, folder) for files in inputs[kind])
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
        rows = rows.map(
            lambda batch: {"input_ids": fast_ids(tokenizer, batch["post"])},
            remove_columns=["post", "response"],
            **TUNED,
        )
        return total_of_batches(DataLoader(rows, 64, collate_fn=DataCollatorWithPadding(tokenizer)))

    against(f"stream {label(size)} in {count:,} files to batches", ours, "tuned stock", stock, target, size)


heading("Scale")
with scratch() as folder:
    against_the_stock_stream(folder, 20_000_000, 10, 2)
    against_the_stock_stream(folder, 4_000_000, 2000, 1)
    pairs = write_pairs(folder / "a.jsonl", spliced_lines(SIZE))
    for number in range(10):
        os.link(pairs, folder / f"chunk{number}.jsonl")
    inputs = {
        "pairs": [[pairs], [joined(pairs, folder / "b.jsonl")]],
        "random": [[never_repeating(folder / f"{size}.txt", size)] for size in (SIZE, 10 * SIZE)],
        "chunks": [[pairs], [folder / "chunk*.jsonl"]],
    }
    growth(inputs, folder)
