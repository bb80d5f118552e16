"""The families of text, one module each."""

from hf_textcorpora.corpora.families.arabic import Arabic
from hf_textcorpora.corpora.families.dialogs import Dialogs
from hf_textcorpora.corpora.families.en_fr import EnglishFrench
from hf_textcorpora.corpora.families.novels import Novels
from hf_textcorpora.corpora.families.ptb import PennTreebank, PennTreebankCharacters
from hf_textcorpora.corpora.family import Family

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Novels, PennTreebank, PennTreebankCharacters, EnglishFrench, Dialogs, Arabic)
}


def family_named(name: str | None) -> type[Family]:
    if name not in FAMILIES:
        problem = "Name a corpus" if name is None else f"There is no corpus {name!r}"
        raise ValueError(f"{problem}. The corpora are: {', '.join(FAMILIES)}.")
    return FAMILIES[name]
