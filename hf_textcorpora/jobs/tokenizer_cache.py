"""A trained tokenizer is cached beside the rows that it was trained on, so that one rank trains it for all."""

import os
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset, is_caching_enabled
from datasets.fingerprint import Hasher

from hf_textcorpora.core.datasets_internals import cache_path, fingerprint_of
from hf_textcorpora.core.folders import lock_for
from hf_textcorpora.core.installation import code_version
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.specials import FastTokenizer
from hf_textcorpora.tokenization.training import train_tokenizer


def trained_once(rows: Any, settings: dict[str, Any]) -> FastTokenizer:
    if not (isinstance(rows, Dataset) and rows.cache_files and is_caching_enabled()):
        return train_tokenizer(rows, **settings)
    path = Path(cache_path(rows, Hasher.hash((fingerprint_of(rows), settings, code_version(), "tokenizer"))))
    with lock_for(path):
        if not path.exists():
            path.with_suffix(".partial").write_bytes(_packed_files(train_tokenizer(rows, **settings)))
            path.with_suffix(".partial").replace(path)
    return _from_packed_files(path)


def _packed_files(tokenizer: FastTokenizer) -> bytes:
    """As one Arrow file, which `cleanup_cache_files` removes with the rest."""
    with tempfile.TemporaryDirectory() as folder:
        files = {
            Path(name).name: Path(name).read_bytes()
            for name in tokenizer.save_pretrained(folder)
            if os.path.exists(name)
        }
    return bytes(pa.schema([], files).serialize())


def _from_packed_files(path: Path) -> FastTokenizer:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in pa.ipc.read_schema(pa.py_buffer(path.read_bytes())).metadata.items():
            Path(folder, name.decode()).write_bytes(content)
        tokenizer = load_tokenizer(folder)
    tokenizer.name_or_path = ""
    return tokenizer
