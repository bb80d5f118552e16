"""Reports and the shipped cards."""

import json

import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, CHAT, NAMES, ROOT, cli, letters, load, tokenizer

import hf_textcorpora as htc
from hf_textcorpora.publishing.cards import fresh_card


def splits(**lines):
    return DatasetDict({split: Dataset.from_dict({"text": texts}) for split, texts in lines.items()})


def test_literal_figures():
    data = splits(train=["the <unk>", "the <unk>", "zzz yyy zzz"], test=["the <unk>", "the <unk>", "a"])
    found = htc.report(data, tokenizer("ptb"))
    assert found["train"] == {
        "rows": 3,
        "characters": 29,
        "tokens": 10,
        "tokens_per_word": 1.0,
        "bytes_per_token": 29 / 7,
        "length_unit": "tokens",
        "lengths": {"min": 3, "p50": 3, "p90": 4, "p99": 4, "max": 4},
        "histogram": [{"from": 2, "to": 3, "rows": 2}, {"from": 4, "to": 7, "rows": 1}],
        "unknown_tokens": 3,
        "unknown_rate": 0.3,
        "commonest_unknowns": [["zzz", 2], ["yyy", 1]],
        "duplicate_rows": 1,
        "rows_in_train": None,
    }
    assert found["test"]["rows_in_train"] == 2
    assert htc.report(splits(train=["a 😀😀, b"]), tokenizer(BERT))["train"]["commonest_unknowns"] == [["😀😀", 1]]


LINES = st.lists(st.text("abé ", max_size=4), min_size=1, max_size=60)


@given(LINES, LINES)
def test_against_the_plain_version(small_blocks, train, test):
    found = htc.report(splits(test=test, train=train), letters())["test"]
    assert found["tokens"] == found["characters"] == len("".join(test))
    assert found["unknown_tokens"] == sum(count for _, count in found["commonest_unknowns"]) == "".join(test).count("é")
    assert found["duplicate_rows"] == len(test) - len(set(test))
    assert found["rows_in_train"] == sum(line in train for line in test)
    assert found["lengths"]["p90"] == np.percentile(list(map(len, test)), 90, method="inverted_cdf")


def test_pairs_and_streams():
    assert htc.report(load("en_fr", sample=True, streaming=True)) == htc.report(load("en_fr", sample=True))
    swapped = Dataset.from_dict({"post": ["a", "b", "ab"], "response": ["b", "a", ""]})
    assert htc.report(swapped)["train"]["duplicate_rows"] == 0


@pytest.mark.real
def test_penn_treebanks_shared_lines():
    found = json.loads(cli("report", "ptb", "--json"))
    assert [(split["rows_in_train"], split["tokens"]) for split in found.values()] == [
        (None, 929_589),
        (85, 73_760),
        (64, 82_430),
    ]


def test_corpus_text_stays_text_in_the_terminal(write, tmp_path):
    path = write("a.txt", "\x1b[31m [/bold] :smile: \u202e\n")
    shown = cli("report", "ptb", "--data-files", path, "--plot", tmp_path / "lengths.png")
    assert all(text in shown for text in ("\\x1b[31m (1)", "[/bold] (1)", ":smile: (1)", "\\u202e (1)", "█"))
    assert "\x1b" not in shown
    assert (tmp_path / "lengths.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.real
@pytest.mark.parametrize("name", [*NAMES, CHAT])
def test_a_cards_figures_are_fresh(name):
    assert (ROOT / "cards" / f"{name}.md").read_text(encoding="utf-8") == fresh_card(name), "run `make cards`"


def test_the_cards_state_their_licences():
    cards = [DatasetCard.load(ROOT / "cards" / f"{name}.md") for name in NAMES]
    assert [card.data.license for card in cards] == ["other", "other", "other", "cc-by-2.0", "mit", "gpl-2.0"]
    assert "Public domain in the USA" in cards[0].text and "No open licence" in cards[1].text


def test_one_column_may_be_named_by_a_string():
    rows = Dataset.from_dict({"text": ["abc"], "title": ["de"]})
    assert [htc.report(rows, columns=name)["train"]["characters"] for name in ("text", "title")] == [3, 2]
