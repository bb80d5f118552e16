"""What several test modules need."""

import io
import json
import subprocess
import sys
import tarfile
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


def cli(*words, fails=False, **options):
    """The command line's output, or its error message if it is meant to fail."""
    command = [sys.executable, "-m", "hf_textcorpora", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == int(fails), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr + result.stdout if fails else result.stdout
