"""The built-in corpora, one module each, and the register of every config's name."""

import os
import re
from contextlib import suppress

from hf_textcorpora.corpora.errors import PathAsName
from hf_textcorpora.corpora.presets.arabic import Arabic
from hf_textcorpora.corpora.presets.dialogs import ChitChatPairs, WholeChitChats
from hf_textcorpora.corpora.presets.en_fr import EnglishFrench
from hf_textcorpora.corpora.presets.novels import Novels
from hf_textcorpora.corpora.presets.own import OwnText, OwnTranslation
from hf_textcorpora.corpora.presets.preset import Preset
from hf_textcorpora.corpora.presets.ptb import PennTreebank, PennTreebankCharacters

PRESETS: dict[str, type[Preset]] = {
    preset.name: preset
    for preset in (
        Novels,
        PennTreebank,
        PennTreebankCharacters,
        EnglishFrench,
        ChitChatPairs,
        Arabic,
        WholeChitChats,
        OwnText,
        OwnTranslation,
    )
}


def register_preset(preset: type[Preset]) -> type[Preset]:
    """Makes a subclass of `Preset` a config of `load_dataset`, `prepare` and `export`. It serves as a decorator."""
    if (taken := PRESETS.get(preset.name)) and taken.__module__ != preset.__module__:
        raise ValueError(f"The name {preset.name!r} belongs to {taken.__module__}.{taken.__name__}.")
    PRESETS[preset.name] = preset
    return preset


def preset_named(name: str | None) -> type[Preset]:
    if name not in PRESETS:
        if name is not None and (os.path.exists(name) or re.search(r"[/\\*]|\.\w+$", name)):
            raise PathAsName(name, _likely_config(name), "data_dir" if os.path.isdir(name) else "data_files")
        problem = "Name a corpus" if name is None else f"There is no corpus {name!r}"
        raise ValueError(f"{problem}. The corpora are: {', '.join(PRESETS)}.")
    return PRESETS[name]


def _likely_config(path: str) -> str:
    """For advice only. It goes by the words at the start of the file."""
    start = ""
    with suppress(OSError), open(path, "rb") as stream:
        start = stream.read(512).decode(errors="replace").lower()
    signs = {
        ChitChatPairs.name: r"\bpost\b.*\bresponse\b",
        WholeChitChats.name: r'"(messages|conversations|instruction|prompt)"',
        OwnTranslation.name: r'<tmx|"translation"',
    }
    return next((name for name, sign in signs.items() if re.search(sign, start)), OwnText.name)
