"""What is easy to forget: start-up, a second run, cleaning, shuffled rows, report and export."""

import copy
import os
import re
import sys
import unicodedata

import recipes
from datasets import load_dataset, load_from_disk
from harness import check_equal, clear, compare, heading, on_disk, row, scratch, timed, watched
from loading import write_lines
from texts import lines
from transformers import DataCollatorForLanguageModeling

import hf_textcorpora as htc
from hf_textcorpora.corpora.presets import PRESETS
from hf_textcorpora.corpora.presets.arabic_cleaning import DROPPED, LETTERS

SIZE = 10_000_000


def second_run(folder):
    path, tokenizer = write_lines(folder / "lines.txt", lines("English", SIZE)), htc.load_tokenizer("en_word")
    cache = str(folder / "warm")

    def ours(of):
        return htc.apply(recipes.our_text(path, cache), htc.Tokenize(of), htc.Pack(recipes.BLOCK))

    def stock(of):
        return recipes.stock_blocks(path, of, cache)[0]

    totals = [recipes.total_of([work(copy.deepcopy(tokenizer)).data.table]) for work in (ours, stock)]
    check_equal(*totals, "second run")
    mine, theirs = (timed(work, lambda: copy.deepcopy(tokenizer))[0] for work in (ours, stock))
    compare("a second run, from the cache", mine, "stock", theirs, 1)


def arabic_cleaning(folder):
    path = write_lines(folder / "arabic.txt", lines("Arabic", SIZE))
    marks, others = re.compile(DROPPED), re.compile(f"[^{LETTERS}]+")

    def clean(batch):
        return {
            "text": [
                others.sub(" ", marks.sub("", unicodedata.normalize("NFKC", line))).strip() for line in batch["text"]
            ]
        }

    def load(*names, cache):
        return load_dataset(*names, data_files=path, split="train", cache_dir=cache)

    mine, ours = timed(lambda cache: load("hf_textcorpora", "arabic", cache=cache), lambda: clear(folder / "a"))
    theirs, stock = timed(lambda cache: load("text", cache=cache).map(clean, batched=True), lambda: clear(folder / "b"))
    check_equal(ours["text"][:], stock["text"][:], "cleaning")
    compare("load and clean Arabic", mine, "stock with regular expressions", theirs, 1, SIZE)


def reordered_rows(folder):
    text, tokenizer = on_disk({"text": lines("English", SIZE)}, folder), htc.load_tokenizer("en_word")
    filtered = text.filter(lambda row: "e" in row["text"], keep_in_memory=True)
    for name, rows in {"shuffled": text.shuffle(seed=0, keep_in_memory=True), "filtered": filtered}.items():
        mine, ours = timed(lambda _, rows=rows: htc.apply(rows, htc.Tokenize(tokenizer)), text.cleanup_cache_files)
        theirs, stock = timed(
            lambda _, rows=rows: rows.map(lambda batch: tokenizer(batch["text"]), batched=True),
            text.cleanup_cache_files,
        )
        check_equal(ours.data.table["input_ids"], stock.data.table["input_ids"], name)
        compare(f"tokenize a {name} dataset", mine, "stock", theirs, 1, SIZE)


def reordered_batches(folder):
    path, tokenizer = write_lines(folder / "lines.txt", lines("English", SIZE)), htc.load_tokenizer("en_word")
    blocks = htc.apply(recipes.our_text(path, str(folder / "warm")), htc.Tokenize(tokenizer), htc.Pack(recipes.BLOCK))
    blocks.save_to_disk(folder / "saved")
    saved, collator = load_from_disk(folder / "saved"), htc.CausalLMCollator(tokenizer)
    stock = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    cases = {"shuffled": (blocks.shuffle(0), saved.shuffle(0)), "saved and reopened": (saved, saved)}
    for name, (our_rows, their_rows) in cases.items():
        mine, total = timed(lambda _, rows=our_rows: recipes.loader_total(rows, collator))
        theirs, other = timed(lambda _, rows=their_rows: recipes.loader_total(rows, stock))
        check_equal(total, other, name)
        compare(f"batches of a {name} dataset", mine, "stock", theirs, 1)


def commands(folder):
    def seconds(*words):
        return watched([sys.executable, *words], env=os.environ | {"HF_DATASETS_CACHE": clear(folder / "cache")})[0]

    mine, theirs = (
        min(seconds(*words) for _ in range(9))
        for words in (["-m", "hf_textcorpora", "--help"], ["-m", "datasets.commands.datasets_cli", "--help"])
    )
    compare("start the command line", mine, "`datasets-cli`", theirs, 1)
    for command in (["report"], ["export", folder / "out"]):
        times = {name: seconds("-m", "hf_textcorpora", *command, name) for name in PRESETS if PRESETS[name].citation}
        slowest = max(times, key=times.get)
        row(
            f"`{command[0]}`, slowest corpus ({slowest})",
            f"{times[slowest]:.1f} s",
            "5 s",
            times[slowest] / 5,
            1,
            at_most=True,
        )


def targets():
    heading("Everyday work")
    with scratch() as folder:
        for measure in (second_run, arabic_cleaning, reordered_rows, reordered_batches, commands):
            measure(folder)


if __name__ == "__main__":
    targets()
