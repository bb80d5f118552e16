"""Benchmark text in three languages, from the real corpora.

There are about 26 MB of English, 8 MB of Chinese and 19 MB of vowelled Arabic, and no line repeats. Only loading and
the growth of time and memory need more. For them, new lines are spliced from the halves of two real ones.
"""

import csv
import json
import random
from bisect import bisect_left
from functools import cache
from itertools import accumulate

from datasets import load_dataset

ENGLISH_BOOKS = ["war-and-peace", "the-hunchback-of-notre-dame", "tiny-shakespeare"]
CHINESE_BOOKS = ["a-dream-of-red-mansions", "water-margin", "three-kingdoms", "the-journey-to-the-west"]
LANGUAGES = ["English", "Chinese", "Arabic"]


def corpus(name, **options):
    return load_dataset("hf_textcorpora", name, split="all", **options)


@cache
def real_lines(language):
    if language == "Arabic":
        return list(dict.fromkeys(corpus("arabic")["original"][:]))
    books = corpus("novels", books=ENGLISH_BOOKS if language == "English" else CHINESE_BOOKS)
    found = [line for span in books["text"][:] for line in span.split("\n")]
    if language == "English":
        found += corpus("dialogs")["response"][:] + corpus("ptb")["text"][:]
        found += corpus("en_fr").flatten()["translation.en"][:]
    found = list(dict.fromkeys(" ".join(line.splitlines()) for line in found if line.strip()))
    random.Random(0).shuffle(found)
    return found


def lines(language, size):
    """About `size` bytes of real lines, or all that there are."""
    real = real_lines(language)
    return real[: bisect_left(list(accumulate(len(line.encode()) for line in real)), size) + 1]


@cache
def spliced_lines(size):
    real, draw = real_lines("English"), random.Random(0)
    chosen, total = list(real), size_of(real)
    while total < size:
        first, second = draw.choice(real), draw.choice(real)
        cuts = [max(half.find(" ", len(half) // 2), len(half) // 2) for half in (first, second)]
        chosen.append(first[: cuts[0]] + second[cuts[1] :])
        total += len(chosen[-1].encode())
    return chosen


def documents(texts, count=40):
    return ["\n".join(texts[start : start + count]) for start in range(0, len(texts), count)]


def write_lines(path, texts):
    path.write_text("".join(f"{text.strip()}\n" for text in texts), encoding="utf-8")
    return str(path)


def write_pairs(path, texts):
    pairs = list(zip(texts[::2], texts[1::2], strict=False))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([("post", "response"), *pairs])
        else:
            file.writelines(json.dumps({"post": a, "response": b}, ensure_ascii=False) + "\n" for a, b in pairs)
    return str(path)


def size_of(texts):
    return sum(len(text.encode()) for text in texts)


def label(size):
    return f"{size / 10**6:.0f} MB" if size >= 10**6 else f"{size / 1000:.0f} KB"
