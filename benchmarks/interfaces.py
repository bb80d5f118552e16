"""From JSON Lines to ids through each interface, on a small and a large input, against tuned stock."""

import copy
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import stock_steps
from datasets import load_dataset, load_from_disk
from harness import check_equal, ids_of, race, scratch
from texts import label, lines, write_lines

import hf_textcorpora as htc

# For each size, the number of runs.
SIZES = {100_000: 3, 8_000_000: 1}
INTERFACES = ["`apply`", "plain `map`", "stream", "`prepare`", "command line"]


def features(tests):
    """For each: its text, its tokenizer, its steps if it has public ones, and its options of `prepare`."""
    pairs = partial(htc.TokenizePairs, source="post", target="response")
    against = partial(htc.Decontaminate, Path(tests).read_text(encoding="utf-8").splitlines())
    return {
        "dialogs": ("English", "dialogs", lambda it: [htc.TokenizeDialog(it)], {}),
        "translation": ("Chinese", "en_fr", lambda it: [pairs(it)], {"task": "translation"}),
        "classification": ("Arabic", "google-bert/bert-base-multilingual-cased", None, {"task": "classification"}),
        "deduplication": (
            "English",
            "dialogs",
            lambda it: [htc.Deduplicate(), htc.TokenizeDialog(it)],
            {"deduplicate": True},
        ),
        "decontamination": (
            "English",
            "dialogs",
            lambda it: [against(), htc.TokenizeDialog(it)],
            {"decontaminate_against": [tests]},
        ),
    }


def write_rows(path, texts):
    """Every twentieth row comes twice."""
    pairs = list(zip(texts[::2], texts[1::2], strict=False))
    rows = ({"post": a, "response": b, "label": len(a) % 3} for a, b in pairs + pairs[::20])
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return str(path)


def contenders(name, path, saved, tests, steps, options):
    """For each interface, ours and the peer. Each takes a new tokenizer and an empty folder, and returns ids."""
    options = options | {"max_length": 1 << 20, "validation": 0}

    def rows(cache, **more):
        return load_dataset("hf_textcorpora", "dialogs", data_files=path, split="train", cache_dir=cache, **more)

    def stock(tokenizer, cache):
        return ids_of(stock_steps.run(name, path, tokenizer, tests, cache_dir=cache))

    def mapped(tokenizer, cache):
        found = rows(cache)
        for step in steps(tokenizer):
            found = found.map(step, batched=True)
        return ids_of(found)

    def prepared(tokenizer, cache):
        return ids_of(
            htc.prepare("dialogs", data_files=path, tokenizer=tokenizer, cache_dir=cache, **options).dataset["train"]
        )

    def command(words, split, _, cache):
        environment = os.environ | {"HF_DATASETS_CACHE": cache}
        subprocess.run(
            [sys.executable, *map(str, words), f"{cache}/out"], env=environment, check=True, capture_output=True
        )
        return ids_of(load_from_disk(f"{cache}/out/{split}"))

    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value[0] if type(value) is list else value}")
        for key, value in options.items()
    ]
    ours = ["-m", "hf_textcorpora", "prepare", "dialogs", "--data-files", path, "--tokenizer", saved, *flags, "--out"]
    return [
        steps and (lambda tokenizer, cache: ids_of(htc.apply(rows(cache), *steps(tokenizer))), stock),
        steps and "deduplicate" not in options and (mapped, stock),
        steps
        and (
            lambda tokenizer, cache: [
                row["input_ids"] for row in htc.apply(rows(cache, streaming=True), *steps(tokenizer))
            ],
            lambda tokenizer, _: [
                row["input_ids"] for row in stock_steps.run(name, path, tokenizer, tests, streaming=True)
            ],
        ),
        (prepared, stock),
        (partial(command, ours, "train"), partial(command, [stock_steps.__file__, name, path, saved, tests], "")),
    ]


def cell(pair, tokenizer, runs, folder):
    if not pair:
        return ""
    sides = [lambda given, side=side: side(*given) for side in pair]
    (ours, theirs), results = race(
        *sides, prepare=lambda: (copy.deepcopy(tokenizer), tempfile.mkdtemp(dir=folder)), runs=runs
    )
    check_equal(*results, "interfaces")
    return f"{theirs / ours:.1f}x" + " **miss**" * (theirs < ours)


print("\n### Each interface, in times the speed of tuned stock\n")
print(f"| work | {' | '.join(INTERFACES)} |\n{'|---' * (len(INTERFACES) + 1)}|")
with scratch() as folder:
    tests = write_lines(folder / "tests.txt", lines("English", max(SIZES))[::200])
    for name, (language, tokenizer_name, steps, options) in features(tests).items():
        tokenizer = htc.load_tokenizer(tokenizer_name)
        tokenizer.save_pretrained(saved := folder / name)
        for size, runs in SIZES.items():
            pairs = contenders(
                name, write_rows(folder / "rows.jsonl", lines(language, size)), saved, tests, steps, options
            )
            cells = [cell(pair, tokenizer, 1 if pair is pairs[-1] else runs, folder) for pair in pairs]
            print(f"| {name}, {language}, {label(size)} | {' | '.join(cells)} |", flush=True)
