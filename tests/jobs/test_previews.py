"""What a model is fed, as text."""

import os
import re

import pytest
from datasets import Dataset
from support import NAMES, SMOL, cli, jsonl, letters, tokenizer

import hf_textcorpora as htc


def shown_rows(preview):
    return re.split(r"\n\nRow \d+: .*\n", str(preview).rpartition("\n\n")[0])[1:]


def test_targets_padding_special_tokens_and_edges_are_told_apart():
    pairs = Dataset.from_dict({"post": ["ab", "c", "long post"], "response": ["d", "ef", "g"]})
    rows = htc.apply(pairs, htc.TokenizeDialog(letters()), htc.Pack(12, "best_fit"))
    assert shown_rows(htc.preview(rows, letters())) == [
        "long post⟨<eos>⟩⟦g⟨<eos>⟩⟧",
        f"ab⟨<eos>⟩⟦d⟨<eos>⟩⟧\n{'━' * 24}\nc⟨<eos>⟩⟦ef⟨<eos>⟩⟧░ 2",
    ]
    assert str(htc.preview(rows, letters())).endswith("all: 2 rows in, 2 out; 22 tokens, 7 targets")
    assert shown_rows(htc.preview(rows.to_iterable_dataset(), letters(), 1)) == ["long post⟨<eos>⟩⟦g⟨<eos>⟩⟧"]


def test_rows_that_are_not_for_a_causal_model():
    def shown(*steps, **columns):
        return shown_rows(htc.preview(htc.apply(Dataset.from_dict(columns), *steps), letters()))

    assert shown(htc.Tokenize(letters()), text=["ab", "c"], label=[1, 0]) == ["ab\nlabel: 1", "c░ 1\nlabel: 0"]
    assert shown(htc.TokenizePairs(letters(), "a", "b"), a=["ab"], b=["cd"]) == ["input_ids: ab\nlabels: ⟦cd⟧"]
    towers = htc.Tokenize(letters(), "a", output="a_ids"), htc.Tokenize(letters(), "b", output="b_ids")
    assert shown(*towers, a=["ab"], b=["c"]) == ["a_ids: ab\nb_ids: c"]
    [masked] = shown(htc.Tokenize(letters()), htc.Mask(letters(), probability=0.5), text=["a" * 30])
    assert "⟦⟨<mask>⟩⟼a" in masked


@pytest.mark.parametrize(("name", "task"), [*((name, None) for name in [*NAMES, "chat"]), ("ptb", "span_corruption")])
def test_every_task_shows_its_rows_and_then_its_statistics(name, task):
    job = htc.prepare(name, sample=True, task=task, max_length=64)
    text = str(job.preview(2))
    assert len(shown_rows(text)) == 2 and all("⟦" in row for row in shown_rows(text))
    assert f"{job.statistics['train']['targets']:,} targets" in text.rpartition("\n\n")[2]
    assert ("labels: " in text) == job.setup.is_encoder_decoder


def test_users_text_stays_text(write):
    text = "\x1b[31m [red]x[/red] <script>&amp; ⟦no⟧ ░ \u202e"
    file = write("a.jsonl", jsonl({"messages": [text, "b"]}))
    preview = htc.prepare("chat", data_files=file, tokenizer=tokenizer(SMOL)).preview()
    escaped = r"\x1b[31m [red]x[/red] <script>&amp; \u27e6no\u27e7 \u2591 \u202e"
    assert escaped in str(preview) and "&lt;script&gt;&amp;amp;" in preview._repr_html_()
    assert "<script" not in preview._repr_html_() and "background" in preview._repr_html_()
    plain = cli("preview", "chat", "--data-files", file)
    coloured = cli("preview", "chat", "--data-files", file, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"})
    assert escaped in plain and "\x1b" not in plain
    assert "\x1b[32m" in coloured and re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
