"""What an engine is, and the parts of a tokenizer that decide whether it may be used."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, Tokenizer, models

from hf_textcorpora.core.ragged import Ragged

UNICODE_FORMS = {"NFC", "NFD", "NFKC", "NFKD"}
NO_ROWS = np.empty(0, np.int64)
# The last bytes of all white space, and of "▁".
MAY_END_SPACE = np.isin(np.arange(256), [*range(33), *range(0x80, 0x8B), 0x9F, 0xA0, 0xA8, 0xA9, 0xAF])


class UnknownCharacter(ValueError):
    """The tokenizer has no id for a character and no unknown token. The argument is the character."""


@dataclass(frozen=True)
class TokenizerParts:
    backend: Tokenizer
    # Each as in `tokenizer.json`, with sequences flattened.
    normalizers: list[dict[str, Any]]
    pre_tokenizers: list[dict[str, Any]]
    # The added tokens that are looked for in text.
    added: list[AddedToken]

    @classmethod
    def of(cls, backend: Tokenizer) -> "TokenizerParts":
        added = backend.get_added_tokens_decoder().values()
        return cls(
            backend,
            _stages(backend.normalizer, "normalizers"),
            _stages(backend.pre_tokenizer, "pretokenizers"),
            [token for token in added if not (token.special and backend.encode_special_tokens)],
        )

    @property
    def model(self) -> str:
        return type(self.backend.model).__name__

    @cached_property
    def model_json(self) -> str:
        """The costly part of `tokenizer.json`, which both the cache key and an engine may need."""
        return str(self.backend.model.__getstate__().decode())

    def json_with(self, added: Iterable[AddedToken], model_json: str | None = None) -> str:
        """A `tokenizer.json` of these parts, with no added tokens but these."""
        shell = Tokenizer(models.BPE())
        shell.normalizer, shell.pre_tokenizer = self.backend.normalizer, self.backend.pre_tokenizer
        entries = [{"id": self.backend.token_to_id(token.content), **token.__getstate__()} for token in added]
        others = json.loads(shell.to_str()) | {"added_tokens": sorted(entries, key=lambda entry: entry["id"])}
        del others["model"]
        return f'{json.dumps(others)[:-1]}, "model": {model_json or self.model_json}}}'

    @property
    def normalizer_types(self) -> list[str]:
        return [stage["type"] for stage in self.normalizers]

    @property
    def pre_tokenizer_types(self) -> list[str]:
        return [stage["type"] for stage in self.pre_tokenizers]

    @property
    def is_plain_bpe(self) -> bool:
        model = self.backend.model
        return self.model == "BPE" and not (
            model.dropout or model.continuing_subword_prefix or model.end_of_word_suffix or model.byte_fallback
        )

    def shows_in_raw_text(self, token: AddedToken) -> bool:
        """Whether a row in which this token matches must hold its very characters."""
        if not (token.normalized and self.normalizers):
            return True
        if {*self.normalizer_types} <= {"Prepend", "Replace"} and all(
            it.get("content", it.get("prepend")) == "▁" for it in self.normalizers
        ):
            return not {" ", "▁"} & {*token.content}
        # NFC makes only these three ASCII characters out of others.
        return self.normalizer_types == ["NFC"] and token.content.isascii() and not set(token.content) & set("K;`")

    def normalize(self, text: str) -> str:
        return str(self.backend.normalizer.normalize_str(text)) if self.normalizers else text


def own_backend(theirs: Tokenizer) -> Tokenizer:
    """Any call of a tokenizer sets its backend's truncation and padding, even while a stream of ours is running.

    Ours shares the model, which is the costly part.
    """
    ours, added = Tokenizer(theirs.model), theirs.get_added_tokens_decoder()
    ours.normalizer, ours.pre_tokenizer = theirs.normalizer, theirs.pre_tokenizer
    ours.add_tokens([added[number] for number in sorted(added)])
    if ours.get_added_tokens_decoder() != added:
        ours = Tokenizer.from_str(theirs.to_str())
        ours.no_truncation()
        ours.no_padding()
    ours.encode_special_tokens = theirs.encode_special_tokens
    return ours


def _stages(component: Any, key: str) -> list[dict[str, Any]]:
    def flatten(stage: dict[str, Any]) -> list[dict[str, Any]]:
        return [leaf for inner in stage[key] for leaf in flatten(inner)] if stage["type"] == "Sequence" else [stage]

    return [] if component is None else flatten(json.loads(component.__getstate__()))


class Engine:
    name: ClassVar[str]
    # It is built only once this many bytes of text have come, so that small inputs do not pay for it.
    worthwhile_from: ClassVar[int] = 0

    def __init__(self, parts: TokenizerParts) -> None:
        self.parts = parts

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        raise NotImplementedError

    @classmethod
    def avoided_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        """Rows that hold one of these are never sent to this engine."""
        return parts.added

    @classmethod
    def cuts_in(cls, parts: TokenizerParts, data: np.ndarray) -> np.ndarray:
        """The bytes of a text before which it can be cut without changing its ids."""
        return np.zeros(len(data), bool)

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        """int32 ids without the template, and the rows whose ids are not to be trusted."""
        raise NotImplementedError


def surely_ends_no_space(data: np.ndarray) -> np.ndarray:
    """For each byte: a character that ends here is not white space."""
    sure, first, last = ~MAY_END_SPACE.take(data), data[:-2], data[2:]
    # Beyond ASCII, white space starts with C2, E1 or E2, or is U+3000.
    other = (data[1:-1] != 0xC2) & (first != 0xE1) & (first != 0xE2) & ((first != 0xE3) | (last != 0x80))
    sure[2:] |= (last >= 0x80) & other
    return sure


def before_spaces(parts: TokenizerParts, data: np.ndarray) -> np.ndarray:
    """Each space that follows something else, unless an added token could reach across one."""
    cuts = np.zeros(len(data), bool)
    if not any(token.rstrip or re.search(r"\S ", token.content) for token in parts.added):
        cuts[1:] = (data[1:] == 32) & surely_ends_no_space(data)[:-1]
    return cuts


class GeneralEngine(Engine):
    """`tokenizers` itself, for every row that no other engine is sure of."""

    name = "tokenizers"

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        return True

    @classmethod
    def avoided_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        return []

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        rows, backend = texts.to_pylist(), self.parts.backend
        try:
            return encode_rows(backend, rows), NO_ROWS
        except Exception:  # `tokenizers` raises no narrower class, and does not name the character.
            if self.parts.model == "BPE" and not self.parts.pre_tokenizers:
                for character in dict.fromkeys(self.parts.normalize(re.sub(self._added_pattern, "", "".join(rows)))):
                    if backend.token_to_id(character) is None:
                        raise UnknownCharacter(character) from None
            raise

    @property
    def _added_pattern(self) -> str:
        return "|".join(re.escape(token.content) for token in self.parts.added)


def encode_rows(backend: Tokenizer, texts: list[str]) -> Ragged:
    encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
    return Ragged.from_rows([encoding.ids for encoding in encodings], np.int32)
