"""From texts with target spans to ids and labels. A token is a target if any of its text is."""

from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from hf_textcorpora.core.ragged import Ragged, offsets_of
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.strings import strings_at, utf8_bytes
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.engines.byte_fallback import ByteFallbackEngine
from hf_textcorpora.tokenization.engines.characters import CharacterEngine
from hf_textcorpora.tokenization.engines.engine import TokenizerParts


def joined(parts: pa.Array, rows: Ragged) -> pa.Array:
    """The text of each row. Its parts lie end to end already."""
    data = utf8_bytes(parts)
    return strings_at(data.values, data.offsets[rows.offsets])


def ids_and_labels(encoder: Encoder, parts: pa.Array, is_target: Ragged) -> tuple[Ragged, Ragged]:
    """`is_target` has a flag for each part, in rows."""
    if (sizes := _token_sizes(encoder.backend)) is None:
        return _by_offsets(encoder, parts, is_target)
    # The tokens spell the text, so their sizes tell where each lies.
    ids, edges = encoder.encode(joined(parts, is_target)), utf8_bytes(parts).offsets
    places = offsets_of(sizes.take(ids.values))
    shifts = places[ids.offsets] - edges[is_target.offsets]
    chosen = is_target.values.nonzero()[0]
    rows = is_target.rows_at(chosen)
    spans = (np.minimum(edges[at] + shifts[rows], places[ids.offsets[rows + 1]]) for at in (chosen, chosen + 1))
    labels = _labels(ids, places[:-1], places[1:], *spans)
    if len(changed := np.diff(shifts).nonzero()[0]):
        # A normalizer changed the text, or a token took the white space beside it.
        members = is_target.with_values(np.arange(len(parts))).take(changed)
        flags = members.with_values(is_target.values[members.values])
        labels = labels.replace_rows(changed, _by_offsets(encoder, parts.take(members.values), flags)[1])
    return ids, labels


@lru_cache(8)
def _token_sizes(backend: Tokenizer) -> np.ndarray | None:
    """In bytes, by id. None unless a row's tokens have as many bytes as its text only where they spell it."""
    parts = TokenizerParts.of(backend)
    by_byte = "ByteLevel" in parts.pre_tokenizer_types and parts.normalizer_types in ([], ["NFC"])
    adds_spaces = "Prepend" in parts.normalizer_types or any(
        it.get("prepend_scheme") == "always" for it in parts.pre_tokenizers
    )
    if not by_byte and (adds_spaces or not ByteFallbackEngine.fits(parts)):
        return None
    vocabulary, added = backend.get_vocab(with_added_tokens=False), backend.get_added_tokens_decoder()
    sizes = np.zeros(max([*vocabulary.values(), *added]) + 1, np.int32)
    # A "▁" counts as the space that it stands for. One that the text itself has makes the row's total too small.
    space = "▁" if by_byte else " "
    spelled = vocabulary if by_byte else (token.replace("▁", space).encode() for token in vocabulary)
    sizes[list(vocabulary.values())] = list(map(len, spelled))
    if not by_byte:
        sizes[[vocabulary[token] for byte in range(256) if (token := f"<0x{byte:02X}>") in vocabulary]] = 1
    sizes[list(added)] = [len(token.content.replace("▁", space).encode()) for token in added.values()]
    return sizes


def _by_offsets(encoder: Encoder, parts: pa.Array, is_target: Ragged) -> tuple[Ragged, Ragged]:
    texts = joined(parts, is_target)
    if encoder.engine_name == CharacterEngine.name:
        # It raises for a character with no id, which `tokenizers` would leave out.
        encoder.encode(texts)
    encodings = encoder.backend.encode_batch(texts.to_pylist(), add_special_tokens=False)
    ids = Ragged.from_rows([encoding.ids for encoding in encodings], np.int32)
    edges = offsets_of(pc.utf8_length(parts).to_numpy())
    offsets = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
    places = np.fromiter(offsets, np.int64, 2 * len(ids.values)).reshape(-1, 2).T
    places = np.maximum.accumulate(places + edges[is_target.starts].repeat(ids.lengths), axis=1)
    chosen = is_target.values.nonzero()[0]
    return ids, _labels(ids, places[0], places[1], edges[chosen], edges[chosen + 1])


def _labels(ids: Ragged, starts: np.ndarray, ends: np.ndarray, *spans: np.ndarray) -> Ragged:
    """From where each token starts and ends, and the same of the target spans. All of them ascend."""
    edges = np.stack([ends.searchsorted(spans[0], "right"), starts.searchsorted(spans[1])], axis=1).ravel()
    runs = np.diff(np.maximum.accumulate(edges), prepend=0, append=len(starts))
    return ids.with_values(np.where((np.arange(len(runs)) % 2 == 1).repeat(runs), ids.values, np.int32(IGNORED)))
