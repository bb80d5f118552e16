"""Arrow strings as NumPy bytes and code points, with no Python object a row."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.ragged import Ragged, one_chunk


def utf8_bytes(texts: pa.Array | pa.ChunkedArray) -> Ragged:
    return Ragged.from_cells(one_chunk(texts), np.uint8)


def strings_at(data: np.ndarray | bytes | bytearray, offsets: np.ndarray) -> pa.Array:
    """The strings between consecutive byte offsets, as a view of `data`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def is_ascii(data: np.ndarray) -> bool:
    return bool(data.max(initial=0) < 128)


def decode(data: np.ndarray) -> np.ndarray:
    return np.frombuffer(str(data.data, "utf-8").encode("utf-32-le"), np.uint32)


def code_points(texts: pa.Array) -> Ragged:
    data = utf8_bytes(texts)
    if is_ascii(data.values):
        return data
    return Ragged.from_lengths(decode(data.values), pc.utf8_length(texts).to_numpy())


def is_blank(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Which cells are empty or only white space."""
    texts = one_chunk(texts)
    data = utf8_bytes(texts)
    first = data.first(32)
    blank = data.lengths == 0
    # Only these bytes start a white-space character.
    if len(doubtful := ((first <= 32) | (first == 0xC2) | ((first >= 0xE1) & (first <= 0xE3))).nonzero()[0]):
        blank[doubtful] |= np.asarray(pc.utf8_is_space(texts.take(doubtful)))
    return blank


def normalize_rows(texts: pa.Array, rows: np.ndarray, form: str) -> pa.Array:
    """With these rows, given in ascending order, in a Unicode normal form."""
    chosen = np.zeros(len(texts), bool)
    chosen[rows] = True
    return pc.replace_with_mask(texts, pa.array(chosen), pc.utf8_normalize(texts.take(rows), form))


def count_occurrences(data: np.ndarray, needle: bytes) -> int:
    places = (data[: max(len(data) - len(needle) + 1, 0)] == needle[0]).nonzero()[0]
    for shift, byte in enumerate(needle[1:], 1):
        places = places[data.take(places + shift) == byte]
    return len(places)


def count_words(texts: pa.Array) -> int:
    """Runs of anything but white space."""
    return int(np.count_nonzero(pc.binary_length(pc.utf8_split_whitespace(texts).flatten())))


def printable(text: str) -> str:
    """Control and direction characters as escapes, so that a terminal shows them and does not obey them."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class CharacterTable:
    """An integer for each code point. `classify` is asked once about each character that occurs."""

    _UNSEEN = np.iinfo(np.int32).min

    def __init__(self, classify: Callable[[str], int]) -> None:
        self._classify = classify
        self._table = np.empty(0, np.int32)
        self._lock = threading.Lock()

    def __getitem__(self, codes: np.ndarray) -> np.ndarray:
        if not len(codes):
            return np.empty(0, np.int32)
        if codes.max() < len(self._table):
            found = self._take(codes)
            if found.min() != self._UNSEEN:
                return found
            self._learn(codes[found == self._UNSEEN])
        else:
            self._learn(codes)
        return self._take(codes)

    def _take(self, codes: np.ndarray) -> np.ndarray:
        # Unlike NumPy's, Arrow's take does not widen the indices to 64 bits first.
        return pc.take(pa.array(self._table), pa.array(codes), boundscheck=False).to_numpy()

    def _learn(self, codes: np.ndarray) -> None:
        with self._lock:
            table = np.full(max(len(self._table), int(codes.max()) + 1), self._UNSEEN, np.int32)
            table[: len(self._table)] = self._table
            for code in pc.unique(pa.array(codes)).to_pylist():
                if table[code] == self._UNSEEN:
                    table[code] = self._classify(chr(code))
            self._table = table
