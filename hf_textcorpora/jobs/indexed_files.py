"""Megatron's indexed format: `NAME.bin` is every id end to end, and `NAME.idx` says where each row lies in it."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Features

from hf_textcorpora.core.ragged import Ragged, offsets_of

# The magic bytes, the version, the code of the ids' type, the number of rows, and the number of documents plus one.
HEADER, MAGIC = struct.Struct("<9sQBQQ"), b"MMIDIDX\x00\x00"
TYPE_CODES = {"<u2": 8, "<i4": 4}
ROWS_AT_ONCE = 4096


def refuse_lost_columns(features: Features, task: str) -> None:
    if lost := [name for name in features if name != "input_ids"]:
        raise ValueError(
            f'format="bin" holds only input_ids, so the {" and ".join(lost)} of these rows for {task} would be lost. '
            'Use format="datasets".'
        )


def write_indexed(tables: Iterable[pa.Table], stem: Path, vocab_size: int, *, overlap: int) -> None:
    """Each row is a document of one sequence. Every row but the first loses `overlap` ids at its start."""
    dtype, rows = np.dtype("<u2" if vocab_size <= 1 << 16 else "<i4"), 0
    with open(f"{stem}.bin", "wb") as data, open(f"{stem}.idx", "w+b") as index:
        index.seek(HEADER.size)
        for table in tables:
            ids = Ragged.from_arrow(table["input_ids"].cast(pa.list_(pa.from_numpy_dtype(dtype))), as_stored=True)
            if overlap:
                skipped = overlap * (np.arange(rows, rows + len(ids)) > 0)
                ids = ids.spans(ids.starts + skipped, ids.lengths - skipped)
            data.write(np.ascontiguousarray(ids.values).data)
            index.write(ids.lengths.astype("<i4").data)
            rows += len(ids)
        index.flush()
        place = 0
        for lengths in _lengths(stem, rows):
            offsets = place + offsets_of(lengths)
            index.write((offsets[:-1] * dtype.itemsize).astype("<i8").data)
            place = int(offsets[-1])
        for start in range(0, rows + 1, ROWS_AT_ONCE):
            index.write(np.arange(start, min(start + ROWS_AT_ONCE, rows + 1), dtype="<i8").data)
        index.seek(0)
        index.write(HEADER.pack(MAGIC, 1, TYPE_CODES[dtype.str], rows, rows + 1))


def _lengths(stem: Path, rows: int) -> Iterator[np.ndarray]:
    for start in range(0, rows, ROWS_AT_ONCE):
        yield np.fromfile(f"{stem}.idx", "<i4", min(ROWS_AT_ONCE, rows - start), offset=HEADER.size + 4 * start)


def read_indexed(stem: Path) -> Iterator[pa.Table]:
    with open(f"{stem}.idx", "rb") as index, open(f"{stem}.bin", "rb") as data:
        _, _, code, rows, _ = HEADER.unpack(index.read(HEADER.size))
        dtype = next(name for name, known in TYPE_CODES.items() if known == code)
        for lengths in _lengths(stem, rows):
            yield pa.table(
                {"input_ids": Ragged.from_lengths(np.fromfile(data, dtype, lengths.sum()), lengths).to_arrow()}
            )
