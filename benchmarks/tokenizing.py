"""Tokenizing, from a dataset on disk to its cache file. Each run has a newly loaded tokenizer, start-up included."""

import copy
import os
import subprocess
from functools import partial
from pathlib import Path

import pyarrow as pa
import recipes
from harness import against, check_equal, compare, heading, ids_of, on_disk, scratch, timed
from texts import label, lines, size_of

import hf_textcorpora as htc

# A Python with tokenizers 1.0, which cannot be installed beside transformers. `make bench` sets it up.
PEER_PYTHON, PEER_RUNS = os.environ["TOKENIZERS_ONE_PYTHON"], 3
CASES = [
    ("byte-level BPE", "openai-community/gpt2", "English"),
    ("characters", "novels", "Chinese"),
    ("characters", "arabic", "Arabic"),
    ("words", "en_word", "English"),
    ("WordPiece", "google-bert/bert-base-uncased", "English"),
    ("WordPiece", "google-bert/bert-base-multilingual-cased", "Arabic"),
    ("Unigram", "google-t5/t5-small", "English"),
    ("Unigram", "FacebookAI/xlm-roberta-base", "Chinese"),
]


def cold(rows, tokenizer):
    rows.cleanup_cache_files()
    return copy.deepcopy(tokenizer)


def through_apply(rows, tokenizer):
    return htc.apply(rows, htc.Tokenize(tokenizer))


def tokenizers_one(rows, tokenizer, folder):
    """Its seconds, and its ids."""
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    files = [folder / "tokenizer.json", rows.cache_files[0]["filename"], folder / "ids.arrow"]
    command = [PEER_PYTHON, Path(__file__).with_name("tokenizers_one.py"), *files, tokenizer.split_special_tokens]
    seconds = float(subprocess.check_output([*map(str, command), str(PEER_RUNS)]))
    return seconds, pa.ipc.open_stream(files[2]).read_all()["input_ids"]


if __name__ == "__main__":
    heading("Tokenizing through `apply`")
    for kind, name, language in CASES:
        texts, tokenizer = lines(language, 10_000_000), htc.load_tokenizer(name)
        tokenizer.model_max_length = 1 << 30
        work, size = f"{kind}, {language}, {label(size_of(texts))}", size_of(texts)
        with scratch() as folder:
            rows = on_disk({"text": texts}, folder)
            ours, fresh = partial(through_apply, rows), partial(cold, rows, tokenizer)
            (mine, result), (theirs, ids) = timed(ours, PEER_RUNS, fresh), tokenizers_one(rows, tokenizer, folder)
            check_equal(ids_of(result), ids, work)
            compare(work, mine, "tokenizers 1.0", theirs, 2, size)
            against(work, ours, "tuned stock", partial(recipes.tuned_ids, rows), 2, size, prepare=fresh, view=ids_of)
            if kind == "byte-level BPE":
                theirs = partial(recipes.documented_ids, rows)
                against(work, ours, "documented recipe", theirs, None, size, prepare=fresh, view=ids_of)
