"""The same steps through `apply`, plain `map`, processes and streams, and their cache."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial
from operator import add
from pathlib import Path

import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, IterableDataset, IterableDatasetDict, load_from_disk
from datasets.fingerprint import Hasher
from support import ROOT, column, jsonl, letters, lists, load, python, tokenizer
from torch.utils.data import DataLoader

import hf_textcorpora as htc

CASES = {
    "words": lambda: ("ptb", [htc.Tokenize(tokenizer("ptb"))]),
    "split and masked": lambda: (
        "arabic",
        [htc.Tokenize(arabic := tokenizer("arabic"), max_length=20), htc.Mask(arabic), htc.Pad(arabic, 20)],
    ),
    "pairs": lambda: ("en_fr", [htc.TokenizePairs(tokenizer("en_fr"), max_length=8)]),
    "dialogs": lambda: ("dialogs", [htc.TokenizeDialog(tokenizer("dialogs"))]),
}


@pytest.mark.parametrize("case", CASES)
def test_every_interface_gives_the_same_rows(case, small_blocks):
    name, steps = CASES[case]()
    raw, stream = load(name, sample=True), load(name, sample=True, streaming=True)
    data, streamed = htc.apply(raw, *steps), htc.apply(stream, *steps)
    assert isinstance(data, DatasetDict) and isinstance(streamed, IterableDatasetDict)
    expected = data["train"].to_list()
    assert streamed["train"].features == data["train"].features
    assert list(streamed["train"]) == list(streamed["train"]) == expected
    in_memory = Dataset.from_dict(raw["train"].to_dict())
    assert htc.apply(in_memory.with_format("numpy"), *steps, num_proc=3)[:] == data["train"][:]
    sources = [
        (in_memory, {}),
        (in_memory, {"num_proc": 2}),
        (in_memory.with_format("numpy"), {}),
        (stream["train"], {}),
    ]
    for mapped, options in sources:
        for step in steps:
            text = raw["train"].column_names if step is steps[0] else None
            mapped = mapped.map(step, batched=True, batch_size=7, remove_columns=text, **options)
        assert list(mapped.with_format(None)) == expected


def test_plain_map_keeps_and_removes_columns_as_usual():
    data = Dataset.from_dict({"text": ["ab c"], "n": [7]})
    assert data.map(htc.Tokenize(letters()), batched=True)[0] == {"text": "ab c", "n": 7, "input_ids": [1, 2, 0, 3]}
    assert data.map(htc.Tokenize(letters()), batched=True, remove_columns="n").column_names == ["text", "input_ids"]
    assert data.map(htc.Tokenize(letters(), max_length=2), batched=True)[:] == {"n": [7, 7], "input_ids": [[1, 2], [3]]}
    with pytest.raises(TypeError, match="batched=True"):
        data.map(htc.Tokenize(letters()))


def test_text_goes_but_for_keep_and_other_columns_stay():
    data = Dataset.from_dict({"text": ["a"], "book": ["b"], "label": [1]}).cast_column(
        "label", ClassLabel(names=["n", "y"])
    )
    result = htc.apply(data, htc.Tokenize(letters()), keep=["book"])
    assert result[0] == {"book": "b", "label": 1, "input_ids": [1]}
    assert result.features["label"].names == ["n", "y"]
    assert htc.apply(data.select([]), htc.Tokenize(letters()), htc.Pack(4)).to_dict() == {"input_ids": []}
    with pytest.raises(ValueError, match="with_transform"):
        htc.apply(data.with_transform(dict), htc.Tokenize(letters()))
    with pytest.raises(ValueError, match="keep names 'title'"):
        htc.apply(data, htc.Tokenize(letters()), keep=["title"])


def test_shuffled_and_filtered_datasets(monkeypatch):
    monkeypatch.setattr("hf_textcorpora.core.tables.GATHER_BYTES", 500)
    raw = load("ptb", sample=True, split="train+test").shuffle(seed=1).filter(lambda row: "the" in row["text"])
    assert column(htc.apply(raw, htc.Tokenize(tokenizer("ptb")))) == tokenizer("ptb")(raw["text"][:])["input_ids"]


def test_a_stream_carries_the_remainder_across_files_and_can_be_sharded_and_resumed(write):
    stream = load("ptb", [write("1.txt", "abc"), write("2.txt", "de\nfgh")], streaming=True, split="train")
    packed = htc.apply(stream, htc.Tokenize(letters()), htc.Pack(2))
    assert column(packed) == [[1, 2], [3, 4], [5, 6], [7, 8]]
    assert column(pickle.loads(pickle.dumps(packed)).shard(2, 1)) == [[4, 5], [6, 7], [8]]
    assert sorted(column(packed.shuffle(seed=0))) in ([[1, 2], [3], [4, 5], [6, 7], [8]], column(packed))
    assert sorted(DataLoader(packed, None, num_workers=2, collate_fn=lambda row: row["input_ids"])) == [
        [1, 2],
        [3],
        [4, 5],
        [6, 7],
        [8],
    ]
    next(rows := iter(packed)), next(rows)
    packed.load_state_dict(packed.state_dict())
    assert column(packed) == [[5, 6], [7, 8]]
    untyped = IterableDataset.from_generator(lambda: iter([{"text": "ab"}, {"text": "c"}]))
    assert column(htc.apply(untyped.skip(1), htc.Tokenize(letters()))) == [[3]]


def test_the_result_is_cached_and_a_failure_leaves_no_file(write):
    raw = load("ptb", write("a.txt", "cached ab\nZ"), split="train")
    path = htc.apply(raw, htc.Tokenize(letters())).cache_files[0]["filename"]
    written, files = os.stat(path).st_mtime_ns, os.listdir(os.path.dirname(path))
    assert htc.apply(raw, htc.Tokenize(copy.deepcopy(letters()))).cache_files[0]["filename"] == path
    assert os.stat(path).st_mtime_ns == written
    with pytest.raises(ValueError, match="no id"):
        htc.apply(raw, htc.Tokenize(tokenizer("ptb_char")))
    assert os.listdir(os.path.dirname(path)) == files
    larger = copy.deepcopy(letters())
    larger.add_tokens(["ab"])
    assert htc.apply(raw, htc.Tokenize(larger))[0]["input_ids"][-1] == 32


def test_fingerprints_are_the_same_in_another_process_and_after_use():
    code = (
        "[htc.Tokenize(t := htc.load_tokenizer('dialogs'), max_length=3), htc.Mask(t, whole_word=True), htc.Pad(t, 2)]"
    )
    steps = eval(code, names := {"htc": htc})
    before = Hasher.hash(steps)
    batch = {"text": ["a few more words"] * 40_000}
    for step in steps:
        batch = step({name: cells[: 40_000 if name == "text" else 5] for name, cells in batch.items()})
    names["t"]("used", truncation=True, max_length=1)
    elsewhere = python(
        f"import hf_textcorpora as htc; from datasets.fingerprint import Hasher; print(Hasher.hash({code}))"
    )
    assert before == Hasher.hash(steps) == elsewhere


def test_l2_a_change_to_the_code_that_made_the_rows_and_no_other_is_recomputed(tmp_path, write):
    shutil.copytree(ROOT / "hf_textcorpora", tmp_path / "hf_textcorpora", ignore=shutil.ignore_patterns("__pycache__"))
    write("own.py", "def add(batch):\n    return {'n': [1] * len(batch['text'])}\n")
    code = """
