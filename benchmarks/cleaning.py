"""Near-duplicates, decontamination, and the labels of diacritization."""

import json
import re
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from harness import against, check_equal, compare, heading, on_disk, peer, race, row, scratch, timed, watched
from stock_steps import ngrams
from texts import documents, label, lines, real_lines, size_of

import hf_textcorpora as htc
from hf_textcorpora.corpora.presets.arabic_cleaning import LETTERS
from hf_textcorpora.corpora.presets.arabic_marks import CLASSES, marks_of

MANY_ROWS = """
import sys, hf_textcorpora as htc, datasets
print(len(htc.apply(datasets.Dataset.from_file(sys.argv[1]), htc.Deduplicate(near=True))))
"""


def near_duplicates(folder, name, size, target, runs):
    texts = documents(lines("English", size))
    texts += [f"{text} Posted again." for text in texts[::10]]
    (folder / name / "text").mkdir(parents=True)
    for part, half in enumerate((texts[: len(texts) // 2], texts[len(texts) // 2 :])):
        (folder / name / f"text/{part}.jsonl").write_text("".join(json.dumps({"text": it}) + "\n" for it in half))
    ours, kept = timed(
        lambda rows: htc.apply(rows, htc.Deduplicate(near=True)), runs, lambda: on_disk({"text": texts}, folder)
    )
    theirs, count = peer(f"{name}_near_duplicates", folder / name)
    check_equal(len(kept), count, name)
    compare(f"near-duplicates, {size_of(texts) // 10**6} MB", ours, name, theirs, target, size_of(texts))


def decontamination(folder):
    texts = documents(lines("English", 30 * 10**6))
    tests = texts[::100]

    def with_a_set(_):
        known = {ngram for text in tests for ngram in ngrams(text)}
        return {"text": [text for text in texts if known.isdisjoint(ngrams(text))]}

    against(
        f"13-gram decontamination, {label(size_of(texts))}",
        lambda rows: htc.apply(rows, htc.Decontaminate(tests)),
        "a Python set",
        with_a_set,
        5,
        size_of(texts),
        prepare=lambda: on_disk({"text": texts}, folder),
        view=lambda kept: kept["text"][:],
    )


def many_rows(folder):
    words = pc.binary_join_element_wise("row number", pa.array(np.arange(10**7)).cast(pa.string()), "of so many", " ")
    path = on_disk({"text": words}, folder).cache_files[0]["filename"]
    seconds, memory, _ = watched([sys.executable, "-c", MANY_ROWS, path])
    row(
        f"memory for ten million rows ({seconds:.0f} s)",
        f"{memory / 1e6:,.0f} MB",
        "2 GB",
        memory / 2e9,
        1,
        at_most=True,
    )
    copies = [Dataset(pa.table({"text": pa.repeat(words[0], count)}), fingerprint="a") for count in (10**5, 10**6)]
    (small, large), _ = race(*(lambda _, rows=rows: htc.apply(rows, htc.Deduplicate(near=True)) for rows in copies))
    row("a million copies of one row", f"{large:.2f} s", f"100,000: {small:.2f} s", large / small, 11, at_most=True)


def diacritization():
    texts, numbers = real_lines("Arabic"), {marks: number for number, marks in enumerate(CLASSES.values())}
    numbers |= {marks[::-1]: number for marks, number in numbers.items()}
    pattern, column = re.compile(f"[{LETTERS}]([\u064b-\u0652]*)"), pa.array(texts)
    (ours, theirs), (found, wanted) = race(
        lambda _: [marks_of(column[at : at + 2000]).labels.values for at in range(0, len(column), 2000)],
        lambda _: [[numbers.get(marks, -1) for marks in pattern.findall(text)] for text in texts],
    )
    # The loop gives up on a letter whose marks exclude each other.
    wanted, found = np.concatenate(wanted), np.concatenate(found)
    check_equal(found[wanted >= 0].tolist(), wanted[wanted >= 0].tolist(), "labels")
    compare("labels for diacritization", ours, "a regular expression and a loop", theirs, 10, size_of(texts))


with scratch() as folder:
    heading("Cleaning and labels")
    diacritization()
    decontamination(folder)
    near_duplicates(folder, "rensa", 30 * 10**6, 4, runs=3)
    near_duplicates(folder, "datatrove", 5 * 10**6, 100, runs=1)
    many_rows(folder)
