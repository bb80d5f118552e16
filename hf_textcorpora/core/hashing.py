"""Hashes that are the same on every machine and in every release, since splits and stored states rest on them."""

import os

import numpy as np
import pyarrow as pa
import xxhash

# 2**64 over the golden ratio. Multiplying by it spreads near numbers far apart.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stable_hashes(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """64 bits a cell."""
    cells = texts.cast(pa.large_binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, cells), np.uint64, len(cells))


def salt_of(*numbers: int) -> int:
    return xxhash.xxh3_64_intdigest(",".join(map(str, numbers)).encode())


def file_hash(path: str | os.PathLike[str]) -> str:
    digest = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()
