"""Arabic cleaning: NFKC, then marks go, other characters become spaces, and spaces collapse.

One table lookup a character does all of it. Only lines with a character that NFKC would expand, or join to the
one before, are normalized first.
"""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.strings import CharacterTable, code_points, normalize_rows, strings_at

# In the order of their ids in the CATT models.
LETTERS = "شؤءذإأاضعحصطىظبدفغهجكلمنةقرستثوخيزآئ"
# Vowel signs, Quranic marks, tatweel, joiners and direction marks, as a class for Python's and tokenizers' regexes.
DROPPED = (
    "[\u0610-\u061a\u061c\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u08d3-\u08e1\u08e3-\u08ff"
    "\u200c-\u200f\u202a-\u202e\u2066-\u2069\ufeff]"
)
COMBINING_HAMZAS = "\u0653\u0654\u0655"
# Alef wasla, and the Persian kaf and yeh.
PLAIN_LETTERS = {"\u0671": "\u0627", "\u06a9": "\u0643", "\u06cc": "\u064a"}
SPACE, DROP, NORMALIZE_FIRST, OTHER_LETTER = 32, 0, 1, 2


def replacement(character: str) -> int:
    if (letter := PLAIN_LETTERS.get(character, character)) in LETTERS:
        return ord(letter)
    return DROP if re.fullmatch(DROPPED, character) else OTHER_LETTER if character.isalpha() else SPACE


def replacement_before_nfkc(character: str) -> int:
    changes = character in COMBINING_HAMZAS or unicodedata.normalize("NFKC", character) != character
    return NORMALIZE_FIRST if changes else replacement(character)


BEFORE_NFKC, AFTER_NFKC = CharacterTable(replacement_before_nfkc), CharacterTable(replacement)


def clean(lines: pa.Array) -> tuple[pa.Array, int]:
    """With the number of other letters that stood against an Arabic one, and so broke a word."""
    codes = code_points(lines)
    replacements = BEFORE_NFKC[codes.values]
    if len(rows := codes.rows_with(replacements == NORMALIZE_FIRST)):
        codes = code_points(normalize_rows(lines, rows, "NFKC"))
        replacements = AFTER_NFKC[codes.values]
    kept = codes.with_values(replacements).filter(replacements != DROP)
    letter, others = kept.values > SPACE, (kept.values == OTHER_LETTER).nonzero()[0]
    breaking = 0
    if len(others):
        rows = kept.rows_at(others)
        before = letter.take(others - 1) & (others > kept.starts[rows])
        after = letter.take(others + 1, mode="clip") & (others + 1 < kept.offsets[rows + 1])
        breaking, kept.values[others] = int(np.count_nonzero(before | after)), SPACE
    # A space stays only after a letter. What that leaves at the ends of a line is trimmed last.
    kept = kept.filter(letter | np.roll(letter, 1))
    spaces = (kept.values == SPACE).nonzero()[0]
    data = kept.values.astype("<u2").tobytes().decode("utf-16-le").encode()
    # In UTF-8 a letter has two bytes and a space has one.
    return pc.ascii_trim(strings_at(data, 2 * kept.offsets - spaces.searchsorted(kept.offsets)), " "), breaking
