"""The file formats, as people save them and as they break."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import jsonl, load, pairs, rows, texts

from hf_textcorpora import CorpusError

PAIRS = [("Hi, you", "Ça va ?"), ("007", "null")]
SAVED = {
    "plain.csv": 'post,response\n"Hi, you",Ça va ?\n007,null\n',
    "excel.CSV": "\ufeffsep=;\r\n Response ;id;POST \r\nÇa va ?;1;Hi, you\r\n;;\r\n\r\nnull;2;007",
    "title.csv": 'Chats, week 3,,\n\npost,response,,\n"Hi, you",Ça va ?,,\n,,,\n007,null,,\n',
    "typed.csv": 'post, response\n"Hi, you", Ça va ?\n007, null\n',
    "mac.csv": 'post,response\r"Hi, you",Ça va ?\r007,null\r',
    "joined.csv": 'post,response\n"Hi, you",Ça va ?\npost,response\n007,null\n',
    "tabs.csv": "post\tresponse\nHi, you\tÇa va ?\n007\tnull\n",
    "plain.tsv": "\n\npost\tresponse\r\nHi, you\tÇa va ?\r\n\t\r\n007\tnull",
    "quoted.tsv": '"post"\t"response"\n"Hi, you"\t"Ça va ?"\n"007"\t"null"\n',
    "quoted.txt": '"Hi, you"\t"Ça va ?"\n"007"\t"null"\n',
    "bare.txt": "#separator:tab\nHi, you\tÇa va ?\n007\tnull\n",
    "plain.jsonl": '\ufeff{"post":"Hi, you","response":"Ça va ?","x":[1]}\r\n\r\n{"response":"null","post":"007"}',
    "case.jsonl": '{"Post": "Hi, you", " RESPONSE": "Ça va ?"}\n{"post": "007", "response": "null"}\n',
    "lines.json": jsonl(*({"post": a, "response": b} for a, b in PAIRS)),
    "list.json": json.dumps([{"post": a, "response": b} for a, b in PAIRS], indent=2),
    "list.jsonl": json.dumps([{"post": a, "response": b} for a, b in PAIRS]),
    "wrapped.json": json.dumps({"version": 1, "data": [{"post": a, "response": b} for a, b in PAIRS]}, indent=1),
    "columns.json": json.dumps({"post": ["Hi, you", "007"], "response": ["Ça va ?", "null"]}),
    "pandas.json": json.dumps({"post": {"0": "Hi, you", "1": "007"}, "response": {"0": "Ça va ?", "1": "null"}}),
    "pretty.jsonl": "\n".join(json.dumps({"post": a, "response": b}, indent=2) for a, b in PAIRS),
}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_saved_in_many_ways(write, name, streaming):
    assert pairs("dialogs", write(name, SAVED[name]), streaming=streaming) == PAIRS


def test_l3_cells_stay_strings(write):
    assert pairs("dialogs", write("a.csv", "post,response\nNone,null\n007,NA\n")) == [("None", "null"), ("007", "NA")]
    content = '{"post": "2020-01-01", "response": "2020-01-02"}\n{"post": 1.50, "response": true}\n'
    assert pairs("dialogs", write("a.jsonl", content)) == [("2020-01-01", "2020-01-02"), ("1.50", "true")]
    assert pairs("dialogs", write("b.csv", "post,response\n a ,b\u2028c\n")) == [(" a ", "b\u2028c")]


def test_l4_a_tsv_line_may_start_with_a_quote(write):
    expected = [('"Stop', "Arrête"), ('now."', "vite"), ('"Yes"', '"Oui"')]
    assert pairs("en_fr", write("a.tsv", "".join(f"{a}\t{b}\n" for a, b in expected))) == expected


def test_a_spreadsheets_quotes_in_tsv_are_undone(write):
    assert pairs("en_fr", write("a.tsv", 'en\tfr\n"Say ""hi"""\t"a\nb"\n')) == [('Say "hi"', "a\nb")]


