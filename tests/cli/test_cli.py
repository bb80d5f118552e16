"""The command line, each run in a process of its own."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
import transformers
from datasets import load_dataset, load_from_disk
from support import CHAT, NAMES, OWN_NAMES, ROOT, arguments, cli, jsonl, load, python, tiny_model

import hf_textcorpora as htc


def test_list_and_show(write):
    listed = cli("list").splitlines()
    assert [line.split()[0] for line in listed[::2]] == [*NAMES, CHAT, *OWN_NAMES]
    assert all(line.split()[0] == "Reads" for line in listed[1::2]) and "TMX" in listed[-1]
    path = write("a.jsonl", jsonl({"q": "\x1b[31m[bold]red\u202e", "response": "a\nb"}))
    shown = cli("show", "dialogs", "--data-files", f"test={path}", "--columns", "post=q")
    assert shown.startswith("test: 1 rows")
    assert shown.endswith("post: \\x1b[31m[bold]red\\u202e\n      response: a\\nb\n")


def test_an_error_is_one_line(write):
    path = write("a.csv", "post,response\nx\n")
    assert cli("show", "dialogs", "--data-files", path, fails=True).splitlines() == [
        f"Error: {path}, line 2: there is no 'response' cell (1 of 2 cells, split at ','). "
        'Fix it, or pass on_error="skip" to skip such records. On the command line, use --on-error.'
    ]


@pytest.mark.real
def test_mirror_checks_and_never_replaces(tmp_path, monkeypatch):
    assert cli("mirror", tmp_path / "m", "ptb", "ptb_char").count("fetched") == 3
    monkeypatch.setenv("HF_TEXTCORPORA_MIRROR", str(tmp_path / "m"))
    assert len(load("ptb", cache_dir=str(tmp_path / "cache"), split="test")) == 3761
    (tmp_path / "m/ptb/ptb.test.txt").write_text("mine")
    assert "ptb.test.txt is not the pinned" in cli("mirror", tmp_path / "m", "ptb", fails=True)
    assert (tmp_path / "m/ptb/ptb.test.txt").read_text() == "mine"


def test_preparing_a_small_file_does_not_make_a_stream(write, tmp_path):
    """A stream imports torch, which would double the command's time."""
    code = """
import sys, datasets
from hf_textcorpora.cli import main
datasets.IterableDataset.__init__ = None
main()
"""
    path = write("a.txt", "the market\nfell\nrose\n")
    assert "Saved train" in python(code, "prepare", "ptb", "--data-files", path, "--out", tmp_path / "out")


def test_demo(tmp_path):
    shown = cli("demo", cwd=tmp_path)
    before, after = map(float, re.findall(r"loss .*: (.*)", shown))
    assert after < before - 1 and "improved <eos> a spokesman" in shown
    assert os.listdir(tmp_path) == []


def test_train_tokenizer(tmp_path):
    cli("train-tokenizer", "en_fr", "--sample", "--kind", "unigram", "--vocab-size", 100, "--out", tmp_path)
    data, columns = load("en_fr", sample=True, split="train"), ["translation.en", "translation.fr"]
    assert (
        htc.load_tokenizer(tmp_path).get_vocab()
        == htc.train_tokenizer(data, "unigram", columns=columns, vocab_size=100).get_vocab()
    )


def test_prepare_replaces_only_its_own_folder(tmp_path, write):
    out = tmp_path / "deep" / "out"
    cli("prepare", "ptb", "--sample", "--out", out)
    write("deep/out/notes.txt", "mine")
    cli("prepare", "novels", "--sample", "--out", out, "--max-length", 16)
    job = htc.prepare("novels", sample=True, max_length=16)
    assert {split: rows[:] for split, rows in load_from_disk(out).items()} == {
        split: rows[:] for split, rows in job.dataset.items()
    }
    assert len(transformers.AutoTokenizer.from_pretrained(out)) == 6067
    assert (out / "notes.txt").read_text() == "mine" and not (out / "test").exists()
    assert "did not write" in cli("prepare", "ptb", "--sample", "--out", out.parent, fails=True)
    assert os.listdir(out.parent) == ["out"]


def trained(name, folder, *more):
    shown = cli("train", name, "--sample", "--out", folder, "--steps", 6, "--max-length", 32, "--batch-size", 4, *more)
    results = json.loads((folder / "results.json").read_bytes())
    assert f"tokens: {results['metrics']['tokens']:,}" in shown and shown.count("out: ") == 3
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    return results


