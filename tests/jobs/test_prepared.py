"""`Job.save` and `Job.load`."""

import os
import shutil
import signal
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers
from datasets import Dataset, load_from_disk
from support import GPT2, ROOT, arguments, cli, column, forked, jsonl, lists, tiny_model

import hf_textcorpora as htc
from hf_textcorpora.batching.epochs import at_epoch

MODELS = {"causal_lm": "llama", "masked_lm": "bert", "translation": "bart", "span_corruption": "t5"}
JOBS = [
    ("ptb", {}),
    ("novels", {"streaming": True}),
    ("novels", {"task": "span_corruption", "noise_density": 0.3}),
    ("arabic", {"probability": 0.4, "whole_word": True}),
    ("en_fr", {"tokenizer": "en_word", "target_tokenizer": "fr_word", "languages": ("en", "fr")}),
    ("dialogs", {"pack": True, "tokenizer": GPT2, "streaming": True}),
    ("chat", {"train_on": "last"}),
]


def rows_of(job):
    return {split: list(rows) for split, rows in job.dataset.items()}


@pytest.mark.parametrize(("name", "options"), JOBS)
def test_a_loaded_job_is_the_job_that_was_saved(name, options, tmp_path):
    job, twin = (htc.prepare(name, sample=True, max_length=48, **options) for _ in range(2))
    twin.save(tmp_path / "a")
    htc.Job.load(tmp_path / "a").save(tmp_path / "a")
    loaded = htc.Job.load(tmp_path / "a")
    assert (loaded.task, loaded.statistics, rows_of(loaded)) == (job.task, job.statistics, rows_of(job))
    assert {split: rows.to_list() for split, rows in load_from_disk(tmp_path / "a").items()} == rows_of(job)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "a").get_vocab() == job.tokenizer.get_vocab()
    wanted = lists(at_epoch(job.collator, 0)(rows_of(job)["train"][:4]))
    assert lists(next(iter(htc.StreamBatches(loaded.dataset["train"], loaded.collator, 4, shuffle=False)))) == wanted
    model = tiny_model(MODELS[job.task], job.tokenizer, vocab_size=job.setup.vocab_size)
    assert loaded.evaluate(model) == pytest.approx(job.evaluate(model), rel=1e-4)
    assert str(loaded.preview()).rpartition("\n\n")[0] == str(job.preview()).rpartition("\n\n")[0]
    assert "cu_seq" not in str(job.preview())
    loaded.trainer(model, arguments(tmp_path / "b", max_steps=1, per_device_train_batch_size=2)).train()


def test_ids_take_two_bytes_and_stay_right_through_every_step(tmp_path):
    rows = Dataset.from_dict({"text": ["The zygote ought to be informants gazed"] * 3000})
    job = htc.prepare(rows, tokenizer=GPT2, max_length=128, validation=0)
    job.save(tmp_path)
    stored, fresh = htc.Job.load(tmp_path).dataset["train"], job.dataset["train"]
    assert (
        sum(path.stat().st_size for path in (tmp_path / "train").glob("*.arrow"))
        < 2.1 * job.statistics["train"]["tokens"]
    )
    job.tokenizer.add_special_tokens({"mask_token": "<mask>"})
    for step in (htc.Mask(job.tokenizer), htc.Pad(job.tokenizer, 130), htc.Pack(300, "best_fit")):
        assert htc.apply(stored, step).to_dict() == htc.apply(fresh, step).to_dict()
    for loader in (lambda rows: htc.BPTTBatches(rows, 2, 5), lambda rows: [htc.RandomWindows(rows, 5).batch(2, 0)]):
        assert str(next(iter(loader(stored)))) == str(next(iter(loader(fresh))))


def test_a_stream_with_a_hold_out_is_saved_with_its_statistics_and_no_cache(write, tmp_path, monkeypatch):
    file = write("a.jsonl", jsonl(*({"text": f"the market {row} rose"} for row in range(400))))
    options = {"data_files": file, "tokenizer": "ptb", "max_length": 16, "validation": 0.2}
    short = htc.Filter(lambda batch: ["7" not in text for text in batch["text"]])
    for steps in ([], [short]):
        htc.prepare("text", streaming=True, steps=steps, **options).save(tmp_path / "out")
        found, wanted = (
            htc.Job.load(tmp_path / "out").statistics,
            htc.prepare("text", steps=steps, **options).statistics,
        )
        assert {split: [*figures.values()][:5] for split, figures in found.items()} == {
            split: [*figures.values()][:5] for split, figures in wanted.items()
        }
    before = set(Path(os.environ["HF_DATASETS_CACHE"]).rglob("*.arrow"))
    cli("prepare", "text", "--data-files", write("b.txt", "the bank"), "--tokenizer", "ptb", "--out", tmp_path / "out")
    assert not set(Path(os.environ["HF_DATASETS_CACHE"]).rglob("*.arrow")) - before
    assert "Row 0" in cli("preview", tmp_path / "out")
    assert "--max-length cannot change it" in cli("preview", tmp_path / "out", "--max-length", 4, fails=True)