def test_l5_parallel_files_stay_aligned(write, tmp_path):
    write("train.en", "one\rtwo\n\nthree\n\n\n")
    write("train.fr", "un deux\r\nrien\r\ntrois")
    assert pairs("en_fr", data_dir=tmp_path) == [("one\rtwo", "un deux"), ("three", "trois")]
    write("train.fr", "un\ndeux\nrien\ntrois\n")
    for streaming in (False, True):
        with pytest.raises(CorpusError, match=r"train\.en has 5 lines but .*train\.fr has 4"):
            next(iter(load("en_fr", data_dir=tmp_path, split="train", streaming=streaming)))


def test_l6_bom_and_other_encodings(write):
    assert texts("ptb", write("bom.txt", "\ufeffa\n")) == ["a"]
    for encoding in ("gb18030", "utf-16", "utf-16-le", "utf-32"):
        path = write(f"{encoding}.txt", "first line\r\n紅樓夢\r\n".encode(encoding))
        with pytest.raises(CorpusError, match=rf"{encoding}\.txt, line \d.*encoding="):
            load("ptb", path)
        assert texts("ptb", path, encoding=encoding) == ["first line", "紅樓夢"]
    with pytest.raises(CorpusError, match="line 3: this is not CP1252"):
        load("ptb", write("bad.txt", b"a\nb\n\x81\n"), encoding="cp1252")


GOOD = '{"post": "a", "response": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + '\n{"post": "x"}\n' + GOOD, "line 3: 'response' is missing or null"),
        ("a.jsonl", GOOD + '{"post": "x", "response": null}\n' + GOOD, "line 2: 'response' is missing or null"),
        ("a.jsonl", GOOD + '{"post": "x", "resp\n' + GOOD, "line 2: this is not valid JSON"),
        ("a.jsonl", '{"post": "x",\n' + GOOD * 2, "line 1: this is not valid JSON"),
        ("a.jsonl", GOOD + "null\n" + GOOD, "line 2: expected an object"),
        ("a.jsonl", GOOD + '{"post": ["x"], "response": "y"}\n' + GOOD, "line 2: 'post' holds a list"),
        ("a.jsonl", GOOD + '{"post": "\\ud800", "response": "y"}\n' + GOOD, "line 2: 'post' holds half of a surr"),
        ("a.jsonl", GOOD + '{"messages": [{"role": "user"}]}\n' + GOOD, "line 2: a message has no"),
        ("a.json", f'[\n{GOOD},\n{{"post": "x"}},\n{GOOD}]', "line 4: 'response' is missing"),
        ("a.csv", "post,response\na,b\nx\na,b\n", "line 3: there is no 'response' cell"),
        ("a.csv", 'post,response,note\na,b,"two\nlines"\nx,y,z,w\na,b,\n', "line 4: there are 4 cells, not 3"),
        ("a.csv", 'post,response\na,b\n"x,y\na,b\n', "line 3: a quote is never closed"),
        ("a.csv", 'post,response\na,b\n"x" y,z\na,b\n', "line 3: this is not valid CSV"),
        ("a.tsv", "a\tb\nx y\na\tb\n".replace("a\tb\nx", "post\tresponse\na\tb\nx"), "line 3: there is no 'response'"),
        ("a.tsv", "a\tb\nx\ty\tz\na\tb\n", "line 2: there are 3 cells, not 2"),
    ],
)
def test_a_broken_record_is_named_or_skipped_and_counted(write, caplog, name, content, message):
    path = write(name, content)
    for streaming in (False, True):
        with pytest.raises(CorpusError, match=f"{name}, {message}"):
            rows("dialogs", path, streaming=streaming)
    assert pairs("dialogs", path, on_error="skip", streaming=True) == [("a", "b")] * 2
    assert caplog.text.count("1 broken records skipped") == 1


def test_an_empty_side_is_skipped_and_counted(write, caplog):
    assert pairs("dialogs", write("a.csv", "post,response\nq1,\nq2,r2\n ,r3\n")) == [("q2", "r2")]
    assert "2 records with an empty post or response skipped" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nq,r\n", "found 'question', 'answer'.*columns="),
        ("a.csv", "Chats, week 3\nquestion;answer\nq;r\n", "line 2: .* found 'question', 'answer'"),
        ("a.tsv", "Question\tAnswer\nq\tr\n", "found 'Question', 'Answer'.*columns="),
        ("a.jsonl", '{"question": "q", "answer": "r"}\n', "found 'question', 'answer'.*columns="),
        ("a.csv", "post,response,Post\nq,r,s\n", "'post' twice"),
        ("a.json", f"[\n{GOOD},", "before its list is closed"),
        ("a.json", '[\n{"post": }]', "line 2: this is not valid JSON"),
        ("a.parquet", "text", "cannot be read as Parquet"),
    ],
)
def test_a_file_that_cannot_be_understood(write, name, content, message):
    with pytest.raises(CorpusError, match=message):
        load("dialogs", write(name, content))


