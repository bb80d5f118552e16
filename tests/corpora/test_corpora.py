"""Every config, and the name that they stand behind."""

import json
import os
from pathlib import Path

import datasets
import pytest
from datasets import Features, Translation, Value, load_dataset, load_dataset_builder
from support import CHAT, NAMES, OWN_NAMES, SAMPLE_AND_REAL, load, python, texts

TEXT = Value("string")
FEATURES = {
    "novels": {"text": TEXT, "book": TEXT},
    "ptb": {"text": TEXT},
    "ptb_char": {"text": TEXT},
    "en_fr": {"translation": Translation(["en", "fr"])},
    "dialogs": {"post": TEXT, "response": TEXT},
    "arabic": {"text": TEXT, "original": TEXT},
    "text": {"text": TEXT},
    "translation": {"translation": Translation(["de", "en"])},
}
# The sample's rows by split, and the real corpus's.
ROWS = {
    "novels": ([5, 4], [105, 101]),
    "ptb": ([40, 28, 28], [42_068, 3_370, 3_761]),
    "ptb_char": ([40, 28, 28], [42_068, 3_370, 3_761]),
    "en_fr": ([45, 28, 28], [160_467, 3_300, 3_363]),
    "dialogs": ([35, 25, 25], [126_435, 2_343, 2_770]),
    "arabic": ([28, 17, 17], [100_000, 10_000, 10_000]),
    "text": ([4, 2, 2], None),
    "translation": ([24, 8, 8], None),
}


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        *((name, True) for name in NAMES + OWN_NAMES),
        *(pytest.param(name, False, marks=pytest.mark.real) for name in NAMES),
    ],
)
def test_counts_features_and_streams(name, sample):
    eager, streamed = load(name, sample=sample), load(name, sample=sample, streaming=True)
    assert eager.num_rows == dict(zip(["train", "validation", "test"], ROWS[name][not sample], strict=False))
    assert list(streamed) == list(eager)
    for split, dataset in eager.items():
        assert dataset.features == streamed[split].features == Features(FEATURES[name])
        batches = streamed[split].with_format("arrow").iter(10_000)
        assert [row for batch in batches for row in batch.to_pylist()] == dataset.to_list()


@pytest.mark.parametrize("sample", SAMPLE_AND_REAL)
def test_no_english_sentence_is_on_two_sides(sample):
    sides = [set(split.flatten()["translation.en"][:]) for split in load("en_fr", sample=sample).values()]
    assert sum(map(len, sides)) == len(set.union(*sides)) == (96 if sample else 116_830)


@pytest.mark.real
def test_no_conversation_is_on_two_sides():
    conversations = json.loads(Path(os.environ["HF_TEXTCORPORA_MIRROR"], "dialogs/dataset.json").read_bytes())
    remaining = {
        split: list(zip(data["post"][:], data["response"][:], strict=True))[::-1]
        for split, data in load("dialogs").items()
    }
    total = 0
    for conversation in conversations.values():
        turns = [" ".join(message["text"] for message in turn) for turn in conversation["messages"]]
        total += max(len(turns) - 1, 0)
        wanted = [pair for pair in zip(turns, turns[1:], strict=False) if all(map(str.strip, pair))]  # noqa: RUF007
        if wanted:
            home = next(split for split, left in remaining.items() if left[-len(wanted) :] == wanted[::-1])
            del remaining[home][-len(wanted) :]
    assert total == 131_569
    assert not any(remaining.values())


@pytest.mark.real
def test_stripes_divide_every_book_and_lose_nothing():
    data = load("novels")
    books = list(dict.fromkeys(data["train"]["book"]))
    assert books == list(dict.fromkeys(data["validation"]["book"]))
    assert books == [
        "war-and-peace",
        "the-hunchback-of-notre-dame",
        "tiny-shakespeare",
        "a-dream-of-red-mansions",
        "water-margin",
        "three-kingdoms",
        "the-journey-to-the-west",
    ]
    files = sorted(Path(os.environ["HF_TEXTCORPORA_MIRROR"], "novels").iterdir())
    whole = {row["book"]: row["text"] for row in load("novels", {"all_books": files}, split="all_books")}
    names = ["2600-0", "2610-0", "input", "24264-0", "23863-0", "23950-0", "23962-0"]
    joined, place = "".join(whole[name] for name in names), 0
    remaining = [data[split]["text"][:][::-1] for split in data]
    assert sum(map(len, remaining[0])) == round(0.9 * len(joined))
    while place < len(joined):
        place += len(next(spans for spans in remaining if spans and joined.startswith(spans[-1], place)).pop())
    assert not any(remaining)
    assert not any(mark in joined for mark in ("Project Gutenberg", "PROJECT GUTENBERG", "\r", "\ufeff"))
    assert len(whole["input"]) == 1_115_394


