"""`Deduplicate` and `Decontaminate`, against plain sets of n-grams."""

import json
import random
import unicodedata
from collections import Counter, defaultdict
from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT, NAMES, cli, column, jsonl, letters, load

import hf_textcorpora as htc
from hf_textcorpora.core.minhash import SeenKeys
from hf_textcorpora.core.ngrams import SPACELESS, ngram_hashes

PIECES = [
    "a",
    "A",
    "b",
    " ",
    " ",
    ", ",
    "\n",
    "é",
    "É",
    "ß",
    "SS",
    "İ",
    "K",
    "я",
    "Я",
    "潮",
    "水",
    "。",
    "ก",
    "كَ",
    "1",
    "_",
    "🌊",
    "\0",
    "longerthaneight",
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=12)


def words_of(text):
    def kind(character):
        if unicodedata.category(character)[0] not in "LMN":
            return "gap"
        return "alone" if any(low <= ord(character) <= high for low, high in SPACELESS) else "word"

    runs = groupby(text.casefold(), kind)
    return [word for how, run in runs if how != "gap" for word in (["".join(run)] if how == "word" else run)]


def ngrams_of(text, n):
    words = words_of(text)
    return [tuple(words[at : at + n]) for at in range(max(len(words) - n + 1, bool(words)))]


def kept(texts, *steps):
    rows = Dataset.from_dict({"text": texts, "place": range(len(texts))})
    return htc.apply(rows, *steps)["place"][:]


@given(TEXTS, st.integers(1, 4))
def test_hashes_are_equal_just_where_n_grams_are(texts, n):
    # Alone, a row of ASCII takes another path than it does among the others.
    together, apart = (
        ngram_hashes(pa.array(texts), n).tolist(),
        [ngram_hashes(pa.array([text]), n).tolist()[0] for text in texts],
    )
    pairs = {
        pair
        for text, hashes in zip(texts, together, strict=True)
        for pair in zip(ngrams_of(text, n), hashes, strict=True)
    }
    assert together == apart and len(pairs) == len(dict(pairs)) == len({found for _, found in pairs})


@given(TEXTS, TEXTS, st.integers(1, 4))
def test_decontamination_equals_a_plain_set_of_n_grams(texts, against, n):
    known = {ngram for text in [*against, "b"] for ngram in ngrams_of(text, n)}
    wanted = [place for place, text in enumerate(texts) if known.isdisjoint(ngrams_of(text, n))]
    step = htc.Decontaminate([*against, "b"], n=n)
    assert kept(texts, step) == wanted
    assert (
        Dataset.from_dict({"text": texts, "place": range(len(texts))})
        .map(step, batched=True)
        .to_dict()
        .get("place", [])
        == wanted
    )


@given(st.lists(st.lists(st.integers(0, 60), min_size=1), max_size=20))
def test_seen_keys_know_the_first_row_of_each(lots):
    seen, first, row = SeenKeys(with_rows=True), {}, 0
    for lot in lots:
        assert seen.add(np.array(lot, np.uint64), row).tolist() == [
            first.setdefault(key, at) for at, key in enumerate(lot, row)
        ]
        row += len(lot)


@pytest.mark.parametrize("near", [False, True])
def test_the_same_rows_stay_through_apply_and_on_every_pass_of_a_stream(near, write, small_blocks):
    lines = [
        "The tide rose over the low wall.",
        "ok",
        "OK!",
        "...",
        "!!!",
        "潮水涨过了矮墙",
        "the tide rose over the low wall",
        "潮水涨过了矮墙。",
    ]
    files = [write(f"{number}.txt", "\n".join([f"line {number}", *lines, *lines])) for number in range(3)]
    wanted = ["line 0", *(lines[at] for at in ([0, 1, 3, 4, 5] if near else range(8))), "line 1", "line 2"]
    step, stream = htc.Deduplicate(near=near), load("ptb", files, split="train", streaming=True)
    streamed = htc.apply(stream, step)
    for rows in (htc.apply(load("ptb", files, split="train"), step), streamed, streamed):
        assert column(rows, "text") == wanted
    assert Counter(row["text"] for batch in htc.StreamBatches(streamed, list, 4) for row in batch) == Counter(wanted)
    with pytest.raises(TypeError, match="Use apply"):
        load("ptb", files, split="train").map(step, batched=True)


@pytest.mark.parametrize("name", [*NAMES, CHAT, "text", "translation"])
def test_every_shape_is_cleaned(name):
    data = load(name, sample=True)
    for near in (False, True):
        once = htc.apply(data["train"], htc.Deduplicate(near=near))
        twice = htc.apply(data["train"].repeat(2), htc.Deduplicate(near=near))
        assert twice.to_list() == once.to_list() and len(once) > 0.9 * len(data["train"])
    cleaned = htc.apply(DatasetDict(train=data["train"], test=data["train"]), htc.Decontaminate(data["train"]))
    assert cleaned.num_rows == {"train": 0, "test": len(data["train"])}


