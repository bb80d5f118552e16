"""Pairs in any two languages."""

import pytest
from support import load, rows, zipped

from hf_textcorpora import CorpusError

PAIR = [{"translation": {"de": "Geh.", "en": "Go."}}]


@pytest.mark.parametrize("languages", [("de", "en"), ("en", "de")])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("news.de-en.tsv", "Geh.\tGo.\n"),
        ("EN_DE.txt", "Go.\tGeh.\n"),
        ("deck.txt", "Go.\tGeh.\tCC-BY 2.0 (France) Attribution\n"),
        ("deu.txt", "Go.\tGeh.\n"),
        ("deu-eng.zip", zipped({"deu.txt": "Go.\tGeh.\n", "_about.txt": "about"})),
        ("en-de.tsv", "de\ten\nGeh.\tGo.\n"),
    ],
    ids=lambda value: value if "." in str(value)[:12] and len(value) < 16 else "",
)
def test_sides_are_never_swapped(name, content, languages, write):
    assert rows("translation", write(name, content), languages=languages) == PAIR


def test_a_score_never_becomes_a_sentence_and_the_advice_works(write):
    path = write("a.tsv", "1.24\tGeh.\tGo.\n")
    with pytest.raises(CorpusError, match=r'columns=\{"de": 1, "en": 2\}'):
        load("translation", path, languages=("de", "en"))
    assert rows("translation", path, languages=("de", "en"), columns={"de": 1, "en": 2}) == PAIR
    assert (
        rows(
            "translation",
            write("b.tsv", "German\tEnglish\nGeh.\tGo.\n"),
            languages=("de", "en"),
            columns={"de": 0, "en": 1},
        )
        == PAIR
    )


@pytest.mark.parametrize("pattern", ["*", "."])
def test_other_languages_are_ignored_and_a_set_that_lacks_one_is_left_out(pattern, write, tmp_path, caplog):
    for name in ("train.{}", "newstest2014.{}", "dev_{}.txt"):
        for language, text in {"de": "Geh.", "en": "Go.", "cs": "Jdi."}.items():
            write(name.format(language), text)
    write("newstest2015.en", "Alone.")
    write("news.cs-en.tsv", "Jdi.\tGo.\n")
    data = load("translation", pattern, data_dir=tmp_path, languages=("de", "en"))
    assert {split: list(found) for split, found in data.items()} == dict.fromkeys(["train", "validation", "test"], PAIR)
    assert "do not form a pair of de and en" in caplog.text and "newstest2015.en" in caplog.text
    (tmp_path / "train.de").unlink()
    with pytest.raises(CorpusError, match=r"expected train\.de"):
        load("translation", pattern, data_dir=tmp_path, languages=("de", "en"))


def memory(*units, encoding="utf-8"):
    body = "".join(
        "<tu>" + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items()) + "</tu>"
        for unit in units
    )
    return f'<?xml version="1.0" encoding="{encoding}"?><tmx version="1.4"><header/><body>{body}</body></tmx>'.encode(
        encoding
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tmx(encoding, write, caplog):
    units = [
        {"EN-us": "<bpt i='1'>&lt;b></bpt>G<hi>o</hi>.<ept i='1'>&lt;/b></ept>", "fr": "Va.", "de-DE": "Geh."},
        {"en": "Alone."},
    ]
    path = write("a.tmx", memory(*units, encoding=encoding))
    assert rows("translation", path, languages=("de", "en")) == PAIR
    assert "1 units without de or en skipped" in caplog.text
    with pytest.raises(CorpusError, match="found 'en-us', 'fr', 'de-de'"):
        load("translation", path, languages=("es", "en"))


def test_tmx_that_is_ambiguous_or_broken(write):
    path = write("a.tmx", memory({"en-GB": "Go!", "en-US": "Go.", "de": "Geh."}))
    with pytest.raises(CorpusError, match="columns="):
        load("translation", path, languages=("de", "en"))
    assert rows("translation", path, languages=("de", "en"), columns={"en": "en-US"}) == PAIR
    with pytest.raises(CorpusError, match=r"cannot be read as TMX.*line 1"):
        load("translation", write("b.tmx", memory({"en": "a & b", "de": "c"})), languages=("de", "en"))
