"""Where words begin, told from ids alone, since `Trainer` lets no other column reach a collator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.tokenization.engines.characters import is_character_level
from hf_textcorpora.tokenization.engines.engine import TokenizerParts

OPENS, CLOSES, BLANK = 1, 2, 4
# In byte-level spelling: line ends and the tab, and the first bytes of Chinese and Japanese characters.
BYTE_BREAKS, BYTE_IDEOGRAPHS = "Ċčĉ", "ãäåæçèé"


@dataclass(frozen=True)
class WordTable:
    """A word is what stands between spaces, or one Chinese or Japanese token."""

    flags: np.ndarray

    @classmethod
    def of(cls, backend: Tokenizer) -> Self:
        parts, vocabulary = TokenizerParts.of(backend), backend.get_vocab()
        prefix = getattr(backend.model, "continuing_subword_prefix", None)
        suffix = getattr(backend.model, "end_of_word_suffix", None)
        by_character, by_byte = is_character_level(parts), "ByteLevel" in parts.pre_tokenizer_types

        def flags_of(token: str) -> int:
            if parts.model == "WordLevel":
                return OPENS
            if prefix:
                return 0 if token.startswith(prefix) else OPENS
            if suffix:
                return CLOSES if token.endswith(suffix) else 0
            if by_byte:
                return OPENS * (token[0] in "Ġ" + BYTE_BREAKS + BYTE_IDEOGRAPHS) | CLOSES * (token[-1] in BYTE_BREAKS)
            if by_character and (token.isspace() or (token == "_" and " " not in vocabulary)):
                return OPENS | CLOSES | BLANK
            return OPENS * (token[0] in "▁ " or _is_ideograph(token[0])) | CLOSES * _is_ideograph(token[-1])

        flags = np.full(max(vocabulary.values()) + 1, OPENS, np.uint8)
        flags[list(vocabulary.values())] = [flags_of(token or " ") for token in vocabulary]
        flags[list(backend.get_added_tokens_decoder())] = OPENS | CLOSES
        return cls(flags)

    @property
    def blank(self) -> np.ndarray:
        return self.flags & BLANK > 0

    def word_starts(self, ids: Ragged) -> np.ndarray:
        flags = self.flags.take(ids.values)
        starts = np.append(flags & OPENS > 0, True)
        starts[1:] |= flags & CLOSES > 0
        starts[ids.offsets] = True
        return starts[:-1]


def _is_ideograph(character: str) -> bool:
    return "\u3000" <= character <= "\u9fff" or "\U00020000" <= character <= "\U0003ffff"
