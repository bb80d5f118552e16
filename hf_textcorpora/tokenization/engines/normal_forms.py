"""Which characters a Unicode normal form treats the same whatever stands beside them."""

import unicodedata
from functools import cache


def is_recent(character: str) -> bool:
    """Libraries know different versions of Unicode, so they may class or order newer letters and marks differently."""
    return unicodedata.ucd_3_2_0.category(character) == "Cn" and unicodedata.category(character)[0] in "LMNC"


def stands_alone(character: str) -> bool:
    """No normal form joins it to the character before or moves it past one."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first) not in ("Mn", "Mc", "Me", "Cn") and not "\u1160" <= first <= "\u11ff"


def never_composes(character: str) -> bool:
    """A known character that may be moved, but never becomes part of the one before."""
    parts = unicodedata.normalize("NFKD", character)
    return unicodedata.category(character) != "Cn" and not any(part in _second_halves() for part in parts)


@cache
def _second_halves() -> frozenset[str]:
    pairs = (unicodedata.decomposition(chr(code)).split() for code in range(0xC0, 0x12000))
    halves = {chr(int(pair[1], 16)) for pair in pairs if len(pair) == 2 and not pair[0].startswith("<")}
    return frozenset(halves | set(map(chr, range(0x1160, 0x1200))))
