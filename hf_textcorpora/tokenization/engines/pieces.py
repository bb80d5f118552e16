"""WordPiece, Unigram and other models that never join a word to the space after it.

Text is cut before each space. Each distinct piece goes through `tokenizers` once and is remembered, so the cost
falls as the input grows.
"""

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, Tokenizer

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import strings_at, utf8_bytes
from hf_textcorpora.tokenization.engines.engine import (
    NO_ROWS,
    UNICODE_FORMS,
    Engine,
    TokenizerParts,
    before_spaces,
    encode_rows,
    own_backend,
)

# Normalizers that leave a space in place and carry nothing across it.
LOCAL_NORMALIZERS = {*UNICODE_FORMS, "BertNormalizer", "Lowercase", "StripAccents", "Precompiled"}
DROPS_WHITE_SPACE = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
RUNS_OF_SPACES = {"type": "Split", "pattern": {"Regex": " +"}, "behavior": "MergedWithNext", "invert": False}
CACHED_PIECES = 1 << 19
# A longer piece is a sentence without spaces, and will not come again.
CACHED_PIECE_BYTES = 64
# Many pieces go to `tokenizers` as one text, since an `Encoding` for each costs more than encoding it. An added
# token ends each. No piece holds that token, as a cut falls inside it.
PIECES_A_TEXT, PIECE_END = 64, "\x01 \x02"


class PieceEngine(Engine):
    name = "piece cache"

    def __init__(self, parts: TokenizerParts) -> None:
        super().__init__(parts)
        self._cache: dict[bytes, bytes] = {}
        first = parts.pre_tokenizers[0]
        # In a joined text only the first piece would get such a prefix.
        self._joined = None if first.get("prepend_scheme") == "first" else _with_piece_end(parts.backend)
        self._keeps_runs_of_spaces = first == RUNS_OF_SPACES
        self._cuts_at_newlines = first["type"] in DROPS_WHITE_SPACE
        self._cuts_at_hanzi = (
            self._cuts_at_newlines
            and any(stage.get("handle_chinese_chars") for stage in parts.normalizers)
            and not any(token.single_word for token in parts.added)
        )

    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        if not parts.pre_tokenizers or not set(parts.normalizer_types) <= LOCAL_NORMALIZERS:
            return False
        first, *later = parts.pre_tokenizers
        splits = (
            first == RUNS_OF_SPACES
            or first["type"] in DROPS_WHITE_SPACE
            or (first["type"] == "Metaspace" and first["split"])
        )
        # "first" would mark the start of every piece, and not just of the text.
        by_place = any(stage.get("prepend_scheme") == "first" for stage in later)
        return splits and not by_place and not getattr(parts.backend.model, "dropout", None)

    @classmethod
    def avoided_tokens(cls, parts: TokenizerParts) -> list[AddedToken]:
        """Only those that could reach across a cut. `tokenizers` finds the others within a piece."""
        return [
            token
            for token in parts.added
            if token.lstrip or token.rstrip or not all("!" <= character <= "~" for character in token.content)
        ]

    @classmethod
    def cuts_in(cls, parts: TokenizerParts, data: np.ndarray) -> np.ndarray:
        return before_spaces(parts, data)

    def encode(self, texts: pa.Array) -> tuple[Ragged, np.ndarray]:
        text = utf8_bytes(texts)
        data = text.values
        cut = np.empty(len(data) + 1, bool)
        np.equal(data, 32, out=cut[:-1])
        if self._keeps_runs_of_spaces:
            cut[1:-1] &= data[:-1] != 32
        if self._cuts_at_newlines:
            cut[:-1] |= data == 10
        if self._cuts_at_hanzi:
            # The first bytes of U+5000 to U+9FFF, and of U+4E00 to U+4FFF.
            cut[:-1] |= (data - np.uint8(0xE5)) < 5
            cut[:-2] |= (data[:-1] == 0xE4) & (data[1:] >= 0xB8)
        cut[text.offsets] = True
        edges = cut.nonzero()[0]
        pieces = strings_at(data, edges).dictionary_encode()
        ids = self._ids_of(pieces.dictionary).take(pieces.indices)
        return Ragged(ids.values, ids.offsets[edges.searchsorted(text.offsets)]), NO_ROWS

    def _ids_of(self, distinct: pa.Array) -> Ragged:
        keys = distinct.view(pa.binary()).to_pylist()
        cached = pa.array(list(map(self._cache.get, keys)), pa.large_binary())
        if not cached.null_count:
            return Ragged.from_cells(cached, np.int32)
        missing = np.asarray(cached.is_null()).nonzero()[0]
        pieces = distinct.take(missing)
        fresh = self._encode_each(pieces.to_pylist())
        if len(self._cache) > CACHED_PIECES:
            self._cache = {}
        short = (utf8_bytes(pieces).lengths <= CACHED_PIECE_BYTES).nonzero()[0]
        remembered = fresh.to_cells().take(short).to_pylist()
        self._cache.update(zip(map(keys.__getitem__, missing[short].tolist()), remembered, strict=True))
        return Ragged.from_cells(cached, np.int32).replace_rows(missing, fresh)

    def _encode_each(self, pieces: list[str]) -> Ragged:
        if self._joined is None:
            return encode_rows(self.parts.backend, pieces)
        lots = (pieces[start : start + PIECES_A_TEXT] for start in range(0, len(pieces), PIECES_A_TEXT))
        ids = encode_rows(self._joined, [PIECE_END.join(lot) + PIECE_END for lot in lots]).values
        ends = ids == self._joined.token_to_id(PIECE_END)
        return Ragged(ids, np.append(0, ends.nonzero()[0] + 1)).filter(~ends)


def _with_piece_end(backend: Tokenizer) -> Tokenizer | None:
    """None where another added token may overlap that token, or a vocabulary with gaps owns its id."""
    if any(PIECE_END[0] in token.content for token in backend.get_added_tokens_decoder().values()):
        return None
    ours = own_backend(backend)
    ours.add_tokens([AddedToken(PIECE_END, normalized=False)])
    return ours if backend.id_to_token(ours.token_to_id(PIECE_END) or 0) is None else None
