"""Packing, batches from a shuffling DataLoader over a dataset on disk, and random windows."""

from itertools import islice

import numpy as np
import torch
from datasets import load_dataset
from harness import check_equal, compare, heading, on_disk, race, row, scratch
from recipes import flat_ids
from texts import lines
from torch.utils.data import DataLoader
from transformers import DataCollatorForLanguageModeling, DataCollatorForSeq2Seq
from trl import pack_dataset

import hf_textcorpora as htc

BATCH_SIZES = (8, 64)
ROWS_TIMED = 6400


def batches_of(dataset, collator, batch_size):
    loader = DataLoader(dataset, batch_size, shuffle=True, collate_fn=collator, generator=torch.manual_seed(0))
    return islice(loader, ROWS_TIMED // batch_size)


def collated(work, ours, stock, view):
    """`ours` and `stock` are (dataset, collator). `view` is what their batches must agree on."""
    sides = ((ours[0].as_columns(), ours[1]), ours, stock)
    for size in BATCH_SIZES:
        *found, expected = [[view(batch).tolist() for batch in batches_of(*side, size)] for side in sides]
        check_equal(found, [expected] * 2, work)
        loops = [lambda _, side=side, size=size: sum(1 for _ in batches_of(*side, size)) for side in sides]
        as_columns, as_rows, theirs = (seconds / (ROWS_TIMED // size) for seconds in race(*loops, runs=3)[0])
        compare(f"{work}, a batch of {size}, `as_columns()`", as_columns, "stock", theirs, 2)
        compare(f"{work}, a batch of {size}", as_rows, "stock", theirs, 2)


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
    collated("masked LM", (rows, htc.MaskedLMCollator(tokenizer)), (stock, masked), unmasked)
    collated("causal", (rows, htc.CausalLMCollator(tokenizer)), (stock, causal), lambda b: b["labels"][:, 1:])

    raw, tokenizer = first_rows("en_fr").flatten(), htc.load_tokenizer("en_fr")
    stock = stock_rows(raw, lambda batch: tokenizer(batch["translation.en"], text_target=batch["translation.fr"]))
    ours = htc.apply(raw, htc.TokenizePairs(tokenizer)), htc.Seq2SeqCollator(tokenizer)
    collated("seq2seq", ours, (stock, DataCollatorForSeq2Seq(tokenizer)), lambda batch: batch["labels"])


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
        draws = (lambda size: ours.batch(size, random), loop)
        seconds, _ = race(*(lambda _, draw=draw, size=size: [len(draw(size)) for _ in range(200)] for draw in draws))
        compare(f"random windows, a batch of {size}", seconds[0] / 200, "slices and a stack", seconds[1] / 200, 2)


def packing(folder):
    text = on_disk({"text": lines("English", 20_000_000)}, folder)
    ids = htc.apply(text, htc.Tokenize(htc.load_tokenizer("dialogs"), append_eos=True)).data.table["input_ids"]
    rows = on_disk({"input_ids": ids}, folder)
    for ours, theirs in [("concat", "wrapped"), ("best_fit", "bfd_split")]:
        seconds, results = race(
            lambda _, ours=ours: htc.apply(rows, htc.Pack(512, ours)),
            lambda _, theirs=theirs: pack_dataset(rows, 512, theirs),
            prepare=rows.cleanup_cache_files,
        )
        found = [np.frombuffer(flat_ids(result), np.int32) for result in results]
        check_equal(*((tokens if ours == "concat" else np.sort(tokens)).tobytes() for tokens in found), ours)
        compare(f"`Pack`, {ours}", seconds[0], f"TRL `{theirs}`", seconds[1], 2, len(found[0]), "M tokens/s")
    full = [len(found[0]) / len(result) / 512 for result in results]
    row("`Pack`, best_fit, share of each row filled", f"{full[0]:.2%}", f"TRL {full[1]:.2%}", full[0] / full[1], 1)


heading("Packing and batches")
with scratch() as folder:
    packing(folder)
collators()
windows()
