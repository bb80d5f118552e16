"""What is easy to forget: a second run, cleaning Arabic, shuffled rows, and starting the command line."""

import copy
import re
import subprocess
import sys
import tempfile
import unicodedata
from functools import partial

import recipes
from datasets import load_dataset
from harness import against, heading, ids_of, on_disk, scratch
from texts import lines, write_lines
from tokenizing import cold, through_apply

import hf_textcorpora as htc
from hf_textcorpora.corpora.presets.arabic_cleaning import DROPPED, LETTERS

SIZE = 10_000_000


def second_run(folder):
    path, tokenizer = write_lines(folder / "lines.txt", lines("English", SIZE)), htc.load_tokenizer("dialogs")
    cache, fresh = str(folder / "warm"), partial(copy.deepcopy, tokenizer)

    def ours(of):
        rows = load_dataset("hf_textcorpora", "ptb", data_files=path, split="train", cache_dir=cache)
        return htc.apply(rows, htc.Tokenize(of, append_eos=True), htc.Pack(recipes.BLOCK))

    theirs = partial(recipes.tuned_blocks, path, cache=cache)
    ours(fresh()), theirs(fresh())
    against("a second run, from the cache", ours, "stock", theirs, 1, prepare=fresh, view=recipes.flat_ids)


def arabic_cleaning(folder):
    path = write_lines(folder / "arabic.txt", lines("Arabic", SIZE))
    marks, others = re.compile(DROPPED), re.compile(f"[^{LETTERS}]+")

    def clean(batch):
        plain = (marks.sub("", unicodedata.normalize("NFKC", line)) for line in batch["text"])
        return {"text": [others.sub(" ", line).strip() for line in plain]}

    against(
        "load and clean Arabic, 10 MB",
        lambda cache: load_dataset("hf_textcorpora", "arabic", data_files=path, split="train", cache_dir=cache),
        "stock with regular expressions",
        lambda cache: recipes.stock_text(path, cache).map(clean, **recipes.TUNED),
        2,
        SIZE,
        prepare=lambda: tempfile.mkdtemp(dir=folder),
        view=lambda rows: rows["text"][:],
    )


def shuffled_rows(folder):
    rows = on_disk({"text": lines("English", SIZE)}, folder).shuffle(seed=0, keep_in_memory=True)
    ours, theirs = partial(through_apply, rows), partial(recipes.tuned_ids, rows)
    fresh = partial(cold, rows, htc.load_tokenizer("en_word"))
    against("tokenize a shuffled dataset, 10 MB", ours, "tuned stock", theirs, 2, SIZE, prepare=fresh, view=ids_of)


def start_of(module):
    return lambda _: subprocess.run([sys.executable, "-m", module, "--help"], capture_output=True).returncode


heading("Everyday work")
with scratch() as folder:
    for measure in (second_run, arabic_cleaning, shuffled_rows):
        measure(folder)
against(
    "start the command line", start_of("hf_textcorpora"), "`datasets-cli`", start_of("datasets.commands.datasets_cli")
)
