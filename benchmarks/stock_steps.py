"""Tuned stock functions for `map`, on rows of `post` and `response`. As a program, it is the peer of our command."""

import re
import sys

from datasets import load_dataset


def ids(tokenizer, texts):
    backend = tokenizer.backend_tokenizer
    backend.encode_special_tokens = tokenizer.split_special_tokens
    return [encoding.ids for encoding in backend.encode_batch_fast(texts)]


def dialogs(tokenizer, _):
    def function(batch):
        sep, eos = [tokenizer.sep_token_id], [tokenizer.eos_token_id]
        pairs = list(zip(ids(tokenizer, batch["post"]), ids(tokenizer, batch["response"]), strict=True))
        return {
            "input_ids": [post + sep + response + eos for post, response in pairs],
            "labels": [[-100] * (len(post) + 1) + response + eos for post, response in pairs],
        }

    return function


def translation(tokenizer, _):
    return lambda batch: {"input_ids": ids(tokenizer, batch["post"]), "labels": ids(tokenizer, batch["response"])}


def classification(tokenizer, _):
    def function(batch):
        rows = tokenizer.backend_tokenizer.encode_batch_fast(list(zip(batch["post"], batch["response"], strict=True)))
        columns = {"input_ids": [row.ids for row in rows], "token_type_ids": [row.type_ids for row in rows]}
        return columns | {"labels": batch["label"]}

    return function


def _filtered(keeps, tokenizer):
    def function(batch):
        kept = list(filter(keeps, zip(batch["post"], batch["response"], strict=True)))
        return dialogs(tokenizer, None)({"post": [pair[0] for pair in kept], "response": [pair[1] for pair in kept]})

    return function


def deduplication(tokenizer, _):
    seen = set()
    return _filtered(lambda pair: pair not in seen and not seen.add(pair), tokenizer)


def ngrams(text):
    words = re.findall(r"[^\W_]+", text.casefold())
    return (
        zip(*(words[shift:] for shift in range(13)), strict=False) if len(words) > 13 else [tuple(words)][: len(words)]
    )


def decontamination(tokenizer, evaluation_file):
    with open(evaluation_file, encoding="utf-8") as file:
        known = {ngram for line in file for ngram in ngrams(line)}
    return _filtered(lambda pair: all(known.isdisjoint(ngrams(side)) for side in pair), tokenizer)


def run(name, path, tokenizer, evaluation_file, **loading):
    rows = load_dataset("json", data_files=path, split="train", **loading)
    function = globals()[name](tokenizer, evaluation_file)
    return rows.map(function, batched=True, batch_size=10_000, remove_columns=["post", "response", "label"])


if __name__ == "__main__":
    from transformers import PreTrainedTokenizerFast

    name, path, tokenizer_folder, evaluation_file, out = sys.argv[1:]
    run(name, path, PreTrainedTokenizerFast.from_pretrained(tokenizer_folder), evaluation_file).save_to_disk(out)
