"""What each shape does to a user's text."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import jsonl, load, pairs, rows, texts

from hf_textcorpora import CorpusError


def spans(data):
    return {split: [(row["book"], row["text"]) for row in found] for split, found in data.items()}


def test_ten_thousand_characters_give_9000_and_1000(write):
    data = load("novels", write("book.txt", "abcdefghi\r\n" * 1000))
    assert [list(map(len, split["text"])) for split in data.values()] == [[90] * 100, [10] * 100]


def test_a_row_is_one_span_of_one_book(write):
    files = [write("first.txt", "abcdefg"), write("second.txt", "hijklmnopqrst")]
    assert spans(load("novels", files, train_samples=2, train_ratio=0.8)) == {
        "train": [("first", "abcdefg"), ("second", "h"), ("second", "klmnopqr")],
        "validation": [("second", "ij"), ("second", "st")],
    }
    assert spans(load("novels", {"train": files[0], "test": files[1]})) == {
        "train": [("first", "abcdefg")],
        "test": [("second", "hijklmnopqrst")],
    }


@given(
    st.lists(st.integers(1, 150), min_size=1, max_size=4), st.integers(1, 120), st.sampled_from([0.01, 0.5, 0.9, 0.99])
)
def test_stripes_lose_no_character_and_leave_no_side_empty(write, small_blocks, sizes, count, ratio):
    characters = (chr(0x4E00 + number) for number in range(1000))
    books = ["".join(next(characters) + "\n" for _ in range(size)) for size in sizes]
    files = [write(f"{number}.txt", book) for number, book in enumerate(books)]
    found = spans(load("novels", files, train_samples=count, train_ratio=ratio, streaming=True))
    train, validation = ("".join(text for _, text in split) for split in found.values())
    assert sorted(train + validation) == sorted("".join(books))
    assert train and validation and abs(len(train) - ratio * 2 * sum(sizes)) <= 1
    assert all(text in books[int(book)] for split in found.values() for book, text in split)


def test_gutenberg_headers_and_footers_go(write):
    body = "One\n\n  two\n"
    start = "The Project Gutenberg EBook of X\n\n*** START OF THE PROJECT GUTENBERG EBOOK X\nAND Y ***\n\n"
    for footer in ("*** END OF THIS PROJECT GUTENBERG EBOOK X ***\nlicence", "End of Project Gutenberg's X\n"):
        for header in (start, ""):
            assert texts("novels", {"train": write("a.txt", f"{header}{body}\n\n{footer}".replace("\n", "\r\n"))}) == [
                body
            ]


def test_novels_from_records(write):
    path = write("shelf.jsonl", jsonl({"text": "abcde", "book": "one"}, {"text": "fghij"}))
    assert spans(load("novels", path, train_samples=1)) == {
        "train": [("one", "abcde"), ("shelf", "fghi")],
        "validation": [("shelf", "j")],
    }


def test_ptb_words_and_characters_share_a_folder(write, tmp_path):
    write("ptb.train.txt", " a  bc \nd")
    spelled = write("ptb.char.train.txt", " a _ b c \n d \n")
    assert texts("ptb", data_dir=tmp_path) == ["a  bc", "d"]
    assert texts("ptb_char", data_dir=tmp_path) == texts("ptb_char", spelled) == ["a_bc", "d"]
    assert texts("ptb_char", write("renamed.txt", " a _ b c \n d \n")) == ["a_bc", "d"]
    with pytest.raises(CorpusError, match="ptb_char"):
        load("ptb", spelled)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fra.txt", "Go.\tVa !\tCC-BY 2.0 (France) Attribution\nHi.\tSalut.\n"),
        ("fra.txt", "Go.\tVa !\nHi.\tSalut.\tCC-BY 2.0 (France) Attribution\n"),
        ("en-fr.tsv", "fr\ten\nVa !\tGo.\nSalut.\tHi.\n"),
        ("a.csv", "translation.en,translation.fr\nGo.,Va !\nHi.,Salut.\n"),
        (
            "a.jsonl",
            jsonl({"translation": {"en": "Go.", "fr": "Va !"}}, {"translation": {"fr": "Salut.", "en": "Hi."}}),
        ),
        ("a.jsonl", jsonl({"en": "Go.", "fr": "Va !"}, {"translation": {"en": "Hi.", "fr": "Salut."}})),
    ],
)
def test_pairs(write, name, content):
    assert pairs("en_fr", write(name, content)) == [("Go.", "Va !"), ("Hi.", "Salut.")]


@pytest.mark.parametrize("content", ["English\tFrench\nGo.\tVa !\n", "1\tGo.\tVa !\n", "1\tGo.\t2\tVa !\n"])
def test_a_header_or_an_id_never_becomes_a_sentence(write, content):
    with pytest.raises(CorpusError, match="columns="):
        load("en_fr", write("a.tsv", content))


def test_other_languages_and_names_of_parallel_files(write, tmp_path):
    for name, text in {
        "train.en-de.en": "one",
        "train.en-de.de": "eins",
        "dev_en.txt": "two",
        "dev_de.txt": "zwei",
    }.items():
        write(name, text)
    data = load("en_fr", data_dir=tmp_path, languages=["en", "de"])
    assert [split[0]["translation"] for split in data.values()] == [
        {"en": "one", "de": "eins"},
        {"en": "two", "de": "zwei"},
    ]
    with pytest.raises(CorpusError, match=r"expected lone\.fr"):
        load("en_fr", write("lone.en", "one"))


def test_adjacent_turns_make_pairs(write):
    chat = [("system", "be kind"), ("user", "a"), ("user", "b"), ("assistant", "c"), ("user", "d")]
    records = [
        {"messages": [{"role": role, "content": text} for role, text in chat]},
        {"messages": [[{"text": "e"}, {"text": "f"}], [{"text": "g"}]]},
        {"messages": ["alone"]},
        {"messages": ["h", "", "i", "j"]},
    ]
    assert pairs("dialogs", write("a.jsonl", jsonl(*records))) == [("a b", "c"), ("e f", "g"), ("i", "j")]


@pytest.mark.parametrize(
    ("given", "expected", "dtype"),
    [
        ([1, 0], [1, 0], "int64"),
        ([1, None], [1, None], "int64"),
        ([True, False], [1, 0], "int64"),
        ([1.0, 0.0], [1.0, 0.0], "float64"),
        ([1, 0.25], [1.0, 0.25], "float64"),
        (["0,5", " 2"], [0.5, 2.0], "float64"),
        (["good", "bad"], ["good", "bad"], "string"),
    ],
)
def test_labels(write, given, expected, dtype):
    as_json = write("a.jsonl", jsonl(*({"post": "a", "response": "b", "label": label} for label in given)))
    as_csv = write("a.csv", "post;response;Label\n" + "".join(f"a;b;{label}\n" for label in given))
    for path in (as_json, as_csv):
        data = load("dialogs", path, split="train")
        assert data.to_dict().get("label") == expected
        assert getattr(data.features.get("label"), "dtype", None) == dtype


@pytest.mark.parametrize("labels", [["kind", None, "none"], ["true", "false", "unsure"], [None] * 20 + ["rude"]])
def test_labels_that_are_words_are_kept(write, labels, small_blocks):
    path = write("a.csv", "post,response,label\n" + "".join(f"a,b,{label or ''}\n" for label in labels))
    assert [row["label"] for row in rows("dialogs", path)] == labels
    assert "label" not in rows("dialogs", path, label_type="none")[0]


def test_a_late_float_label_is_never_rounded(write, small_blocks):
    path = write("a.jsonl", jsonl(*({"post": "a", "response": "b", "label": label} for label in [1] * 20 + [0.5])))
    for _ in range(2):
        assert rows("dialogs", path)[-1]["label"] == 0.5
    with pytest.raises(CorpusError, match='label_type="float"'):
        rows("dialogs", path, streaming=True)
    assert rows("dialogs", path, streaming=True, label_type="float")[-1]["label"] == 0.5
    with pytest.raises(CorpusError, match=r"line 21: the label '0\.5'"):
        rows("dialogs", path, label_type="int")


def test_arabic_cleaning(write, caplog):
    cleaned = {
        " كَتَبَ  الـــوَلَدُ، (12) abc دَرْسًا. ": "كتب الولد درسا",
        "\ufefb\u200f\ufe91": "لاب",
        "ا\u0654 ا\u0655 و\u0654 ي\u0654 ا\u0653 ا\u064e\u0654": "أ إ ؤ ئ آ أ",
        "ءأإؤئ": "ءأإؤئ",
        "ب\u067eب😀ب": "ب ب ب",
    }
    found = rows("arabic", write("a.txt", "\r\n".join([*cleaned, "", "123"])))
    assert [(row["original"], row["text"]) for row in found] == list(cleaned.items())
    assert "1 lines with no Arabic letter skipped" in caplog.text


def clean_slowly(line):
    line = re.sub("[\u064b-\u065f\u0670\u0640\u200e\u200f]", "", unicodedata.normalize("NFKC", line))
    return " ".join(re.sub("[^\u0621-\u063a\u0641-\u064a]", " ", line).split())


ARABIC = st.text(st.sampled_from("اويبأ  \t.a1\u064e\u0651\u0653\u0654\u0655\u0640\u200f\ufefb\ufdfa\ufe70\u00a0😀"))


@given(st.lists(ARABIC, min_size=1))
def test_arabic_cleaning_against_the_plain_version(write, lines):
    assert texts("arabic", write("a.txt", "\n".join(lines)), streaming=True) == list(
        filter(None, map(clean_slowly, lines))
    )


def test_messages_that_are_nested_too_deeply_are_a_broken_record(write):
    with pytest.raises(CorpusError, match="line 1: a message is nested too deeply"):
        load("dialogs", write("a.jsonl", '{"messages": ' + "[" * 700 + '"a"' + "]" * 700 + "}\n"))


def test_gutenberg_books_that_were_joined_are_all_read(write, small_blocks):
    def book(text):
        start, end = (f"*** {word} OF THE PROJECT GUTENBERG EBOOK ***" for word in ("START", "END"))
        return f"\ufeffAbout\n\n{start}\n{text}\n\n{end}\nTerms\n"

    path = write("both.txt", book("One") + book("Two\n" * 50))
    assert spans(load("novels", {"train": path})) == {"train": [("both", "One\n"), ("both (2)", "Two\n" * 50)]}


def test_a_file_that_the_user_names_is_read(write):
    files = [write("a.txt", "one two"), write("notes.char.txt", "three four")]
    assert (texts("ptb", files), texts("ptb_char", files)) == (["one two", "three four"], ["one_two", "three_four"])


def test_a_line_of_spaces_is_an_empty_sentence(write, caplog):
    assert texts("ptb", write("a.txt", " a \n \n b \n\n\r\n")) == ["a", "", "b"]
    assert "2 empty lines skipped" in caplog.text


def test_alef_wasla_and_persian_letters_become_plain_ones(write, caplog):
    assert texts("arabic", write("a.txt", "وَٱلْعَصْرِ\nکتاب علی\nب\u067eب abc\n")) == ["والعصر", "كتاب علي", "ب ب"]
    assert "1 letters outside the Arabic alphabet" in caplog.text
