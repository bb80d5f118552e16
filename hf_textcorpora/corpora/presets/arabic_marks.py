"""The marks on Arabic letters as fifteen classes, and the error rates of Fadel and others (2019)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.strings import CharacterTable, code_points, normalize_rows
from hf_textcorpora.corpora.presets import arabic_cleaning as cleaning

SHADDA = "\u0651"
VOWELS = {
    "FATHA": "\u064e",
    "DAMMA": "\u064f",
    "KASRA": "\u0650",
    "FATHATAN": "\u064b",
    "DAMMATAN": "\u064c",
    "KASRATAN": "\u064d",
}
# In the order of their labels, on which trained models depend.
CLASSES = {"NONE": "", **VOWELS, "SUKUN": "\u0652", "SHADDA": SHADDA}
CLASSES |= {f"SHADDA_{name}": SHADDA + mark for name, mark in VOWELS.items()}
MARKS = "".join(CLASSES.values())[:8]
# A character is a mark, with a bit of its own below these, or one of these, or 0 if cleaning drops it.
LETTER, GAP, NORMALIZE_FIRST = 1 << 8, 1 << 9, 1 << 10


def _kind(character: str, replacement: int) -> int:
    if character in MARKS:
        return 1 << MARKS.index(character)
    special = {cleaning.DROP: 0, cleaning.NORMALIZE_FIRST: NORMALIZE_FIRST}
    return special.get(replacement, LETTER if replacement > cleaning.SPACE else GAP)


def _label(bits: int) -> int:
    """Of two vowels on one letter, the one that comes first among the classes counts."""
    found = [mark for place, mark in enumerate(MARKS) if bits >> place & 1]
    spellings = [*CLASSES.values()]
    spelled = SHADDA * (SHADDA in found) + next((mark for mark in found if mark != SHADDA), "")
    return spellings.index(spelled if spelled in spellings else SHADDA)


BEFORE_NFKC = CharacterTable(lambda character: _kind(character, cleaning.replacement_before_nfkc(character)))
AFTER_NFKC = CharacterTable(lambda character: _kind(character, cleaning.replacement(character)))
LABELS = np.array([_label(bits) for bits in range(256)], np.int8)
CLASHES = np.array([bits.bit_count() > len([*CLASSES.values()][LABELS[bits]]) for bits in range(256)])


class Marks(NamedTuple):
    # For each line, a label for each letter that cleaning keeps.
    labels: Ragged
    # How many letters had marks that exclude each other.
    clashes: int


def marks_of(lines: pa.Array) -> Marks:
    codes = code_points(lines)
    kinds = BEFORE_NFKC[codes.values]
    if kinds.max(initial=0) == NORMALIZE_FIRST:
        codes = code_points(normalize_rows(lines, codes.rows_with(kinds == NORMALIZE_FIRST), "NFKC"))
        kinds = AFTER_NFKC[codes.values]
    # Two places of padding let every letter look at the two characters after it.
    kinds = np.concatenate([kinds, [GAP, GAP]], dtype=np.int16, casting="unsafe")
    # A mark that opens a line does not belong to the line before.
    kinds[codes.starts[kinds[codes.starts] < LETTER]] = GAP
    letters = (kinds == LETTER).nonzero()[0]
    following = kinds[1:].take(letters)
    is_open = following < LETTER
    bits, pending, distance = following * is_open, (is_open & (kinds[2:].take(letters) < LETTER)).nonzero()[0], 2
    while len(pending):
        bits[pending] |= kinds.take(letters[pending] + distance)
        distance += 1
        pending = pending[kinds.take(letters[pending] + distance) < LETTER]
    return Marks(Ragged(LABELS.take(bits), letters.searchsorted(codes.offsets)), int(CLASHES.take(bits).sum()))


def error_counts(wrong: np.ndarray, is_letter: np.ndarray) -> np.ndarray:
    """For each row of two matrices: letters and words, and how many are wrong with and without word endings."""
    is_letter, wrong = (np.pad(matrix, ((0, 0), (0, 1))) for matrix in (is_letter, wrong & is_letter))
    ends = is_letter & ~np.roll(is_letter, -1, axis=1)
    counts = [is_letter.sum(1), ends.sum(1)]
    for mistakes in (wrong, wrong & ~ends):
        wrong_words = np.zeros(ends.shape, bool)
        wrong_words[ends] = np.diff(mistakes.ravel().cumsum()[ends.ravel()], prepend=0) > 0
        counts += [mistakes.sum(1), wrong_words.sum(1)]
    return np.stack(counts, axis=1)


def error_rates(totals: np.ndarray) -> dict[str, float]:
    letters, words, *wrong = totals.tolist()
    names, out_of = (
        ("der", "wer", "der_without_endings", "wer_without_endings"),
        (letters, words, letters - words, words),
    )
    return {name: count / max(whole, 1) for name, count, whole in zip(names, wrong, out_of, strict=True)}


def diacritic_errors(predictions: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """The diacritic and word error rates, as Fadel and others (2019) define them.

    Every Arabic letter counts, those with no mark too, and no other character does. A word is wrong if any of its
    letters is. The order of shadda and its vowel does not matter.

    Args:
        predictions: Lines with predicted marks.
        references: The same lines with the right marks.

    Returns:
        `der` and `wer` as shares of 1, and `der_without_endings` and `wer_without_endings`, which leave out the last
        letter of each word.

    Example:
        >>> diacritic_errors(["كَتَبَ الوَلَدَ"], ["كَتَبَ الوَلَدُ"])
        {'der': 0.125, 'wer': 0.5, 'der_without_endings': 0.0, 'wer_without_endings': 0.0}
    """
    if isinstance(predictions, str) or isinstance(references, str) or len(predictions) != len(references):
        raise ValueError("diacritic_errors takes two lists with the same number of lines.")
    sides = [pa.array(list(lines), pa.string()) for lines in (predictions, references)]
    if any(side.null_count for side in sides):
        raise ValueError("diacritic_errors takes lines of text, and one of these is None.")
    ours, theirs = (cleaning.clean(side)[0].to_pylist() for side in sides)
    for number, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one.replace(" ", "") != other.replace(" ", ""):
            raise ValueError(f"Line {number} of the predictions has different letters from its reference.")
    is_letter = code_points(pa.array([" ".join(theirs)])).values != cleaning.SPACE
    wrong = np.zeros(len(is_letter), bool)
    wrong[is_letter] = marks_of(sides[0]).labels.values != marks_of(sides[1]).labels.values
    return error_rates(error_counts(wrong[None], is_letter[None])[0])
