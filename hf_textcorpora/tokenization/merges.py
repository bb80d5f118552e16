"""Byte-level BPE, trained by rustbpe and written as the stock model of `tokenizers`."""

from collections.abc import Iterable
from itertools import chain, pairwise

import pyarrow as pa
from tokenizers import models

from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.tokenization.counting import composed_texts, spelled_by_byte
from hf_textcorpora.tokenization.splits import O200K

# rustbpe holds this many rows at a time, whatever their size.
ROWS_AT_ONCE = 512


def fast_bpe(batches: Iterable[pa.Array], vocab_size: int, specials: list[str]) -> models.BPE:
    import rustbpe

    trainer, texts = rustbpe.Tokenizer(), (texts.to_pylist() for texts in ordered_map(composed_texts, batches))
    trainer.train_from_iterator(chain.from_iterable(texts), max(vocab_size - len(specials), 256), ROWS_AT_ONCE, O200K)
    ranks: dict[str, int] = {}
    merges: list[tuple[str, str]] = []
    for token in (spelled_by_byte(bytes(token)) for token, _ in trainer.get_mergeable_ranks()):
        if token not in ranks and len(pair := _merged(token, ranks)) <= 2:
            ranks[token] = len(ranks)
            merges += pairwise(pair)
    return models.BPE({token: number for number, token in enumerate(dict.fromkeys([*specials, *ranks]))}, merges)


def _merged(token: str, ranks: dict[str, int]) -> list[str]:
    """What the earlier tokens make of this one: the pair that rustbpe merged, which it does not tell."""
    parts = list(token)
    while len(parts) > 2:
        rank, at = min((ranks.get(left + right, len(ranks)), at) for at, (left, right) in enumerate(pairwise(parts)))
        if rank == len(ranks):
            break
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