def test_rows_are_compared_by_what_a_model_reads():
    def count(rows, *columns, **options):
        return len(htc.apply(Dataset.from_list(rows), htc.Deduplicate(*columns, **options)))

    pairs = [{"post": "a", "response": "bc"}, {"post": "ab", "response": "c"}, {"post": "a", "response": "d"}]
    assert (count(pairs), count(pairs, "post")) == (3, 2)
    assert count([{"text": "a", "url": "1"}, {"text": "a", "url": "2"}]) == 1
    assert count([{"input_ids": [1, 2]}, {"input_ids": [1, 2]}, {"input_ids": [12]}]) == 2
    chats = [
        {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": it}], "id": at}
        for at, it in enumerate("bbc")
    ]
    assert count(chats) == count(chats, near=True) == 2


@pytest.mark.real
@pytest.mark.parametrize("language", ["English", "Chinese", "Arabic"])
def test_near_duplicates_against_exact_jaccard_similarity(language):
    if language == "Arabic":
        text = " ".join(load("arabic", split="validation")["original"][:])
    else:
        book = "the-hunchback-of-notre-dame" if language == "English" else "three-kingdoms"
        text = " ".join(load("novels", books=[book], split="train")["text"][:])
    draw, gap = random.Random(0), "" if language == "Chinese" else " "
    words, rows = (list(text) if language == "Chinese" else text.split())[:70_000], []
    while words:
        size = draw.choice([3, 7, 20, 120, 400])
        rows, words = [*rows, words[:size]], words[size:]
    for row in rows[:] * 2:
        share = draw.choice([0, 0.003, 0.01, 0.15, 0.25])
        rows.append([draw.choice(draw.choice(rows)) if draw.random() < share else word for word in row])
    texts = [gap.join(row) for row in rows]
    sets, holders, best = [set(ngrams_of(text, 5)) for text in texts], defaultdict(list), []
    for place, own in enumerate(sets):
        shared = Counter(other for ngram in own for other in holders[ngram])
        best.append(max((count / (len(own) + len(sets[other]) - count) for other, count in shared.items()), default=0))
        for ngram in own:
            holders[ngram].append(place)
    dropped, best = ~np.isin(np.arange(len(texts)), kept(texts, htc.Deduplicate(near=True))), np.array(best)
    assert ((best > 0.9) & (best < 1)).sum() > 50 and ((best > 0) & (best < 0.3)).sum() > 50
    assert dropped[(best > 0.9) & (best < 1)].mean() >= 0.99 and dropped[(best > 0) & (best < 0.3)].mean() < 0.01


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_dropped_rows_are_written_beside_what_they_matched(write, tmp_path, small_blocks):
    rows = load("ptb", write("a.txt", "\n".join(["Ebb tide.", *map(str, range(50)), "ebb TIDE", "the wall fell"])))
    steps = [
        htc.Deduplicate(near=True, dropped=tmp_path / "d"),
        htc.Decontaminate(["x", "The wall fell!"], dropped=tmp_path / "d"),
    ]
    for _ in range(2):
        assert len(htc.apply(rows, *steps)["train"]) == 51
        duplicates = tmp_path / "d/train.duplicates.jsonl"
        assert read(duplicates) == [
            {"reason": "near-duplicate", "row": 51, "text": "ebb TIDE", "matched_row": 0, "matched_text": "Ebb tide."}
        ]
        duplicates.unlink()
    [found] = read(tmp_path / "d/train.contaminated.jsonl")
    assert (found["text"], found["matched_row"], found["matched_text"]) == ("the wall fell", 1, "The wall fell!")


def test_prepare_and_export_clean_train_from_the_command_line(write, tmp_path):
    train = [
        "the tide rose",
        "The tide rose!",
        "a",
        "the wall fell",
        "far too long " * 9,
        "in a benchmark",
        "it was not updated",
    ]
    files = {"train": train, "test": ["the wall fell", "the wall fell", "b"]}
    words = [
        word
        for split, texts in files.items()
        for word in ("--data-files", f"{split}={write(f'{split}.jsonl', jsonl(*({'text': it} for it in texts)))}")
    ]
    words += ["--near", "--decontaminate", "--min-characters", 2, "--max-characters", 50, "--tokenizer", "dialogs"]
    words += ["--decontaminate-against", write("benchmark.txt", "one question\nIn a benchmark?\n")]
    shown = cli(
        "prepare", "text", *words, "--validation", 0, "--out", tmp_path / "rows", "--dropped", tmp_path / "dropped"
    )
    job = htc.Job.load(tmp_path / "rows")
    assert job.tokenizer.decode(job.dataset["train"][0]["input_ids"]) == "the tide rose<eos>it was not updated<eos>"
    assert len(job.texts["test"]) == 3 and len(read(tmp_path / "dropped/train.contaminated.jsonl")) == 2
    cli("export", tmp_path / "out", "text", *words)
    for text in (shown, (tmp_path / "out/README.md").read_text()):
        for count in (
            "1 near-duplicate rows dropped",
            "2 rows dropped for overlap",
            "1 rows dropped for having under 2",
        ):
            assert count in text


def test_train_is_decontaminated_against_a_split_that_was_held_out():
    rows = Dataset.from_dict({"text": [f"the tide {'rose' * size}{mark}" for size in range(60) for mark in ".!"]})
    job = htc.prepare(rows, tokenizer=letters(), validation=0.2, decontaminate=True)
    train, validation = ({text[:-1] for text in job.texts[split]["text"]} for split in ("train", "validation"))
    assert train and validation and not train & validation


def test_report_counts_sources_that_recur_with_another_target():
    train = Dataset.from_dict({"post": [*"aaab"], "response": [*"xxyx"]})
    found = htc.report(
        {"train": train, "test": Dataset.from_dict({"post": ["B!", "b"], "response": [*"zz"]})}, near=True
    )
    assert (found["train"]["duplicate_rows"], found["train"]["sources_with_another_target"]) == (1, 1)
    wanted = {"rows_in_train": 0, "sources_in_train": 1, "near_duplicate_rows": 1, "rows_overlapping_train": 2}
    assert wanted.items() <= found["test"].items()
