"""What several test modules need."""

import io
import json
import multiprocessing.connection
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from datasets import Dataset, load_dataset

import hf_textcorpora as htc

ROOT = Path(__file__).parent.parent
NAMES = ["novels", "ptb", "ptb_char", "en_fr", "dialogs", "arabic"]
# The built-in chats, whose rows are not text.
CHAT = "chat"
# These have a sample and no corpus.
OWN_NAMES = ["text", "translation"]
SAMPLE_AND_REAL = [pytest.param(True, id="sample"), pytest.param(False, id="real", marks=pytest.mark.real)]
GPT2, ROBERTA, T5 = "openai-community/gpt2", "FacebookAI/roberta-base", "google-t5/t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
# Shared between tests, so copy one before changing it.
tokenizer = cache(htc.load_tokenizer)


def load(name, files=None, **options):
    return load_dataset("hf_textcorpora", name, data_files=files, **options)


def rows(name, files=None, **options):
    return list(load(name, files, split="train", **options))


def texts(name, files=None, **options):
    return [row["text"] for row in rows(name, files, **options)]


def pairs(name, files=None, **options):
    found = rows(name, files, **options)
    return [tuple(row.get("translation", row).values()) for row in found]


def by_split(data):
    return {split: [row["text"] for row in rows] for split, rows in data.items()}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.encode()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def workbook(**sheets):
    import xlsxwriter

    settings = {"in_memory": True, "strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), settings) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(cells):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def column(dataset, name="input_ids"):
    return [row[name] for row in dataset]


def applied(columns, *steps, **options):
    return htc.apply(Dataset.from_dict(columns), *steps, **options).to_dict()


def lists(batch):
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in batch.items()}


def as_rows(id_lists):
    return [{"input_ids": ids} for ids in id_lists]


@cache
def letters():
    """Space 0, a to z 1 to 26, <unk> 27, <pad> 28, <bos> 29, <eos> 30, <mask> 31. It has no template."""
    return htc.train_tokenizer(Dataset.from_dict({"text": [" abcdefghijklmnopqrstuvwxyz"]}), "char")


def python(code, *arguments, **options):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextmanager
def serving(handler):
    """A loopback server, and its URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def tiny_model(kind, tokenizer, **changes):
    """A real architecture with one small layer and no dropout."""
    import torch
    import transformers

    torch.manual_seed(0)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    ids |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    encoder = small | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    bart = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in [("layers", 1), ("ffn_dim", 32)]
    }
    start = {"decoder_start_token_id": tokenizer.bos_token_id or 0}
    auto, settings = {
        "gpt2": (
            "CausalLM",
            {"n_embd": 16, "n_layer": 1, "n_head": 2, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
        ),
        "llama": ("CausalLM", small),
        "bloom": ("CausalLM", {"hidden_size": 16, "n_layer": 1, "n_head": 2}),
        "bert": ("MaskedLM", encoder),
        "roberta": ("MaskedLM", encoder),
        "t5": ("Seq2SeqLM", {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "dropout_rate": 0.0} | start),
        "bart": ("Seq2SeqLM", {"d_model": 16, "dropout": 0.0} | bart | start),
    }[kind]
    attention = changes.pop("attention", None)
    config = transformers.AutoConfig.for_model(kind, **ids | settings | changes)
    return getattr(transformers, f"AutoModelFor{auto}").from_config(config, attn_implementation=attention)


def arguments(folder, **changes):
    from transformers import TrainingArguments

    quiet = {"save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False}
    return TrainingArguments(str(folder), **quiet | changes)


# A fresh interpreter takes seconds to import these, so processes are forked from one that has.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["transformers.trainer_seq2seq", "matplotlib.figure", "hf_textcorpora.public", "support"])


def _as_program(function, arguments, outputs, variables):
    os.environ.update(variables)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    function(*arguments)


def forked(function, *arguments, ranks=None):
    """Runs a function in a process of its own, or in several that are set up as torchrun sets up its ranks."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    with tempfile.NamedTemporaryFile("a+") as out, tempfile.NamedTemporaryFile("a+") as errors:
        each = [group | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks or 0)] or [{}]
        jobs = [(function, arguments, [out.name, errors.name], os.environ | variables) for variables in each]
        running = processes = [FORKS.Process(target=_as_program, args=job) for job in jobs]
        for process in processes:
            process.start()
        while running and not any(process.exitcode for process in processes):
            assert multiprocessing.connection.wait([process.sentinel for process in running], 300), "it hangs"
            running = [process for process in running if process.is_alive()]
        code = next((process.exitcode for process in processes if process.exitcode), 0)
        for process in running:
            process.kill()
            process.join()
        return subprocess.CompletedProcess(arguments, code, Path(out.name).read_text(), Path(errors.name).read_text())


def _command_line(*words):
    from hf_textcorpora.cli import main

    sys.argv = ["hf-textcorpora", *words]
    main()


def cli(*words, fails=False, ranks=None, **options):
    """The command line's output, or its error message if it is meant to fail. `options` need a new interpreter."""
    if options:
        command = [sys.executable, "-m", "hf_textcorpora", *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
    else:
        result = forked(_command_line, *map(str, words), ranks=ranks)
    assert result.returncode == int(fails), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr + result.stdout if fails else result.stdout


def torchrun(*words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT / "tests")}
    command = [*launcher, *loopback, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=variables, timeout=300)