@pytest.mark.parametrize(("of", "dtype", "code"), [("ptb", "<u2", 8), ("FacebookAI/xlm-roberta-base", "<i4", 4)])
def test_the_bin_format_is_megatrons_and_a_flat_array(of, dtype, code, tmp_path):
    job = htc.prepare("ptb", sample=True, tokenizer=of, max_length=16)
    job.save(tmp_path, format="bin")
    rows, index = column(job.dataset["train"]), (tmp_path / "train.idx").read_bytes()
    assert np.fromfile(tmp_path / "train.bin", dtype).tolist() == [token for row in rows for token in row]
    lengths, count = list(map(len, rows)), len(rows)
    pointers = [sum(lengths[:row]) * np.dtype(dtype).itemsize for row in range(count)]
    wanted = (1, code, count, count + 1, *lengths, *pointers, *range(count + 1))
    assert index == b"MMIDIDX\0\0" + struct.pack(f"<QBQQ{count}i{count}q{count + 1}q", *wanted)
    text = htc.apply(job.texts["validation"], htc.Tokenize(job.tokenizer, append_eos=True))
    assert np.fromfile(tmp_path / "validation.bin", dtype).tolist() == [token for row in column(text) for token in row]


@pytest.mark.parametrize(
    ("name", "options"), [("dialogs", {}), ("en_fr", {}), ("arabic", {"task": "causal_lm", "pack": True})]
)
def test_the_bin_format_refuses_to_lose_labels(name, options, tmp_path):
    with pytest.raises(ValueError, match="would be lost"):
        htc.prepare(name, sample=True, **options).save(tmp_path / "out", format="bin")
    assert not os.listdir(tmp_path)


def small_job(text):
    rows = Dataset.from_dict({"text": [text]})
    return htc.prepare(rows, tokenizer=htc.train_tokenizer(rows, "char"), validation=0)


def save_until_killed(folder, changes_allowed, inside):
    job, left = small_job("new tide"), [changes_allowed]

    def count(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir", "os.link") and "lock" not in str(arguments[0]):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(folder if inside else folder.parent)
    sys.addaudithook(count)
    job.save(folder)


@pytest.mark.parametrize("inside", [False, True])
def test_d7_a_kill_at_any_moment_leaves_the_old_folder_or_the_new_one(inside, tmp_path):
    """A folder in which the process stands cannot be swapped. It may then be left in a state that does not open."""
    folder, seen = tmp_path / "out", set()
    for changes in range(100):
        small_job("old wall").save(folder)
        (folder / "train/notes.txt").write_text("mine")
        finished = forked(save_until_killed, folder, changes, inside).returncode == 0
        try:
            job = htc.Job.load(folder)
            seen.add(job.tokenizer.decode(job.dataset["train"][0]["input_ids"], skip_special_tokens=True))
        except (OSError, ValueError):
            assert inside
        assert (folder / "train/notes.txt").read_text() == "mine"
        if finished:
            break
    assert finished and seen == {"old wall", "new tide"} and os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize(
    ("name", "task"), [("arabic", "masked_lm"), ("dialogs", "causal_lm"), ("en_fr", "translation")]
)
def test_a_folder_of_the_first_release_opens_and_takes_a_new_prepare(name, task, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored" / name, tmp_path / "old")
    job = htc.Job.load(folder)
    assert job.task == task and rows_of(job) == {split: list(rows) for split, rows in load_from_disk(folder).items()}
    job.trainer(tiny_model(MODELS[task], job.tokenizer), arguments(tmp_path / "run", max_steps=1)).train()
    assert job.statistics["train"]["rows_out"] == len(job.dataset["train"])
    htc.prepare("ptb", sample=True).save(folder)
    assert len(htc.Job.load(folder).tokenizer) == 10_000 and not list(folder.rglob("*-of-*"))


def prepare_and_log_the_work(file, log):
    from hf_textcorpora.jobs import tokenizer_cache
    from hf_textcorpora.steps.pipeline import Pipeline

    def logged(function):
        def run(*arguments, **options):
            with open(log, "a") as stream:
                print(function.__name__, file=stream)
            return function(*arguments, **options)

        return run

    Pipeline.run, tokenizer_cache.train_tokenizer = logged(Pipeline.run), logged(tokenizer_cache.train_tokenizer)
    print(htc.prepare("text", data_files=file, validation=0).dataset["train"].cache_files)


def test_one_rank_prepares_and_the_others_take_its_cache(write, tmp_path):
    file = write("a.txt", " ".join(map(str, range(50_000))))
    result = forked(prepare_and_log_the_work, file, tmp_path / "log", ranks=3)
    assert result.returncode == 0 and len(set(result.stdout.splitlines())) == 1, result.stderr
    assert (tmp_path / "log").read_text().split() == ["train_tokenizer", "run"]
