"""The patterns by which byte-level tokenizers split text into words. gigatoken knows each of these."""

_CONTRACTION, _OPENER = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _by_letters(letter: str, digits: str, other: str) -> str:
    return rf"{_CONTRACTION}|{_OPENER}{letter}+|{digits}| ?{other}+[\r\n]*|{_SPACES}"


def _by_case(ending: str, digits: str) -> str:
    words = f"{_OPENER}{_UPPER}*{_LOWER}+{ending}|{_OPENER}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


# Marks stay with their letters, and a name in camel case is several words. GPT-2's split is built into `ByteLevel`.
O200K = _by_case(f"{_CONTRACTION}?", r"\p{N}{1,3}")
# Each is the patterns of the `Split` stages before `ByteLevel`.
SPLITS = {
    "Llama 3": [_by_letters(r"\p{L}", r"\p{N}{1,3}", r"[^\s\p{L}\p{N}]")],
    "Qwen 2": [_by_letters(r"\p{L}", r"\p{N}", r"[^\s\p{L}\p{N}]")],
    "Qwen 3.5": [_by_letters(r"[\p{L}\p{M}]", r"\p{N}", r"[^\s\p{L}\p{M}\p{N}]")],
    "o200k": [O200K],
    "Tekken": [_by_case("", r"\p{N}")],
    "DeepSeek V3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