@pytest.mark.parametrize("name", ["ptb_char", "dialogs"])
def test_a_trained_causal_model_works_in_a_pipeline(name, tmp_path):
    trained(name, tmp_path)
    generate = transformers.pipeline("text-generation", str(tmp_path))
    assert generate.tokenizer.eos_token_id not in generate.tokenizer("the bank")["input_ids"]
    assert len(generate("the bank", min_new_tokens=3)[0]["generated_text"]) > len("the bank")


def test_a_trained_masked_model_fills_masks(tmp_path):
    trained("arabic", tmp_path)
    best = transformers.pipeline("fill-mask", str(tmp_path))("كَتَبَ <MASK>لولد")[0]
    assert best["sequence"] == f"كتب {best['token_str']}لولد"


def test_a_trained_translator_generates_and_its_run_resumes(tmp_path):
    results = trained("en_fr", tmp_path, "--save-every", 3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    made = model.generate(**tokenizer("Close the gate.", return_tensors="pt"))[0].tolist()
    assert (made[0], made[-1]) == (tokenizer.bos_token_id, tokenizer.eos_token_id)
    assert "--resume" in cli("train", "en_fr", "--sample", "--out", tmp_path, fails=True)
    assert "another batch size" in cli("train", "en_fr", "--sample", "--out", tmp_path, "--resume", fails=True)
    Path(tmp_path, "checkpoint-6/trainer_state.json").unlink()
    assert trained("en_fr", tmp_path, "--save-every", 3, "--resume") == results


def test_a_path_in_place_of_a_name_gets_the_command_to_type(write, tmp_path):
    for path, expected in [
        (write("my chats.csv", "post,response\na,b\n"), "response: b"),
        (Path(write("d/a.md", "# x")).parent, "text: # x"),
    ]:
        program, *words = shlex.split(cli("show", path, "--rows", 1, fails=True).partition("Try: ")[2])
        assert program == "hf-textcorpora" and expected in cli(*words)


def own_files(kind, write, tmp_path):
    """The words that name them on the command line, the same as keywords, and the rows of each split."""
    if kind == "source code":
        folder = ROOT / "hf_textcorpora" / "core"
        return ["text", "--data-dir", folder], {"data_dir": folder}, {"train": len(list(folder.glob("*.py")))}
    if kind == "web dump":
        lines = load("dialogs", sample=True, split="train")["post"]
        pages = [
            {"text": line, "url": f"/{number}", "meta": {"score": number / 2 or 0}} for number, line in enumerate(lines)
        ]
        path = write("dump.jsonl", jsonl(*pages))
        return ["text", "--data-files", path], {"data_files": path}, {"train": 35}
    for name, split in [
        ("train", "train"),
        ("newstest2014", "test"),
        ("newstest2015", "test"),
        ("newsdev2016", "validation"),
    ]:
        for language in ("de", "en"):
            sentences = load("translation", sample=True, split=split).flatten()[f"translation.{language}"]
            write(f"wmt/{name}.{language}", "\n".join(sentences))
    options = {"data_dir": tmp_path / "wmt", "languages": ("de", "en")}
    return (
        ["translation", "--data-dir", tmp_path / "wmt", "--languages", "de,en"],
        options,
        {"train": 24, "validation": 8, "test": 16},
    )


@pytest.mark.parametrize("kind", ["source code", "web dump", "parallel files"])
def test_own_files_train_from_python_and_from_the_command_line(kind, write, tmp_path):
    words, options, sizes = own_files(kind, write, tmp_path)
    assert load_dataset("hf_textcorpora", words[0], **options).num_rows == sizes
    job = htc.prepare(words[0], max_length=32, **options)
    model = tiny_model("bart" if job.task == "translation" else "gpt2", job.tokenizer)
    before = job.evaluate(model, "train")["loss"]
    job.trainer(model, arguments(tmp_path / "python", max_steps=10, learning_rate=0.01)).train()
    assert job.evaluate(model, "train")["loss"] < before
    cli("train", *words, "--out", tmp_path / "out", "--steps", 3, "--max-length", 32, "--batch-size", 4)
    metrics = json.loads((tmp_path / "out/results.json").read_bytes())["metrics"]
    assert metrics["tokens"] == job.evaluate(model)["tokens"]
