"""Character tokenizers: decode the Arrow buffer to code points once, and look each up in a table."""

import json
import re

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import CharacterTable, code_points
from hf_textcorpora.tokenization.engines.engine import NO_ROWS, UNICODE_FORMS, Engine, TokenizerParts, UnknownCharacter
from hf_textcorpora.tokenization.engines.normal_forms import never_composes, stands_alone

DELETED, UNSURE, REFUSED = -1, -2, -3
ONE_CHARACTER_CLASS = re.compile(r"\[[^\[\]\\]+\]")


def is_character_level(parts: TokenizerParts) -> bool:
    if not parts.is_plain_bpe or parts.pre_tokenizers or parts.backend.model.ignore_merges:
        return False
    return not json.loads(parts.model_json)["merges"]


class CharacterEngine(Engine):
    name = "character table"

    def __init__(self, parts: TokenizerParts) -> None:
        super().__init__(parts)
        self._model = model = parts.backend.model
        self._unknown = model.token_to_id(model.unk_token) if model.unk_token else None
        self._has_form = bool(UNICODE_FORMS & set(parts.normalizer_types))
        self._ids = CharacterTable(self._id_of)

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        # A normal form comes first, since deleting a character would bring others together.
        rest = parts.normalizers[1:] if UNICODE_FORMS & set(parts.normalizer_types[:1]) else parts.normalizers
        return all(map(_by_character, rest)) and is_character_level(parts)

    def _id_of(self, character: str) -> int:
        normalized = self.parts.normalize(character)
        if self._has_form and not stands_alone(character) and (normalized or not never_composes(character)):
            return UNSURE
        if len(normalized) != 1:
            return UNSURE if normalized else DELETED
        if (found := self._model.token_to_id(normalized)) is not None:
            return int(found)
        if self._unknown is None:
            return REFUSED
        return UNSURE if self._model.fuse_unk else int(self._unknown)

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        codes = code_points(texts)
        ids = codes.with_values(self._ids[codes.values])
        lowest = ids.values.min(initial=0)
        if lowest >= 0:
            return ids, NO_ROWS
        unsure = NO_ROWS if lowest == DELETED else ids.rows_with(ids.values == UNSURE)
        if lowest == REFUSED:
            places = (ids.values == REFUSED).nonzero()[0]
            if len(places := places[~np.isin(ids.rows_at(places), unsure)]):
                raise UnknownCharacter(chr(codes.values[places[0]]))
        return ids.filter(ids.values >= 0), unsure


def _by_character(stage: dict) -> bool:
    if stage["type"] != "Replace":
        return stage["type"] in ("Lowercase", "StripAccents")
    pattern = stage["pattern"]
    return len(pattern.get("String", "")) == 1 or bool(ONE_CHARACTER_CLASS.fullmatch(pattern.get("Regex", "")))
