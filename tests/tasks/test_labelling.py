"""Diacritization and classification."""

import json
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from architectures import SIZES
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, GPT2, ROBERTA, T5, arguments, cli, column, jsonl, letters, tokenizer

import hf_textcorpora as htc
from hf_textcorpora.corpora.presets.arabic_cleaning import DROPPED, LETTERS, PLAIN_LETTERS, clean
from hf_textcorpora.corpora.presets.arabic_marks import CLASSES, MARKS, marks_of

# Letters, marks, tatweel, a dagger alef, a combining hamza, a Persian kaf, a ligature and presentation forms.
ODD_ARABIC = st.text(f"كتبا {MARKS}\u0640\u0670\u0654\u06a9\ufefb\ufe91\ufe71x.\n\u067e", max_size=25)


def plain_labels(line):
    line, labels = "".join(PLAIN_LETTERS.get(it, it) for it in unicodedata.normalize("NFKC", line)), []
    for marks in re.findall(f"[{LETTERS}]({DROPPED}*)", line):
        vowel = next((mark for mark in MARKS[:7] if mark in marks), "")
        spelled = "\u0651" + vowel.replace("\u0652", "") if "\u0651" in marks else vowel
        labels.append([*CLASSES.values()].index(spelled))
    return labels


@given(st.lists(ODD_ARABIC, min_size=1))
def test_labels_are_those_of_a_plain_loop(lines):
    found = marks_of(pa.array(lines)).labels.tolist()
    assert found == list(map(plain_labels, lines))
    assert list(map(len, found)) == [len(text.replace(" ", "")) for text in clean(pa.array(lines))[0].to_pylist()]


def tagger(of, **changes):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(of), **SIZES | {"num_labels": 15, "initializer_range": 0.5} | changes
    )
    return transformers.BertForTokenClassification(config)


@pytest.mark.parametrize("streaming", [False, True])
def test_labels_are_cut_with_their_ids(streaming):
    job = htc.prepare("arabic", sample=True, task="diacritization", max_length=12, streaming=streaming)
    rows, originals = list(job.dataset["train"]), column(job.texts["train"], "original")
    assert max(len(row["labels"]) for row in rows) == 12
    assert all([token > 3 for token in row["input_ids"]] == [label >= 0 for label in row["labels"]] for row in rows)
    assert [label for row in rows for label in row["labels"] if label >= 0] == [
        label for line in originals for label in plain_labels(line)
    ]
    assert "FATHA" in str(job.preview(1))


def test_error_rates_are_those_of_fadel_and_others():
    assert htc.diacritic_errors(["رَبَّ"], ["رَب\u0651\u064e"]) == htc.diacritic_errors(["رَب\u064e\u0651"], ["رَبَّ"])
    assert set(htc.diacritic_errors(["رَب\u0651\u064e"], ["رَب\u064e\u0651"]).values()) == {0}
    found = htc.diacritic_errors(["كُتِبَ، وَ لَهُ (1)", "", "قَالَ"], ["كَتَبَ، وُ لَهُ", "x", "قَالُ"])
    assert found == {"der": 4 / 9, "wer": 3 / 4, "der_without_endings": 2 / 5, "wer_without_endings": 1 / 4}
    with pytest.raises(ValueError, match="Line 1 of the predictions has different letters"):
        htc.diacritic_errors(["ك", "ت"], ["ك", "ب"])


def test_evaluate_gives_the_errors_of_the_diacritized_text():
    job = htc.prepare("arabic", sample=True, task="diacritization", max_length=24)
    model, originals = tagger(job.tokenizer, max_position_embeddings=24), job.texts["test"]["original"][:]
    wanted = htc.diacritic_errors(htc.diacritize(model, job.tokenizer, originals), originals)
    metrics = job.evaluate(model, "test")
    assert {name: metrics[name] for name in wanted} == pytest.approx(wanted) and 0 < wanted["der"] < 1


@given(st.lists(ODD_ARABIC, max_size=3))
def test_diacritize_changes_nothing_but_the_marks_of_letters(texts):
    model = tagger(tokenizer("arabic"))
    model.classifier.bias.data[9] = 100
    marked = htc.diacritize(model, tokenizer("arabic"), texts, max_length=6)
    assert [re.sub(f"[{MARKS}]", "", text) for text in marked] == [re.sub(f"[{MARKS}]", "", text) for text in texts]
    assert all("\ufefb" in text or "\ufe71" in text or set(plain_labels(text)) <= {9} for text in marked)


