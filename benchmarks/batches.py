"""Batches from a shuffling DataLoader over a dataset on disk, and random windows. Times are for one batch."""

from itertools import islice

import numpy as np
import torch
from datasets import load_dataset
from harness import check_equal, compare, heading, timed
from torch.utils.data import DataLoader
from transformers import DataCollatorForLanguageModeling, DataCollatorForSeq2Seq

import hf_textcorpora as htc

BATCH_SIZES = (8, 64, 256)
ROWS_TIMED = 6400


def batches_of(dataset, collator, batch_size):
    loader = DataLoader(dataset, batch_size, shuffle=True, collate_fn=collator, generator=torch.manual_seed(0))
    return islice(loader, ROWS_TIMED // batch_size)


def race(work, ours, stock, view, targets):
    """`ours` and `stock` are (dataset, collator). `view` is what their batches must agree on."""
    sides = (ours, (ours[0].as_columns(), ours[1]), stock)
    for batch_size, target in zip(BATCH_SIZES, targets, strict=True):
        *first, expected = [view(next(batches_of(*side, batch_size))).tolist() for side in sides]
        check_equal(first, [expected] * 2, work)
        as_rows, as_columns, theirs = (
            timed(lambda _, side=side, size=batch_size: sum(1 for _ in batches_of(*side, size)))[0]
            / (ROWS_TIMED // batch_size)
            for side in sides
        )
        compare(f"{work}, batch size {batch_size}", as_rows, "stock", theirs, target)
        compare(f"{work}, batch size {batch_size}, `as_columns()`", as_columns, "stock", theirs, target)


def stock_rows(raw, function):
    return raw.map(function, batched=True, remove_columns=raw.column_names)


def unmasked(batch):
    return torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])


def collators():
    def first_rows(name):
        return load_dataset("hf_textcorpora", name, split="train").shuffle(seed=0).take(ROWS_TIMED).flatten_indices()

    raw, tokenizer = first_rows("dialogs"), htc.load_tokenizer("FacebookAI/roberta-base")
    stock = stock_rows(raw, lambda batch: tokenizer(batch["response"], truncation=True, max_length=128))
    rows = htc.apply(stock.select_columns("input_ids"), lambda batch: batch)
    masked, causal = (DataCollatorForLanguageModeling(tokenizer, mlm=mlm) for mlm in (True, False))
    race("masked LM", (rows, htc.MaskedLMCollator(tokenizer)), (stock, masked), unmasked, (3, 10, 10))
    race("causal", (rows, htc.CausalLMCollator(tokenizer)), (stock, causal), lambda b: b["labels"][:, 1:], (2, 5, 5))

    raw, tokenizer = first_rows("en_fr").flatten(), htc.load_tokenizer("en_fr")
    stock = stock_rows(raw, lambda batch: tokenizer(batch["translation.en"], text_target=batch["translation.fr"]))
    ours = htc.apply(raw, htc.TokenizePairs(tokenizer)), htc.Seq2SeqCollator(tokenizer)
    race("seq2seq", ours, (stock, DataCollatorForSeq2Seq(tokenizer)), lambda batch: batch["labels"], (2, 5, 5))


def windows(block=256):
    raw = load_dataset("hf_textcorpora", "novels", split="train")
    rows = htc.apply(raw, htc.Tokenize(htc.load_tokenizer("novels")))
    ours = htc.RandomWindows(rows, block)
    data = np.concatenate(rows.with_format("numpy")["input_ids"][:]).astype(np.int32)
    random = np.random.default_rng(0)

    def loop(batch_size):
        starts = random.integers(len(data) - block, size=batch_size)
        x = torch.stack([torch.from_numpy(data[start : start + block].astype(np.int64)) for start in starts])
        y = torch.stack([torch.from_numpy(data[start + 1 : start + block + 1].astype(np.int64)) for start in starts])
        return x, y

    for size in BATCH_SIZES:
        for x, y in (ours.batch(size, random), loop(size)):
            found = all(window.numpy().astype(np.int32).tobytes() in data.tobytes() for window in x[:4])
            check_equal((x.shape, x[:, 1:].tolist(), found), ((size, block), y[:, :-1].tolist(), True), "windows")
        seconds = [
            timed(lambda _, draw=draw, size=size: sum(len(draw(size)) for _ in range(200)))[0] / 200
            for draw in (lambda size: ours.batch(size, random), loop)
        ]
        compare(f"random windows, batch size {size}", seconds[0], "slices and a stack", seconds[1], 5)


def targets():
    heading("Batches")
    collators()
    windows()


if __name__ == "__main__":
    targets()
