"""Where to cut rows of ids that are too long: at the last space that fits, or at the limit if there is none."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import strings_at, utf8_bytes
from hf_textcorpora.tokenization.encoder import Encoder

# What a truncation leaves out is lost, so it gives up at most this many tokens to end at a space.
MOST_BACKED_UP = 32


class Cuts(NamedTuple):
    parts: Ragged
    # The row that each part came from, and the place in that row at which it starts.
    rows: np.ndarray
    starts: np.ndarray


def cut_rows(
    encoder: Encoder | None, texts: pa.Array, ids: Ragged, room: int | np.ndarray, *, keep_tails: bool
) -> Cuts:
    """Parts of at most `room` ids. Without `keep_tails`, one part a row.

    With no encoder, every id is a word.
    """
    lengths = ids.lengths
    room = np.broadcast_to(room, lengths.shape)
    long_rows = (lengths > room).nonzero()[0]
    long_ids = ids.take(long_rows)
    values = long_ids.values.data
    breaks = _breaks(encoder, texts.take(long_rows), long_ids).data if encoder else range(len(values))
    # A space that is a token of its own belongs to neither part.
    space = encoder.backend.token_to_id(" ") if encoder else None
    spans: list[tuple[int, int, int]] = []
    bounds = (long_ids.starts.tolist(), long_ids.offsets[1:].tolist(), room[long_rows].tolist())
    for row, (start, end, limit) in enumerate(zip(*bounds, strict=True)):
        while start < end:
            stop = min(start + limit, end)
            earliest = start if keep_tails else max(start, stop - MOST_BACKED_UP - 1)
            if stop < end and (fitting := breaks[bisect_right(breaks, stop) - 1]) > earliest:
                stop = fitting
            spans.append((row, start, stop - start))
            if not keep_tails:
                break
            start = stop + (stop < end and values[stop] == space)
    owners, starts, sizes = np.array(spans, np.int64).reshape(-1, 3).T
    short_rows = (lengths <= room).nonzero()[0]
    rows = np.concatenate([short_rows, long_rows[owners]])
    order = rows.argsort(kind="stable")
    parts = Ragged.concatenate([ids.take(short_rows), long_ids.spans(starts, sizes)]).take(order)
    return Cuts(parts, rows[order], np.append(np.zeros_like(short_rows), starts - long_ids.starts[owners])[order])


def _breaks(encoder: Encoder, texts: pa.Array, ids: Ragged) -> np.ndarray:
    """The flat indices of the ids at which white space begins, ascending from 0."""
    text = utf8_bytes(texts)
    white = (text.values == 32) | (text.values == 10) | (text.values == 9)
    cut = np.append(white & ~np.roll(white, 1), True)
    cut[text.offsets] = True
    edges = cut.nonzero()[0]
    words = encoder.encode(strings_at(text.values, edges))
    if np.array_equal(words.values, ids.values):
        return words.offsets
    if not encoder.knows_offsets:
        return np.zeros(1, np.int64)
    # This tokenizer encodes a word differently on its own, so ask it where each token came from.
    breaks = [0]
    for row, line in enumerate(texts.to_pylist()):
        offsets = encoder.backend.encode(line, add_special_tokens=False).offsets
        for place in range(1, len(offsets)):
            end = offsets[place - 1][1]
            if line[end : end + 1].isspace() and offsets[place][1] > end:
                breaks.append(int(ids.offsets[row]) + place)
    return np.array(breaks, np.int64)
