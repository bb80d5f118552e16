"""Benchmark text in three languages, from the real corpora.

There are 30 MB of English, 8 MB of Chinese and 19 MB of vowelled Arabic. Beyond that, new lines are spliced from
the halves of two real ones. No line repeats, but no new words come either, which flatters every word cache.
"""

import random
from functools import cache

from datasets import load_dataset

ENGLISH_BOOKS = ["war-and-peace", "the-hunchback-of-notre-dame", "tiny-shakespeare"]
CHINESE_BOOKS = ["a-dream-of-red-mansions", "water-margin", "three-kingdoms", "the-journey-to-the-west"]
BOOK_BYTES = 1_000_000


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


@cache
def lines(language, size):
    """About `size` bytes of lines."""
    real, draw = real_lines(language), random.Random(0)
    chosen, total = [], 0
    while total < size:
        if len(chosen) < len(real):
            line = real[len(chosen)]
        else:
            first, second = draw.choice(real), draw.choice(real)
            cuts = [max(half.find(" ", len(half) // 2), len(half) // 2) for half in (first, second)]
            line = first[: cuts[0]] + second[cuts[1] :]
        chosen.append(line)
        total += len(line.encode())
    return chosen


def books(language, size):
    """The same text in rows of up to a megabyte."""
    short = lines(language, size)
    step = -(-len(short) // -(-size // BOOK_BYTES))
    return ["\n".join(short[start : start + step]) for start in range(0, len(short), step)]


def size_of(texts):
    return sum(len(text.encode()) for text in texts)


def label(size):
    return f"{size // 10**6} MB" if size >= 10**6 else f"{size // 1000} KB"
