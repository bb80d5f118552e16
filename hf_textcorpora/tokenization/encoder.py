"""One tokenizer's engines, fastest first. Each passes the rows that it is unsure of to the next."""

import re
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import count_occurrences, strings_at, utf8_bytes
from hf_textcorpora.tokenization.engines.byte_fallback import ByteFallbackEngine
from hf_textcorpora.tokenization.engines.byte_level import ByteLevelEngine, missing_bytes
from hf_textcorpora.tokenization.engines.characters import CharacterEngine
from hf_textcorpora.tokenization.engines.engine import Engine, GeneralEngine, TokenizerParts, own_backend
from hf_textcorpora.tokenization.engines.pieces import PieceEngine
from hf_textcorpora.tokenization.engines.python import PythonEngine
from hf_textcorpora.tokenization.engines.words import WordEngine
from hf_textcorpora.tokenization.specials import Specials, backend_of, is_python_only, vocabulary_of

ENGINES: tuple[type[Engine], ...] = (
    CharacterEngine,
    WordEngine,
    ByteLevelEngine,
    ByteFallbackEngine,
    PieceEngine,
    GeneralEngine,
)
# A row that an engine is unsure of is cut into parts of about this many bytes, of which it keeps those that it can.
PART_BYTES = 1024


class Encoder:
    """Follows its tokenizer, `add_tokens` included. It pickles as the tokenizer's JSON, which use never changes."""

    def __init__(self, tokenizer: Any, *, target: bool = False, finds_specials: bool = False) -> None:
        """With `finds_specials`, text that spells a special token is that token, whatever the tokenizer says."""
        self._tokenizer, self._target, self._finds_specials = tokenizer, target, finds_specials
        self._seen: object = None
        self._kinds: list[type[Engine]]
        self._avoided: dict[type[Engine], list[str]]
        self.knows_offsets = not is_python_only(tokenizer)
        self.refresh()

    def refresh(self) -> None:
        """Call before a run, to catch up with changes to the tokenizer."""
        if (tokenizer := self._tokenizer) is None:
            return
        if not self.knows_offsets:
            return self._follow_python_tokenizer()
        theirs = backend_of(tokenizer)
        stages = map(repr, (theirs.normalizer, theirs.pre_tokenizer, theirs.post_processor))
        seen = (
            theirs.get_added_tokens_decoder(),
            theirs.get_vocab_size(with_added_tokens=False),
            getattr(theirs.model, "dropout", None),
            tokenizer.split_special_tokens,
            tokenizer.special_tokens_map,
            *stages,
        )
        if seen != self._seen:
            self.backend, self.specials = own_backend(theirs), Specials.of(tokenizer, target=self._target)
            self.backend.encode_special_tokens = tokenizer.split_special_tokens and not self._finds_specials
            self._choose_engines()
            self._seen = seen

    def _follow_python_tokenizer(self) -> None:
        if (seen := (len(self._tokenizer), self._tokenizer.special_tokens_map)) != self._seen:
            self.backend = vocabulary_of(self._tokenizer)
            self.specials = Specials.of(self._tokenizer, target=self._target)
            self._choose_engines()
            self._kinds, self._avoided, self._seen = [PythonEngine], {PythonEngine: []}, seen
            self._engines[PythonEngine] = PythonEngine(self.parts, self._tokenizer, self._target)

    def _choose_engines(self) -> None:
        self.parts = parts = TokenizerParts.of(self.backend)
        self._kinds = [
            kind
            for kind in ENGINES
            if kind.fits(parts) and all(map(parts.shows_in_raw_text, kind.avoided_tokens(parts)))
        ]
        self._avoided = {kind: [token.content for token in kind.avoided_tokens(parts)] for kind in self._kinds}
        self._engines: dict[type[Engine], Engine] = {}
        self._bytes_seen, self._missing = 0, missing_bytes(parts)
        self._lock = threading.Lock()

    def __getstate__(self) -> tuple[Any, bool, Specials]:
        self.refresh()
        if not self.knows_offsets:
            return self._tokenizer, self._target, self.specials
        description = self.parts.json_with(self.backend.get_added_tokens_decoder().values())
        return description, self.backend.encode_special_tokens, self.specials

    def __setstate__(self, state: tuple[Any, bool, Specials]) -> None:
        self.knows_offsets = isinstance(state[0], str)
        if not self.knows_offsets:
            self._tokenizer, self._target, self._seen = state[0], state[1], None
            return self.refresh()
        self._tokenizer, self.backend, self.specials = None, Tokenizer.from_str(state[0]), state[2]
        self.backend.encode_special_tokens = state[1]
        self._choose_engines()

    @property
    def engine_name(self) -> str:
        self.refresh()
        return self._kinds[0].name

    def encode(self, texts: pa.Array) -> Ragged:
        """int32 ids of each text, without the template."""
        self._bytes_seen += texts.nbytes
        # A batch of plain `map` is a slice, whose buffer tells that more is to come.
        expected = max(self._bytes_seen, texts.get_total_buffer_size())
        return self._encode(texts, [kind for kind in self._kinds if kind.worthwhile_from <= expected])

    def _encode(self, texts: pa.Array, kinds: Sequence[type[Engine]], *, may_cut: bool = True) -> Ragged:
        kind = kinds[0]
        avoided = rows_holding(texts, self._avoided[kind])
        if avoided is not None and avoided.all():
            return self._encode_unsure(texts, kinds, may_cut)
        with self._lock:
            engine = self._engines[kind] = self._engines.get(kind) or kind(self.parts)
        ids, unsure = engine.encode(texts if avoided is None else pc.if_else(avoided, "", texts))
        if avoided is not None:
            unsure = np.union1d(unsure, avoided.nonzero()[0])
        if not len(unsure):
            return ids
        if len(unsure) == len(texts):
            del ids
            return self._encode_unsure(texts, kinds, may_cut)
        return ids.replace_rows(unsure, self._encode_unsure(texts.take(unsure), kinds, may_cut))

    def _encode_unsure(self, texts: pa.Array, kinds: Sequence[type[Engine]], may_cut: bool) -> Ragged:
        """Only the parts of a long row that hold the trouble go on to the next engine."""
        text, edges = utf8_bytes(texts), []
        if may_cut and text.lengths.max() > PART_BYTES:
            # In lots, since the places of all spaces would take more memory than the text.
            for start in range(0, len(text.values), lot := PART_BYTES << 10):
                cuts = kinds[0].cuts_in(self.parts, text.values[start : start + lot]).nonzero()[0] + start
                # A cut looks back two bytes at most, which must be those of its own row.
                cuts = cuts[np.diff(cuts // PART_BYTES, prepend=start // PART_BYTES) > 0]
                edges.append(cuts[cuts - text.starts[text.rows_at(cuts)] > 2])
        if not any(map(len, edges)):
            return self._encode(texts, kinds[1:])
        offsets = np.unique(np.concatenate([text.offsets, *edges]))
        ids = self._encode(strings_at(text.values, offsets), kinds, may_cut=False)
        return Ragged(ids.values, ids.offsets[offsets.searchsorted(text.offsets)])

    def count_dropped_bytes(self, texts: pa.Array) -> int:
        """A byte-level BPE with no unknown token leaves out the bytes that it has no token for."""
        if not self._missing or self.parts.backend.model.unk_token:
            return 0
        data = utf8_bytes(texts).values
        return len(data) - len(data.tobytes().translate(None, self._missing))

    def count_unknown(self, texts: pa.Array, ids: Ragged) -> int:
        """Unknown tokens, less those that the text spells out itself, as Penn Treebank does."""
        unknown = self.specials.unknown
        if unknown is None or not (count := int(np.count_nonzero(ids.values == unknown))):
            return 0
        spelling = str(self.backend.id_to_token(unknown))
        if (self.parts.model == "WordLevel" and self.knows_offsets) or any(
            token.content == spelling for token in self.parts.added
        ):
            count -= count_occurrences(utf8_bytes(texts).values, spelling.encode())
        return max(count, 0)


def unknown_spellings(encoder: Encoder, texts: pa.Array, ids: Ragged) -> Counter[str]:
    """What the text said where the tokenizer gave its unknown token.

    Only the distinct words that hold one go through `tokenizers`, which alone knows where a token came from.
    """
    unknown = encoder.specials.unknown
    if not encoder.knows_offsets:
        return Counter()

    def holding(rows: Ragged) -> np.ndarray:
        return rows.rows_with(rows.values == unknown)

    words = pc.value_counts(pc.split_pattern(texts.take(holding(ids)), " ").flatten())
    words = words.take(holding(encoder.encode(words.field("values"))))
    spelled = words.field("values").to_pylist()
    encodings = encoder.backend.encode_batch(spelled, add_special_tokens=False)
    found: Counter[str] = Counter()
    for word, count, encoding in zip(spelled, words.field("counts").to_pylist(), encodings, strict=True):
        for token, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
            if token == unknown:
                found[word[start:stop]] += count
    del found[str(encoder.backend.id_to_token(unknown or 0))]
    return found


def rows_holding(texts: pa.Array, needles: list[str]) -> np.ndarray | None:
    """None where no row does. Looking for the first bytes is far cheaper than the pattern, and most often enough."""
    if not needles:
        return None
    data = utf8_bytes(texts).values
    starts = {needle.encode()[:3] for needle in needles}
    if len(starts) < 16 and not any(count_occurrences(data, start) for start in starts):
        return None
    rows = np.asarray(pc.match_substring_regex(texts, "|".join(map(_literal, needles))))
    return rows if rows.any() else None


def _literal(text: str) -> str:
    return re.sub(r"[^0-9A-Za-z]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)