def test_a_character_bert_of_ours_becomes_a_diacritizer_that_stock_loads(tmp_path):
    words, bert, out = ["arabic", "--sample", "--steps", 3, "--max-length", 32], tmp_path / "bert", tmp_path / "out"
    cli("train", *words, "--out", bert)
    assert "was not trained for diacritization" in cli(
        "evaluate", *words[:2], "--task", "diacritization", "--model", bert, fails=True
    )
    shown = cli("train", *words, "--task", "diacritization", "--model", bert, "--out", out)
    assert "der: " in shown and "commonest form der: " in shown
    assert transformers.pipeline("token-classification", str(out))("كتب")[0]["entity"] in CLASSES
    metrics = json.loads((out / "results.json").read_bytes())["metrics"]
    assert json.loads(cli("evaluate", *words[:2], "--model", out, "--json"))["der"] == pytest.approx(metrics["der"])


def labelled(labels, **options):
    rows = Dataset.from_dict({"text": [f"tide {'a' * row}" for row in range(len(labels))], "label": labels})
    return htc.prepare(rows, task="classification", tokenizer=letters(), validation=0, **options)


@pytest.mark.parametrize(
    ("labels", "names", "numbers"),
    [
        (["good", "bad", " good", None, "", "meh"], ["bad", "good", "meh"], [1, 0, 1, 2]),
        ([10, 2, -1], ["-1", "2", "10"], [2, 1, 0]),
        (["10", "2"], ["2", "10"], [1, 0]),
        ([True, False], ["false", "true"], [1, 0]),
        ([1.0, -100.0, float("nan")], None, [1.0, -100.0]),
        (["1", "2.5"], None, [1.0, 2.5]),
    ],
)
def test_labels_become_classes_in_sorted_order_or_floats(labels, names, numbers):
    job = labelled(labels)
    rows = job.dataset["train"]
    assert (getattr(rows.features["labels"], "names", None), rows["labels"][:]) == (names, numbers)
    assert job.statistics["train"].get("rows with no label dropped", 0) == len(labels) - len(numbers)
    assert job.statistics["train"]["targets"] == len(numbers)


def test_a_class_label_keeps_its_order_and_bad_labels_are_refused():
    rows = Dataset.from_dict({"text": ["a", "b", "c"], "Label": [1, 0, -1]}).cast_column(
        "Label", ClassLabel(names=["z", "y"])
    )
    made = htc.prepare(rows, task="classification", tokenizer=letters(), validation=0).dataset["train"]
    assert (made.features["labels"].names, made["labels"][:]) == (["z", "y"], [1, 0])
    for labels, options, message in [
        (["a", "b"], {"label_names": ["a", "c"]}, "row 1: the label 'b' is not among"),
        ([[1], [2]], {}, "one label per row"),
        (["a", "a"], {}, "two or more"),
        (["a", "b"], {"label_column": "stars"}, "needs a column 'stars'"),
    ]:
        with pytest.raises(ValueError, match=message):
            labelled(labels, **options)


@pytest.mark.parametrize("name", [BERT, ROBERTA, GPT2, T5])
@pytest.mark.parametrize("sides", [["text"], ["post", "response"]])
@pytest.mark.parametrize("length", [11, 12])
def test_rows_are_the_tokenizers_own_and_long_ones_are_cut_and_counted(name, sides, length):
    sizes = [(one, other) for one in range(0, 16, 1) for other in range(1, 16, 2)]
    columns = {side: [" ".join("abcdefghijklmnop"[: size[at]]) for size in sizes] for at, side in enumerate(sides)}
    rows = Dataset.from_dict(columns | {"label": [row % 2 for row in range(len(sizes))]})
    job = htc.prepare(rows, task="classification", tokenizer=tokenizer(name), max_length=length, validation=0)
    stock, found = (
        tokenizer(name)(*columns.values(), truncation=True, max_length=length),
        job.dataset["train"].to_dict(),
    )
    assert found["input_ids"] == stock["input_ids"]
    assert len(sides) == 1 or found.get("token_type_ids") == stock.get("token_type_ids")
    cut = sum(len(ids) > length for ids in tokenizer(name)(*columns.values())["input_ids"])
    assert job.statistics["train"][f"rows of {' and '.join(sides)} cut to fit max_length={length}"] == cut


