"""Masking for masked language models, for `Mask` and `MaskedLMCollator`.

A row gets `probability` of its tokens or words as targets, rounded at random and never none. Of the target tokens
80% become the mask, 10% a random ordinary token, and 10% stay.
"""

from typing import Any

import numpy as np

from hf_textcorpora.core.arguments import check_share
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.randomness import HALF, RowRandom
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.tokenization.specials import Specials, backend_of, vocabulary_of
from hf_textcorpora.tokenization.word_table import WordTable

MASKED_BELOW, REPLACED_BELOW = np.uint64(0.8 * 2**32), np.uint64(0.9 * 2**32)


class Masking:
    def __init__(self, tokenizer: Any, probability: float, whole_word: bool) -> None:
        check_share("probability", probability, one_allowed=True)
        backend, specials = vocabulary_of(tokenizer), Specials.of(tokenizer)
        if specials.mask is None:
            raise ValueError(
                'Masking needs a mask token. Add one with tokenizer.add_special_tokens({"mask_token": "<mask>"}), '
                "and call model.resize_token_embeddings(len(tokenizer))."
            )
        self.probability, self.mask_id = probability, specials.mask
        added = [number for number, token in backend.get_added_tokens_decoder().items() if token.special]
        special_ids = [*tokenizer.all_special_ids, *added, *specials.prefix, *specials.suffix]
        self.may_be_target = np.ones(max(len(tokenizer), max(special_ids) + 1), bool)
        self.may_be_target[special_ids] = False
        self.replacements = self.may_be_target.nonzero()[0]
        self.words = WordTable.of(backend_of(tokenizer)) if whole_word else None
        if self.words is not None:
            self.may_be_target &= ~self.words.blank

    def __call__(self, ids: Ragged, salt: int) -> tuple[Ragged, Ragged]:
        """The masked ids and their labels."""
        try:
            places = self.may_be_target.take(ids.values).nonzero()[0]
        except IndexError:
            raise ValueError(
                f"The rows hold the id {ids.values.max()}, but the tokenizer has {len(self.may_be_target):,} ids. "
                "Mask with the tokenizer that made the rows."
            ) from None
        random = RowRandom(ids, salt)
        if self.words is None:
            targets = places[self._choose(places, ids, random)]
        else:
            word = self.words.word_starts(ids).cumsum().take(places)
            opens = np.diff(word, prepend=-1) > 0
            targets = places[self._choose(places[opens], ids, random)[opens.cumsum() - 1]]
        bits = random.bits(ids.count_by_row(targets))
        choice, originals = bits >> HALF, ids.values.take(targets)
        others = self.replacements.take(bits.astype(np.uint32) % len(self.replacements))
        masked, labels = ids.values.copy(), np.full_like(ids.values, IGNORED)
        masked[targets] = np.where(
            choice < MASKED_BELOW, self.mask_id, np.where(choice < REPLACED_BELOW, others, originals)
        )
        labels[targets] = originals
        return ids.with_values(masked), ids.with_values(labels)

    def _choose(self, places: np.ndarray, ids: Ragged, random: RowRandom) -> np.ndarray:
        counts = ids.count_by_row(places)
        wanted = (counts * self.probability + random.shares()).astype(np.int64)
        return random.choose(np.minimum(np.maximum(wanted, 1), counts), counts)