def test_config_names_and_info():
    assert datasets.get_dataset_config_names("hf_textcorpora") == [*NAMES, CHAT, *OWN_NAMES]
    assert datasets.get_dataset_split_names("hf_textcorpora", "novels", sample=True) == ["train", "validation"]
    info = load_dataset_builder("hf_textcorpora", "ptb").info
    assert "Marcinkiewicz" in info.citation
    assert info.license.startswith("No open licence")


def test_own_files_claim_no_source_or_licence(write):
    info = load("ptb", write("a.txt", "a\n"), split="train").info
    assert (info.citation, info.license, info.homepage) == ("", "", "")


def test_other_names_behave_as_before(write):
    assert load_dataset("text", data_files=write("a.txt", " x \n"), split="train")["text"] == [" x "]


def test_slices_and_a_misspelt_split():
    assert len(load("ptb", sample=True, split="train[:3]+test[:2]")) == 5
    for streaming in (False, True):
        with pytest.raises(ValueError, match="valid"):
            load("novels", sample=True, split="valid", streaming=streaming)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (None, {}, "Name a corpus. The corpora are: novels, ptb"),
        ("pbt", {}, "no corpus 'pbt'"),
        ("ptb", {"books": ["a"]}, "ptb has no option 'books'"),
        ("ptb", {"on_error": "ignore"}, "on_error must be"),
        ("ptb", {"encoding": "klingon"}, "not an encoding"),
        ("ptb", {"sample": True, "data_dir": "."}, "not both"),
        ("novels", {"books": ["war-and-piece"]}, "war-and-peace"),
        ("novels", {"train_ratio": 1}, "train_ratio must lie"),
        ("arabic", {"shards": 280}, "at most 279"),
        ("text", {}, "Pass your files as data_files="),
        ("text", {"sample_by": "page"}, "sample_by must be"),
        ("text", {"format": "pdf"}, "format must be"),
        ("translation", {"data_dir": "."}, "languages="),
        ("data/a.jsonl", {}, "is a path.*'text'.*data_files='data/a.jsonl'"),
        ("en_fr", {"languages": ("en", "de")}, "needs data_files"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        load(name, **options)


@pytest.mark.real
def test_options_of_built_in_sources():
    assert load("arabic", shards=2).num_rows == {"train": 20_000, "validation": 10_000, "test": 10_000}
    assert set(load("novels", books=["water-margin"], split="validation")["book"]) == {"water-margin"}
    assert load("arabic", streaming=True, split="train").num_shards == 10


def test_all_279_shards_are_pinned():
    sources = load_dataset_builder("hf_textcorpora", "arabic", shards=279).preset.sources()
    assert [len({source.sha256 for source in split}) for split in sources.values()] == [279, 1, 1]


def test_works_in_either_import_order_beside_a_folder_of_that_name_and_without_torch(tmp_path):
    (tmp_path / "hf_textcorpora").mkdir()
    code = """
import importlib.machinery
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
from datasets import load_dataset
import hf_textcorpora as htc
raw = load_dataset("hf_textcorpora", "ptb", sample=True)
data = htc.apply(raw, htc.Tokenize(htc.load_tokenizer("ptb")), htc.Pack(8))
print(data["train"][0]["input_ids"][0])
try:
    htc.CausalLMCollator(htc.load_tokenizer("ptb"))([data["train"][0]])
except ImportError as error:
    print(error)
"""
    first, message = python(code, cwd=tmp_path).split("\n")
    assert first == "32"
    assert 'pip install ".[train]"' in message


def test_loading_and_tokenizing_do_not_import_torch():
    code = """
import sys, hf_textcorpora as htc, datasets
print("transformers" in sys.modules)
# Older versions of transformers import torch for this.
from transformers import PreTrainedTokenizerFast
before = "torch" in sys.modules
htc.prepare("dialogs", sample=True)
print(("torch" in sys.modules) != before)
"""
    assert python(code).split() == ["False", "False"]


def test_num_proc_gives_the_same_dataset(write, tmp_path):
    files = [write(f"part{number}.txt", f"line {number}\n" * (number + 1)) for number in range(5)]
    for name in ("ptb", "novels"):
        assert texts(name, files, num_proc=2, cache_dir=str(tmp_path / "other")) == texts(name, files)