def test_columns_maps_names_paths_and_places(write):
    names = {"post": "question", "response": "Answer"}
    assert pairs("dialogs", write("a.csv", "answer,Question\nr,q\n"), columns=names) == [("q", "r")]
    nested = write("a.jsonl", jsonl({"post": "q", "reply": {"body": "r"}}) * 2)
    assert pairs("dialogs", nested, columns={"response": "reply.body"}) == [("q", "r")] * 2
    assert pairs("dialogs", write("b.csv", "1,q,r\n"), columns={"post": 1, "response": 2}) == [("q", "r")]
    with pytest.raises(CorpusError, match="Its keys are our names: post, response"):
        load("dialogs", nested, columns={"question": "post"})


def test_one_text_column_in_any_format(write):
    for name, content in {
        "a.csv": "Text\nhi, you\n",
        "a.tsv": "id\ttext\n1\thi, you\n",
        "a.json": '["hi, you"]',
    }.items():
        assert texts("ptb", write(name, content)) == ["hi, you"]


def test_parquet(tmp_path):
    path = tmp_path / "a.parquet"
    for columns in ({"FR": ["b"], "en": ["a"], "n": [1]}, {"translation": [{"en": "a", "fr": "b", "de": "c"}]}):
        pq.write_table(pa.table(columns), path)
        assert pairs("en_fr", path) == [("a", "b")]
    pq.write_table(pa.table({"messages": [[{"role": "user", "content": "a"}, {"role": "bot", "content": "b"}]]}), path)
    assert pairs("dialogs", path) == [("a", "b")]
    pq.write_table(pa.table({"post": ["a", "b"], "response": ["c", None], "label": [1, 0]}), path)
    with pytest.raises(CorpusError, match="row 2: 'response' is missing or null"):
        load("dialogs", path)
    assert pairs("dialogs", path, on_error="skip") == [("a", "c", 1)]


def test_a_line_over_64_mib_is_refused_and_a_novel_under_it_loads(write):
    limit = 64 << 20
    with pytest.raises(CorpusError, match=r"line 2: .* over the limit of 64 MiB"):
        rows("ptb", write("long.txt", b"a\n" + b"x" * (limit + 1) + b"\nb\n"), streaming=True)
    with pytest.raises(CorpusError, match=r"line 2: .* over the limit of 64 MiB"):
        rows("dialogs", write("open.csv", b'post,response\na,"' + (b"x" * 1023 + b"\n") * 70_000), streaming=True)
    novel = load("novels", write("novel.txt", b"x" * limit), streaming=True)
    assert sum(len(row["text"]) for split in novel.values() for row in split) == limit


CELLS = st.text(st.sampled_from('ab é,;"\n\r\t\\{}[]\u2028\ufeff😀'), min_size=1, max_size=12).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=20), st.sampled_from([",", ";", "jsonl", "json"]))
def test_what_python_writes_is_read_back(write, small_blocks, records, form):
    objects = [{"post": post, "response": response} for post, response in records]
    if form in ",;":
        csv.writer(buffer := io.StringIO(), delimiter=form).writerows([("post", "response"), *records])
        path = write("a.csv", buffer.getvalue())
    else:
        path = write(f"a.{form}", jsonl(*objects) if form == "jsonl" else json.dumps(objects, indent=1))
    assert pairs("dialogs", path, streaming=True) == records


def test_line_numbers_hold_across_blocks(write, small_blocks):
    with pytest.raises(CorpusError, match="line 102: there is no"):
        rows("dialogs", write("a.csv", "post,response\n" + '"a\nb",c\n' * 50 + "x\n"), streaming=True)
    with pytest.raises(CorpusError, match="line 52: this is not valid JSON"):
        rows("dialogs", write("a.jsonl", GOOD * 50 + "\n{\n"), streaming=True)
