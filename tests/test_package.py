"""What importing the package does, and what its types and docstrings promise."""

import doctest
import inspect
import subprocess
import sys

import pytest
from datasets import Dataset
from support import ROOT, python

import hf_textcorpora as htc


def test_importing_and_loading_change_nothing_in_the_process(write):
    code = """
import csv, gc, logging, os, sys, threading, tracemalloc, warnings, datasets
def state():
    settings = csv.field_size_limit(), dict(os.environ), list(warnings.filters), gc.get_freeze_count()
    return *settings, sys.getrecursionlimit(), list(logging.root.handlers), threading.active_count()
before = state()
tracemalloc.start()
import hf_textcorpora as htc
htc.apply
import hf_textcorpora.corpora.builder
held, peak = tracemalloc.get_traced_memory()
print(state() == before, peak - held < 4 << 20)
row = datasets.load_dataset("hf_textcorpora", "dialogs", data_files=sys.argv[1], split="train")[0]
print(csv.field_size_limit() == before[0], len(row["post"]))
"""
    assert python(code, write("a.csv", f'post, response\n"{"x" * 200_000}", b\n')).split() == ["True"] * 3 + ["200000"]


PROGRAM = """
from datasets import Dataset
import hf_textcorpora as htc

tokenizer, rows = htc.load_tokenizer("ptb"), Dataset.from_dict({"text": ["a"]})
htc.apply(rows, htc.Tokenize(tokenizer, overflow="drop"), lambda batch: batch, htc.Pack(8, "best_fit"))
htc.prepare(rows, steps=[htc.Filter(lambda batch: [True])], task="masked_lm", probability=0.3).statistics["train"]
htc.apply(42, htc.Pack(8))  # wrong
htc.apply(rows, "x")  # wrong
htc.apply(42, "x")  # wrong
htc.prepare("ptb", task="nonsense")  # wrong
htc.Tokenise  # wrong
htc.Pack(8, "first_fit")  # wrong
htc.CausalLMCollator(tokenizer, padding_side="up")  # wrong
"""


def test_mypy_rejects_wrong_calls_and_no_others(write):
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", write("program.py", PROGRAM)], cwd=ROOT, capture_output=True, text=True
    )
    rejected = {int(line.split(":")[1]) for line in checked.stdout.splitlines() if ": error:" in line}
    assert rejected == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


@pytest.mark.parametrize("name", htc.__all__)
def test_a_docstring_names_the_arguments_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(htc, name)
    arguments = [] if name in ("Job", "CorpusError") else inspect.signature(public).parameters
    assert [argument for argument in arguments if f"{argument}: " not in public.__doc__] == []
    names = {"Dataset": Dataset} | {other: getattr(htc, other) for other in htc.__all__}
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(public.__doc__, names, name, None, 0))
    assert result.attempted and not result.failed