import sys; sys.dont_write_bytecode = True
import datasets, own, hf_textcorpora as htc
stock = datasets.load_dataset("text", data_files=sys.argv[1], split="train")
ours = datasets.load_dataset("hf_textcorpora", "ptb_char", data_files=sys.argv[1], split="train")
step = htc.Tokenize(None)
mapped = stock.map(step, batched=True)
print(ours[0]["text"], mapped[0]["input_ids"], htc.apply(stock, step)[0], htc.apply(stock, own.add)[0])
"""

    ids = write("ids.txt", "3 4")

    def after_changing(name, old, new):
        path = tmp_path / name
        path.write_text(path.read_text().replace(old, new))
        return python(code, ids, cwd=tmp_path, env=os.environ | {"HF_DATASETS_CACHE": str(tmp_path / "cache")})

    assert after_changing("own.py", "", "") == "3_4 [3, 4] {'input_ids': [3, 4]} {'text': '3 4', 'n': 1}"
    assert after_changing("own.py", "[1]", "[2]").endswith("'n': 2}")
    files = set(tmp_path.rglob("*.arrow"))
    after_changing("hf_textcorpora/cli/corpora.py", "List the", "Show the")
    assert set(tmp_path.rglob("*.arrow")) == files != set()
    after_changing("hf_textcorpora/corpora/presets/ptb.py", 'separator = "_"', 'separator = "+"')
    changed = after_changing("hf_textcorpora/steps/tokenize.py", "int32()).to_numpy()", "int32()).to_numpy() * 2")
    assert changed.startswith("3+4 [6, 8] {'input_ids': [6, 8]}")


def test_a_dataloader_batch_is_a_plain_list_of_rows_to_any_other_collator(tmp_path):
    data = htc.apply(Dataset.from_dict({"text": ["ab", "", "c"], "label": [0.5, 1.0, 2.0]}), htc.Tokenize(letters()))
    expected = [data[2], data[1], data[0]]
    for use in (
        list,
        list.copy,
        json.dumps,
        pa.Table.from_pylist,
        len,
        repr,
        copy.deepcopy,
        partial(add, [0]),
        lambda rows: rows[1:],
        lambda rows: [*reversed(rows)],
    ):
        assert use(data.__getitems__([-1, 1, 0])) == use(expected)
    assert letters().pad(data.remove_columns("label").__getitems__([0, 2]))["input_ids"] == [[1, 2], [3, 28]]
    collator = htc.PaddingCollator(letters())
    for edit in (
        lambda rows: rows[0].update(input_ids=[9]),
        lambda rows: rows[0]["input_ids"].reverse(),
        lambda rows: rows[1]["input_ids"].insert(0, rows[0]["input_ids"].pop()),
        lambda rows: [row.update(weight=2) for row in rows],
        lambda rows: rows[1].update(label=7.0),
        list.reverse,
        list.pop,
    ):
        edited, plain = data.__getitems__([0, 2]), [data[0], data[2]]
        edit(edited), edit(plain)
        assert lists(collator(edited)) == lists(collator(plain))
    assert lists(collator(data.as_columns().shuffle(seed=0).sort("label").__getitems__([2, 1, 0]))) == lists(
        collator(expected)
    )
    assert pickle.loads(pickle.dumps(data)).__getitems__([0]) == [data[0]]
    assert data.with_format("torch").__getitems__([0])[0]["input_ids"].shape == (2,)
    data.save_to_disk(tmp_path)
    assert load_from_disk(tmp_path)[:] == data[:]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.shuffle(seed=0),
        lambda data: data.filter(lambda row: row["label"] % 3).shuffle(seed=0),
        lambda data: data.select(range(4, 20)),
        lambda data: data.sort("label", reverse=True).shard(2, 1, contiguous=False),
        lambda data: data.train_test_split(0.5, seed=0)["test"],
        lambda data: htc.mix({"a": data, "b": data.select([3, 1])}),
    ],
)
def test_reordered_rows_still_come_as_columns(change):
    texts = Dataset.from_dict({"text": ["ab"[: number % 3] + "c" * number for number in range(30)], "label": range(30)})
    data = htc.apply(texts, htc.Tokenize(letters()))
    data.__getitems__([0])
    changed = change(data)
    batch = changed.__getitems__([5, 0, -1])
    assert list(batch.columns) == ["label", "input_ids"]
    assert batch == [changed[5], changed[0], changed[-1]]
    assert change(data.with_format("torch")).format["type"] == "torch"


@pytest.mark.parametrize("step", [htc.Tokenize(letters()), htc.Pad(letters(), 2)], ids=["adds", "rewrites"])
def test_a_mapped_function_gets_true_lists_from_a_step(step):
    data = Dataset.from_dict({"text": ["ab"], **({} if step.id_columns else {"input_ids": [[1, 2]]})})

    def copying(batch):
        ids = step(batch)["input_ids"]
        assert type(ids) is list and json.dumps(ids) == "[[1, 2]]"
        return {"labels": ids.copy()}

    assert data.map(copying, batched=True)[0] == data[0] | {"labels": [1, 2]}


def test_a_step_sees_what_a_mapped_function_changed_first():
    def lowered(batch):
        batch["text"] = [text.lower() for text in batch["text"]]
        result = htc.TokenizeDialog(letters(), "text", "text")(batch)
        del result["labels"]
        return result

    assert Dataset.from_dict({"text": ["A"]}).map(lowered, batched=True)[0] == {
        "text": "a",
        "input_ids": [1, 30, 1, 30],
    }


def test_a_killed_run_leaves_only_what_cleanup_removes(write):
    code = """
