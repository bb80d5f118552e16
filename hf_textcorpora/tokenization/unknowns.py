"""What the text said where a tokenizer gave its unknown token."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.ragged import Ragged
from hf_textcorpora.tokenization.encoder import Encoder


def unknown_spellings(encoder: Encoder, texts: pa.Array, ids: Ragged) -> Counter[str]:
    """Only the distinct words that hold one go through `tokenizers`, which alone knows where a token came from."""
    unknown = encoder.specials.unknown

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
