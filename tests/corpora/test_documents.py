"""The config `text`."""

import gzip
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import by_split, jsonl, load, rows, texts, workbook

from hf_textcorpora import CorpusError
from hf_textcorpora.core.counts import recording

both_ways = pytest.mark.parametrize("streaming", [False, True])


@both_ways
def test_a_folder_of_source_code(streaming, write, tmp_path):
    documents = {
        "Makefile": "all:\n\ttrue\n",
        "README.md": "# Title\r\n\r\n  indented  \r\n",
        "notes.txt.gz": "packed",
        "package.json": '{\n  "name": "x"\n}\n',
        "src/__init__.py": "\n\nx = 1",
        "test/test_a.py": "old\rmac\r",
    }
    for name, text in documents.items():
        write(name, gzip.compress(text.encode()) if name.endswith(".gz") else "\ufeff" * ("READ" in name) + text)
    others = {
        "logo.png": b"\x89PNG\r\n\x1a\n",
        "a.bin": b"ab\0cd",
        "a.pdf": b"%PDF-1.4\nplain",
        "empty.py": b"",
        ".env": b"secret",
    }
    for name, content in others.items():
        write(name, content)
    os.symlink(tmp_path, tmp_path / "src/loop")
    with recording() as counts:
        assert by_split(load("text", data_dir=tmp_path, streaming=streaming)) == {"train": list(documents.values())}
    assert counts["train"] == {
        "binary files skipped": 3,
        "empty documents skipped": 1,
        "files with no text column read as documents": 1,
    }
    with pytest.raises(CorpusError, match=r"a\.bin is not UTF-8 text"):
        rows("text", str(tmp_path / "a.bin"), streaming=streaming)


def test_a_readme_beside_tables_or_splits_is_no_document(write, tmp_path):
    for name, text in {
        "a/README.md": "about",
        "a/data/train-0.jsonl": jsonl({"text": "x"}),
        "a/data/test-0.jsonl": jsonl({"text": "y"}),
    }.items():
        write(name, text)
    for name, text in {"b/README.md": "about", "b/train.txt": "x", "b/test.txt": "y"}.items():
        write(name, text)
    for folder in "ab":
        assert by_split(load("text", data_dir=tmp_path / folder)) == {"train": ["x"], "test": ["y"]}


def test_text_in_another_encoding_is_not_taken_for_binary(write, tmp_path, caplog):
    write("a.txt", "fine")
    for content, message in [
        ("café".encode("cp1252"), 'encoding="cp1252"'),
        ("café".encode("utf-16"), 'encoding="utf-16"'),
    ]:
        write("b.txt", content)
        with pytest.raises(CorpusError, match=rf"b\.txt, line 1.*{message}"):
            load("text", data_dir=tmp_path)
        assert texts("text", data_dir=tmp_path, on_error="skip") == ["fine"]
    assert caplog.text.count("1 files in another encoding skipped") == 2


def test_paragraphs_and_lines(write):
    text = "\n  one\r\n\ttwo \r\n \r\n\r\n three\n\nfour\n"
    for path in (write("a.txt", text), write("a.jsonl", jsonl({"text": text, "id": 7}))):
        assert texts("text", path, sample_by="paragraph") == ["  one\r\n\ttwo ", " three", "four"]
        assert texts("text", path, sample_by="line") == ["  one", "\ttwo ", " three", "four"]
    assert rows("text", path, sample_by="line")[-1] == {"text": "four", "id": 7}


@given(
    st.lists(st.sampled_from(["a", "é紅😀" * 9, " ", "\t", "\n", "\n"]), max_size=120).map("".join),
    st.sampled_from(["\n", "\r\n"]),
)
def test_parts_against_the_plain_version(write, small_blocks, text, end):
    lines = f"x{text}".split("\n")
    path = write("a.md", end.join(lines))
    assert texts("text", path, streaming=True) == [end.join(lines)]
    assert texts("text", path, streaming=True, sample_by="line") == [line for line in lines if line.strip()]
    paragraphs = re.split("\n\n+", "\n".join(line if line.strip() else "" for line in lines).strip("\n"))
    assert texts("text", path, streaming=True, sample_by="paragraph") == [
        part.replace("\n", end) for part in paragraphs
    ]


def test_one_long_line_is_a_document_or_a_book_up_to_the_limit(write, tmp_path):
    path = write("text8", "é word" * 11_000_000)
    assert texts("text", path, streaming=True) == ["é word" * 11_000_000]
    assert (
        sum(len(row["text"]) for split in load("novels", path, streaming=True).values() for row in split) == 66_000_000
    )
    os.truncate(path, (1 << 30) + 1)
    with pytest.raises(CorpusError, match=r"over the limit of 1 GiB.*sample_by"):
        rows("text", path, streaming=True)


PAGES = [
    {"text": " a ", "date": "2020-01-01", "score": 1, "meta": {"tags": []}, "mixed": 1, "hash": 1},
    {"text": "b\n", "date": None, "score": 0.1, "meta": {"tags": ["x"]}, "mixed": {"k": ["v"]}, "hash": 2},
]


@both_ways
def test_other_columns_are_kept_as_they_are(streaming, write, tmp_path):
    assert rows("text", write("a.jsonl", jsonl(*PAGES)), streaming=streaming) == PAGES
    assert rows("text", write("b.jsonl", jsonl({"text": "a", "hash": 2**64 - 1})), streaming=streaming)[0][
        "hash"
    ] == str(2**64 - 1)
    table = pa.table(
        {"Text": ["a", None], "when": pa.array([1, 2], pa.timestamp("s")), "n": pa.array([1, 2], pa.int8())}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    [row] = rows("text", tmp_path / "a.parquet", on_error="skip", streaming=streaming)
    assert row == {"text": "a", "when": table["when"][0].as_py(), "n": 1}
    for path in (
        write("a.csv", ",id,Body,text,,\n0,007,hi,old,,\n"),
        write("a.xlsx", workbook(one=[["id", "Body", "text"], ["007", "hi", "old"]])),
    ):
        assert rows("text", path, columns={"text": "body"}, streaming=streaming) == [
            {"text": "hi", "id": "007", "other_text": "old"}
        ]
    assert rows("text", write("a.jsonl", jsonl(*PAGES)), other_columns="drop") == [{"text": " a "}, {"text": "b\n"}]


def test_columns_that_come_late_or_widen_are_never_lost(write, small_blocks):
    late = [{"text": "a", "n": 1}] * 20 + [{"text": "b", "n": 0.5, "new": {"x": 1}}, {"text": "c", "n": "many"}]
    files = [write("a.jsonl", jsonl(*late)), write("b.txt", "plain")]
    expected = [{"new": None} | record for record in [*late, {"text": "plain", "n": None}]]
    assert (
        rows("text", files)
        == rows("text", files)
        == rows("text", files, streaming=True, other_columns="scan")
        == expected
    )
    with pytest.raises(CorpusError, match='other_columns="scan"'):
        rows("text", files, streaming=True)