import os, sys, datasets, hf_textcorpora as htc
rows, seen = datasets.load_dataset("hf_textcorpora", "ptb", data_files=sys.argv[1], split="train"), []
htc.apply(rows, lambda batch: os._exit(0) if seen else seen.append(1) or batch)
"""
    raw = load("ptb", path := write("a.txt", "killed while it is written\n" * 200_000), split="train")
    folder = Path(raw.cache_files[0]["filename"]).parent
    before = set(folder.iterdir())
    python(code, path)
    assert raw.cleanup_cache_files() == 1
    assert set(folder.iterdir()) == before


def test_a_program_may_end_with_streams_open(write):
    code = """
import sys, datasets, hf_textcorpora as htc
for name, path in zip(("ptb", "arabic", "dialogs", "dialogs"), sys.argv[1:]):
    stream = datasets.load_dataset("hf_textcorpora", name, data_files=path, streaming=True, split="train")
    step = htc.Tokenize(htc.load_tokenizer("novels"), stream.column_names[0])
    for number, rows in enumerate((stream, htc.apply(stream, step))):
        globals()[f"{path}{number}"] = iterator = iter(rows)
        next(iterator)
"""
    line = "كتب الولد " * 10
    files = {
        "a.txt": f"{line}\n",
        "b.txt": f"{line}\n",
        "c.tsv": f"{line}\tb\n",
        "d.jsonl": jsonl({"post": line, "response": "b"}),
    }
    paths = [write(name, text * 80_000) for name, text in files.items()]
    ended = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
