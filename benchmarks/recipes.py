"""The peers that need no package of their own: the documented Hugging Face recipe, the same tuned, and a script."""

from itertools import chain

import awkward
import gigatoken
import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset, load_dataset
from torch.utils.data import DataLoader
from transformers import DataCollatorForLanguageModeling

BLOCK, BATCH = 256, 64
# The fastest that we found. `tokenizers` uses every core by itself, so `num_proc` only adds the cost of processes.
TUNED = {"batched": True, "batch_size": 10_000}


def total_of_batches(batches):
    """The number of ids and their sum. Shuffled batches differ in their order, so the stored ids are compared too."""
    count = total = 0
    for batch in batches:
        ids, real = batch["input_ids"].numpy(), batch["attention_mask"].numpy()
        ids = ids if real.all() else ids[real == 1]
        count, total = count + ids.size, total + int(ids.sum())
    return count, total


def stock_text(path, cache, **options):
    return load_dataset("text", data_files=path, split="train", cache_dir=cache, **options)


def documented_ids(rows, tokenizer):
    return rows.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns="text")


def fast_ids(tokenizer, texts, **options):
    backend = tokenizer.backend_tokenizer
    backend.encode_special_tokens = tokenizer.split_special_tokens
    return [encoding.ids for encoding in backend.encode_batch_fast(texts, **options)]


def tuned_ids(rows, tokenizer):
    return rows.map(lambda batch: {"input_ids": fast_ids(tokenizer, batch["text"])}, remove_columns="text", **TUNED)


def documented_blocks(path, tokenizer, cache):
    """With an end token after each line. It keeps each batch's last tokens, so that the outputs can be compared."""

    def group_texts(batch):
        joined = {name: list(chain(*rows)) for name, rows in batch.items()}
        return {name: [ids[at : at + BLOCK] for at in range(0, len(ids), BLOCK)] for name, ids in joined.items()}

    def tokenize(batch):
        return tokenizer([text + tokenizer.eos_token for text in batch["text"]])

    return stock_text(path, cache).map(tokenize, batched=True, remove_columns="text").map(group_texts, batched=True)


def documented_batches(path, tokenizer, cache):
    tokenizer.pad_token = tokenizer.eos_token
    blocks, collator = documented_blocks(path, tokenizer, cache), DataCollatorForLanguageModeling(tokenizer, mlm=False)
    return blocks, total_of_batches(DataLoader(blocks, BATCH, shuffle=True, collate_fn=collator))


def tuned_blocks(path, tokenizer, cache):
    """One `map` with large batches, `encode_batch_fast`, and Arrow arrays as its result."""

    def blocks_of(table):
        end = [tokenizer.eos_token_id]
        rows = fast_ids(tokenizer, table["text"].to_pylist())
        ids = np.fromiter(chain.from_iterable(chain.from_iterable((row, end) for row in rows)), np.int32)
        return pa.table({"input_ids": pa.ListArray.from_arrays([*range(0, len(ids), BLOCK), len(ids)], ids)})

    return stock_text(path, cache).with_format("arrow").map(blocks_of, remove_columns="text", **TUNED)


def as_batch(ids, real):
    ids, real = torch.from_numpy(ids.astype(np.int64)), torch.from_numpy(real.astype(np.int64))
    return {"input_ids": ids, "attention_mask": real, "labels": ids.clone()}


def tuned_batches(path, tokenizer, cache):
    def padded(table):
        lengths = table["input_ids"].combine_chunks().value_lengths().to_numpy()
        real = np.arange(BLOCK) < lengths[:, None]
        ids = np.zeros(real.shape, np.int64)
        ids[real] = table["input_ids"].combine_chunks().flatten().to_numpy()
        return as_batch(ids, real)

    blocks = tuned_blocks(path, tokenizer, cache)
    return blocks, total_of_batches(map(padded, blocks.shuffle(seed=0, keep_in_memory=True).iter(BATCH)))


def script_batches(path, tokenizer_file, end, folder):
    """gigatoken and a memory map, as one would write it by hand. It checks nothing, and has no cache."""
    rows = gigatoken.Tokenizer(tokenizer_file).encode_files(gigatoken.TextFileSource([path], separator="\n"))
    flat = np.insert(awkward.flatten(rows).to_numpy().astype(np.uint16), awkward.num(rows).to_numpy().cumsum(), end)
    flat.tofile(folder / "ids.bin")
    ids = np.asarray(np.memmap(folder / "ids.bin", np.uint16, "r"))
    blocks, rest = ids[: len(ids) // BLOCK * BLOCK].reshape(-1, BLOCK), ids[None, len(ids) // BLOCK * BLOCK :]
    order = np.random.default_rng(0).permutation(len(blocks))
    lots = chain((blocks[order[at : at + BATCH]] for at in range(0, len(order), BATCH)), [rest])
    return ids, total_of_batches(as_batch(lot, np.ones(lot.shape, bool)) for lot in lots)


def flat_ids(rows):
    """Of a dataset, or of an array that is flat already."""
    ids = rows.data.table["input_ids"].combine_chunks().flatten().to_numpy() if isinstance(rows, Dataset) else rows
    return ids.astype(np.int32).tobytes()
