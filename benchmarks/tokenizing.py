"""Tokenizing, from a dataset on disk to its cache file. Each run has a newly loaded tokenizer, start-up included."""

import copy
import os
import subprocess
from functools import cache
from itertools import product
from pathlib import Path

import awkward
import gigatoken
import pyarrow as pa
from datasets import Dataset
from harness import check_equal, compare, heading, on_disk, ratio_cell, row, scratch, timed
from texts import books, corpus, label, lines, size_of

import hf_textcorpora as htc

# A Python with tokenizers 1.0, which cannot be installed beside transformers. `make bench` sets it up.
PEER_PYTHON = os.environ.get("TOKENIZERS_ONE_PYTHON")
LANGUAGES = ["English", "Chinese", "Arabic"]
# For each kind, the targets against stock and against tokenizers 1.0.
TARGETS = {"characters": (40, 5), "words": (30, 2.5), "byte-level BPE": (20, 2), "WordPiece": (8, 0), "Unigram": (8, 0)}


@cache
def tokenizer_for(kind, language):
    if kind == "words" and language != "English":
        text = Dataset.from_dict({"text": lines(language, 2_000_000)})
        return htc.train_tokenizer(text, "word", vocab_size=30_000, split_punctuation=True)
    english = language == "English"
    names = {
        "characters": "arabic" if language == "Arabic" else "novels",
        "words": "en_word",
        "byte-level BPE": "openai-community/gpt2",
        "WordPiece": "google-bert/bert-base-uncased" if english else "google-bert/bert-base-multilingual-cased",
        "Unigram": "google-t5/t5-small" if english else "FacebookAI/xlm-roberta-base",
    }
    return htc.load_tokenizer(names[kind])


def ids_of(dataset):
    return dataset.data.table["input_ids"]


def stock(dataset, tokenizer):
    return dataset.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns="text")


def plain_map(dataset, tokenizer):
    return dataset.map(htc.Tokenize(tokenizer), batched=True, remove_columns="text")


def through_apply(dataset, tokenizer):
    return htc.apply(dataset, htc.Tokenize(tokenizer))


class Race:
    def __init__(self, texts, tokenizer, folder):
        self.dataset, self.tokenizer, self.folder = on_disk({"text": texts}, folder), tokenizer, folder
        self.size = size_of(texts)
        self.ours, result = self.time(through_apply)
        self.ids = pa.chunked_array([pa.concat_arrays(ids_of(result).chunks)])

    def cold(self):
        self.dataset.cleanup_cache_files()
        return copy.deepcopy(self.tokenizer)

    def time(self, interface):
        return timed(lambda tokenizer: interface(self.dataset, tokenizer), self.cold)

    def checked(self, interface):
        seconds, result = self.time(interface)
        check_equal(self.ids, ids_of(result), interface.__name__)
        return seconds

    def tokenizers_one(self):
        self.tokenizer.backend_tokenizer.save(str(self.folder / "tokenizer.json"))
        files = [self.folder / "tokenizer.json", self.dataset.cache_files[0]["filename"], self.folder / "ids.arrow"]
        script = Path(__file__).with_name("tokenizers_one.py")
        seconds = subprocess.check_output([PEER_PYTHON, script, *files, str(self.tokenizer.split_special_tokens)])
        check_equal(self.ids, pa.ipc.open_stream(files[2]).read_all()["input_ids"], "tokenizers 1.0")
        return float(seconds)

    def bare_gigatoken(self):
        texts = awkward.Array(self.dataset["text"][:])
        description = self.tokenizer.backend_tokenizer.to_str()
        seconds, ids = timed(lambda _: gigatoken.Tokenizer.from_json(description).encode_batch(texts))
        check_equal(self.ids.chunk(0).flatten(), pa.array(awkward.flatten(ids).to_numpy().view("i4")), "gigatoken")
        return seconds


def against_peers(work, kind, texts, tokenizer):
    with scratch() as folder:
        race = Race(texts, tokenizer, folder)
        compare(work, race.ours, "stock", race.checked(stock), TARGETS[kind][0], race.size)
        if TARGETS[kind][1] and PEER_PYTHON:
            compare(work, race.ours, "tokenizers 1.0", race.tokenizers_one(), TARGETS[kind][1], race.size)
        if kind == "byte-level BPE":
            compare(work, race.ours, "bare gigatoken", race.bare_gigatoken(), 0.8, race.size)
        mapped = race.checked(plain_map)
        rates = [f"{race.size / seconds / 1e6:.1f} MB/s" for seconds in (mapped, race.ours)]
        row(f"{work}, time of plain `map`", rates[0], f"`apply` {rates[1]}", mapped / race.ours, 2, at_most=True)


def targets(kinds=TARGETS):
    heading("Tokenizing through `apply`")
    if "words" in kinds:
        against_peers("words, Penn Treebank", "words", corpus("ptb")["text"][:], htc.load_tokenizer("ptb"))
    for kind in kinds:
        size = 20_000_000 if TARGETS[kind][1] else 10_000_000
        against_peers(f"{kind}, {label(size)}", kind, lines("English", size), tokenizer_for(kind, "English"))


def grid(kinds=TARGETS, sizes=(100_000, 20_000_000)):
    print("\n### Tokenizing through `apply`, in times the speed of stock\n")
    cases = list(product(sizes, (lines, books)))
    print("| tokenizer | text | " + " | ".join(f"{label(size)} of {shape.__name__}" for size, shape in cases) + " |")
    print("|---" * (len(cases) + 2) + "|")
    for kind, language in product(kinds, LANGUAGES):
        cells = []
        for size, shape in cases:
            with scratch() as folder:
                race = Race(shape(language, size), tokenizer_for(kind, language), folder)
                ratio = race.checked(stock) / race.ours
            cells.append(ratio_cell(ratio))
        print(f"| {kind} | {language} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    targets()
    grid()
