"""The stock recipes, as the Hugging Face documentation has them, beside ours. Each goes from a file to ids."""

from itertools import chain

import pyarrow.compute as pc
from datasets import load_dataset
from torch.utils.data import DataLoader
from transformers import DataCollatorForLanguageModeling, GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import hf_textcorpora as htc

BLOCK, BATCH, PADDED = 256, 64, 32


def total_of(tables):
    """The number of ids and their sum, by which two runs are compared."""
    flat = (pc.list_flatten(table["input_ids"]) for table in tables)
    return [sum(part) for part in zip(*((len(ids), pc.sum(ids).as_py() or 0) for ids in flat), strict=True)]


def total_of_batches(batches):
    real = (batch["input_ids"].numpy()[batch["attention_mask"].numpy() == 1] for batch in batches)
    return [sum(part) for part in zip(*((len(ids), int(ids.sum())) for ids in real), strict=True)]


def group_texts(batch):
    """The stock recipe, but keeping each batch's last tokens, so that the outputs can be compared."""
    joined = {name: list(chain(*rows)) for name, rows in batch.items()}
    return {name: [ids[at : at + BLOCK] for at in range(0, len(ids), BLOCK)] for name, ids in joined.items()}


def stock_dialog(tokenizer, texts):
    bos, eos = [tokenizer.bos_token_id], [tokenizer.eos_token_id]
    sep = eos if tokenizer.sep_token_id is None else [tokenizer.sep_token_id]
    pairs = list(zip(*(tokenizer(texts, add_special_tokens=False)["input_ids"] for _ in range(2)), strict=True))
    return {
        "input_ids": [bos + post + sep + response + eos for post, response in pairs],
        "labels": [[-100] * (len(post) + 2) + response + eos for post, response in pairs],
    }


# For each feature, our steps and the stock function. A pair has the same line on both sides.
FEATURES = {
    "Tokenize": (lambda tokenizer: [htc.Tokenize(tokenizer)], lambda tokenizer, texts: tokenizer(texts)),
    "TokenizePairs": (
        lambda tokenizer: [htc.TokenizePairs(tokenizer, "text", "text")],
        lambda tokenizer, texts: tokenizer(texts, text_target=texts),
    ),
    "TokenizeDialog": (lambda tokenizer: [htc.TokenizeDialog(tokenizer, "text", "text")], stock_dialog),
    "Pad": (
        lambda tokenizer: [htc.Tokenize(tokenizer), htc.Pad(tokenizer, PADDED)],
        lambda tokenizer, texts: tokenizer(texts, padding="max_length", truncation=True, max_length=PADDED),
    ),
}


def stock_ids(path, tokenizer, cache, feature="Tokenize", streaming=False):
    text = load_dataset("text", data_files=path, split="train", cache_dir=cache, streaming=streaming)
    function = FEATURES[feature][1]
    return text.map(lambda batch: function(tokenizer, batch["text"]), batched=True, remove_columns="text")


def stock_blocks(path, tokenizer, cache):
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    blocks = stock_ids(path, tokenizer, cache).map(group_texts, batched=True)
    return blocks, DataCollatorForLanguageModeling(tokenizer, mlm=False)


def our_text(path, cache, streaming=False):
    return load_dataset("hf_textcorpora", "ptb", data_files=path, split="train", cache_dir=cache, streaming=streaming)


def loader_total(blocks, collator):
    return total_of_batches(DataLoader(blocks, BATCH, shuffle=True, collate_fn=collator))


def trainer_settings(tokenizer, cache):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=2, n_layer=1, n_head=1))
    return model, TrainingArguments(cache, per_device_train_batch_size=BATCH, dataloader_pin_memory=False)


def ours_apply(path, tokenizer, cache, feature):
    return total_of([htc.apply(our_text(path, cache), *FEATURES[feature][0](tokenizer)).data.table])


def ours_map(path, tokenizer, cache, feature):
    rows = our_text(path, cache)
    for step in FEATURES[feature][0](tokenizer):
        rows = rows.map(step, batched=True, remove_columns=rows.column_names)
    return total_of([rows.data.table])


def stock_map(path, tokenizer, cache, feature):
    return total_of([stock_ids(path, tokenizer, cache, feature).data.table])


def total_of_rows(rows):
    count = total = 0
    for row in rows:
        count, total = count + len(row["input_ids"]), total + sum(row["input_ids"])
    return [count, total]


def ours_stream(path, tokenizer, cache, feature):
    return total_of_rows(htc.apply(our_text(path, cache, streaming=True), *FEATURES[feature][0](tokenizer)))


def stock_stream(path, tokenizer, cache, feature):
    return total_of_rows(stock_ids(path, tokenizer, cache, feature, streaming=True))


def ours_loader(path, tokenizer, cache):
    blocks = htc.apply(our_text(path, cache), htc.Tokenize(tokenizer), htc.Pack(BLOCK))
    return loader_total(blocks, htc.CausalLMCollator(tokenizer))


def stock_loader(path, tokenizer, cache):
    return loader_total(*stock_blocks(path, tokenizer, cache))


def ours_trainer(path, tokenizer, cache):
    job = htc.prepare("ptb", data_files=path, tokenizer=tokenizer, max_length=BLOCK, validation=0, cache_dir=cache)
    return total_of_batches(job.trainer(*trainer_settings(tokenizer, cache)).get_train_dataloader())


def stock_trainer(path, tokenizer, cache):
    blocks, collator = stock_blocks(path, tokenizer, cache)
    return total_of_batches(Trainer(*trainer_settings(tokenizer, cache), collator, blocks).get_train_dataloader())