def classifier(kind, count, **changes):
    torch.manual_seed(0)
    sizes = SIZES if kind != "gpt2" else {"n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=32, num_labels=count, initializer_range=1.0, **sizes | changes
    )
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_accuracy_macro_f1_and_regression_are_those_of_a_plain_loop(kind, tmp_path):
    wanted = np.arange(30) % 7 % 3
    for labels, count in [([*map("xyz".__getitem__, wanted)], 3), (wanted / 2, 1)]:
        job, model = labelled(labels), classifier(kind, count)
        logits = (
            torch.cat([model(torch.tensor([ids])).logits for ids in job.dataset["train"]["input_ids"]]).detach().numpy()
        )
        if count == 1:
            plain = {"mse": np.mean((logits[:, 0] - labels) ** 2), "pearson": np.corrcoef(logits[:, 0], labels)[0, 1]}
        else:
            found = logits.argmax(1)
            f1 = [2 * sum((found == it) & (wanted == it)) / (sum(found == it) + sum(wanted == it)) for it in range(3)]
            plain = {"accuracy": np.mean(found == wanted), "macro_f1": np.mean(f1)}
        metrics, logged = (
            job.evaluate(model, "train"),
            job.trainer(model, arguments(tmp_path)).evaluate(job.dataset["train"]),
        )
        for name, value in plain.items():
            assert metrics[name] == pytest.approx(value, rel=1e-3) and logged[f"eval_{name}"] == pytest.approx(
                value, rel=1e-3
            )
        assert count == 1 or model.config.id2label == dict(enumerate("xyz"))


def test_a_model_that_knows_the_labels_in_another_order_is_never_misread(tmp_path):
    model = classifier("bert", 3, id2label=dict(enumerate(["YES", "NO", "MAYBE"])))
    with pytest.raises(ValueError, match=r"label_names=\['yes', 'no', 'maybe'\]"):
        labelled(["no", "yes", "maybe"]).evaluate(model, "train")
    with pytest.raises(ValueError, match="num_labels=2"):
        labelled(["no", "yes"]).evaluate(model, "train")
    model.save_pretrained(tmp_path)
    assert labelled(["no", "yes"], model=tmp_path).dataset["train"]["labels"][:] == [1, 0]


@pytest.mark.parametrize("name", ["text", "dialogs"])
def test_a_classifier_trains_through_the_command_and_loads_in_a_pipeline(name, write, tmp_path):
    records = [
        {"text": f"{row} it {word}", "post": f"{row} well?", "response": f"it {word}", "label": label}
        for row in range(40)
        for word, label in [("rose", "up"), ("fell", "down")]
    ]
    words = [name, "--data-files", write("a.jsonl", jsonl(*records)), "--validation", 0.2, "--task", "classification"]
    cli("prepare", *words, "--out", tmp_path / "rows")
    shown = cli("train", tmp_path / "rows", "--steps", 25, "--batch-size", 8, "--out", tmp_path / "out")
    assert "accuracy: 1.0\n" in shown and "majority accuracy: " in shown
    asked = "3 it fell" if name == "text" else {"text": "3 well?", "text_pair": "it fell"}
    assert transformers.pipeline("text-classification", str(tmp_path / "out"))([asked])[0]["label"] == "down"
    assert json.loads(cli("evaluate", *words[:5], "--model", tmp_path / "out", "--json"))["macro_f1"] == 1


def test_the_label_column_is_found_whatever_its_case(write):
    path = write("reviews.csv", "\ufeffReview;Stars\r\nfine;high\r\nbad;low\r\n")
    settings = {"columns": {"text": "review"}, "label_column": "stars", "validation": 0}
    job = htc.prepare("text", data_files=path, task="classification", **settings)
    assert job.dataset["train"]["labels"][:] == [0, 1]


def test_labels_that_differ_only_in_case_are_refused_unless_they_are_declared():
    rows = Dataset.from_dict({"text": ["a", "b", "c"], "label": ["good", "Good", "bad"]})
    settings = {"task": "classification", "tokenizer": "dialogs", "validation": 0}
    with pytest.raises(ValueError, match="'Good' and 'good' differ only in letter case"):
        htc.prepare(rows, **settings)
    assert htc.prepare(rows, label_names=["bad", "good", "Good"], **settings).dataset["train"]["labels"][:] == [1, 2, 0]
