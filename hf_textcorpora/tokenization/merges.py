"""Byte-level BPE, trained by rustbpe and written as the stock model of `tokenizers`."""

from collections.abc import Iterable
from itertools import chain, pairwise

import pyarrow as pa
from tokenizers import models

from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.tokenization.counting import composed_texts, spelled_by_byte
from hf_textcorpora.tokenization.splits import O200K

# rustbpe holds this many rows at a time, whatever their size. Longer rows than this count as several.
ROWS_AT_ONCE, ROW_BYTES = 1 << 15, 512


def fast_bpe(batches: Iterable[pa.Array], vocab_size: int, specials: list[str]) -> models.BPE:
    import rustbpe

    trainer, texts = rustbpe.Tokenizer(), map(_weighted, ordered_map(composed_texts, batches))
    trainer.train_from_iterator(chain.from_iterable(texts), max(vocab_size - len(specials), 256), ROWS_AT_ONCE, O200K)
    ranks: dict[str, int] = {}
    merges: list[tuple[str, str]] = []
    for token in (spelled_by_byte(bytes(token)) for token, _ in trainer.get_mergeable_ranks()):
        if token not in ranks and len(pair := _merged(token, ranks)) <= 2:
            ranks[token] = len(ranks)
            merges += pairwise(pair)
    return models.BPE({token: number for number, token in enumerate(dict.fromkeys([*specials, *ranks]))}, merges)


def _weighted(texts: pa.Array) -> list[str]:
    """Empty rows after long ones keep the trainer's buffer within 16 MB."""
    return list(texts.to_pylist() + [""] * (texts.nbytes // ROW_BYTES - len(texts)))


def _merged(token: str, ranks: dict[str, int]) -> list[str]:
    """What the earlier tokens make of this one: the pair that rustbpe merged, which it does not tell."""
    parts, never = list(token), len(ranks)
    pairs = [ranks.get(left + right, never) for left, right in pairwise(parts)]
    while len(parts) > 2 and (best := min(pairs)) < never:
        at = pairs.index(best)
        parts[at] += parts.pop(at + 1)
        del pairs[at]
        if at:
            pairs[at - 1] = ranks.get(parts[at - 1] + parts[at], never)
        if at < len(pairs):
            pairs[at] = ranks.get(parts[at] + parts[at + 1], never)
    return parts
