"""The file formats, as people save them and as they break."""

import csv
import datetime
import json
import math

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import by_split, jsonl, load, pairs, rows, texts, workbook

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
    "opened.json": '{"data": [\n' + ",\n".join(json.dumps({"post": a, "response": b}) for a, b in PAIRS) + "\n]}",
    "deep.json": json.dumps(
        {"a.b": {"tags": ["x"], "found": [{"post": a, "response": b, "n": math.nan} for a, b in PAIRS]}}
    ),
    "keyed.json": json.dumps({f"id {a}": {"post": a, "response": b} for a, b in PAIRS}),
    "split.json": json.dumps({"columns": ["post", "response"], "index": [0, 1], "data": PAIRS}),
    "sheet.xlsx": workbook(
        notes=[["Read me"]], chats=[["Week 3"], [], ["", "Response", "post "], *([["", b, a] for a, b in PAIRS])]
    ),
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
    with pytest.raises(CorpusError, match="The possible keys are: post, response"):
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


def test_a_line_or_a_record_over_64_mib_is_refused(write):
    limit = 64 << 20
    with pytest.raises(CorpusError, match=r"line 2: .* over the limit of 64 MiB"):
        rows("ptb", write("long.txt", b"a\n" + b"x" * (limit + 1) + b"\nb\n"), streaming=True)
    with pytest.raises(CorpusError, match=r"line 1: .* over the limit of 64 MiB"):
        rows("ptb", write("long.json", b'["' + b"x" * (limit + (8 << 20)) + b'"]'), streaming=True)
    unclosed = write("open.csv", b'post,response\na,"b\n' + (b"x" * 1021 + b",y\n") * 70_000)
    with pytest.raises(CorpusError, match="line 2: a quote is never closed"):
        rows("dialogs", unclosed, streaming=True)
    assert len(load("dialogs", unclosed, on_error="skip", split="train")) == 70_000


CELLS = st.text(st.sampled_from('ab é,;|"\n\r\t\\{}[]\u2028\ufeff😀'), min_size=1, max_size=12).filter(str.strip)


def by_csv(**settings):
    def write(frame, path):
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, **settings).writerows([frame.columns, *frame.itertuples(index=False)])

    return write


def by_json(layout, **settings):
    return lambda frame, path: path.write_text(json.dumps(layout(frame), **settings), encoding="utf-8")


def records(frame):
    return frame.to_dict("records")


WRITERS = {
    "csv.csv": by_csv(),
    "semicolons.csv": by_csv(delimiter=";"),
    "csv.tsv": by_csv(delimiter="\t"),
    "all quoted.tsv": by_csv(delimiter="\t", quoting=csv.QUOTE_ALL),
    "json.jsonl": lambda frame, path: path.write_text(jsonl(*records(frame))),
    "one line.json": by_json(records, ensure_ascii=False),
    "indented.json": by_json(lambda frame: {"version": 1, "found": records(frame)}, indent=1),
    "lists.json": by_json(lambda frame: frame.to_dict("list")),
    "pandas.csv": lambda frame, path: frame.to_csv(path, lineterminator="\r\n"),
    "pandas.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, lineterminator="\r\n"),
    "pandas.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, force_ascii=False),
    **{
        f"{way}.json": lambda frame, path, way=way: frame.to_json(path, orient=way)
        for way in ("columns", "index", "split", "table")
    },
    "pandas.xlsx": lambda frame, path: frame.to_excel(path, engine="xlsxwriter"),
    "arrow.csv": lambda frame, path: pyarrow.csv.write_csv(pa.table(frame), path),
    "arrow.tsv": lambda frame, path: pyarrow.csv.write_csv(
        pa.table(frame), path, pyarrow.csv.WriteOptions(delimiter="\t")
    ),
    "arrow.parquet": lambda frame, path: pq.write_table(pa.table(frame), path, row_group_size=3),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=20), st.integers(0, 80))
def test_what_libraries_write_is_read_back(name, tmp_path, small_blocks, cells, plain_rows):
    """Blocks have 64 bytes here, and the odd cells come after some that tell nothing of the quoting."""
    cells = [("plain", "row")] * plain_rows + cells
    WRITERS[name](pd.DataFrame(cells, columns=["post", "response"]), path := tmp_path / name)
    try:
        assert pairs("dialogs", path, streaming=True) == cells
        assert [
            (row["text"], row["response"]) for row in rows("text", path, columns={"text": "post"}, streaming=True)
        ] == cells
    except CorpusError as error:
        assert 'Pass format="csv" for the first' in str(error)
        assert pairs("dialogs", path, streaming=True, format="csv") == cells


def test_a_long_tsv_reads_as_a_short_one(tmp_path):
    cells = [("a plain row of thirty", "letters or so")] * 80_000 + [('He said "go".', "b")]
    pd.DataFrame(cells, columns=["post", "response"]).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    assert pairs("dialogs", tmp_path / "a.tsv") == cells


def test_a_quoted_cell_of_two_lines_is_one_row_or_an_error(write):
    assert (
        texts("ptb", write("a.tsv", 'text\n"one\ntwo"\n'))
        == texts("ptb", write("b.tsv", 'text\tn\n"one\ntwo"\t1\n'))
        == ["one\ntwo"]
    )
    path = write("c.tsv", 'post\tresponse\n"a\tb\nc"\td\n')
    with pytest.raises(CorpusError, match=r"line 2: .*format="):
        load("dialogs", path)
    assert (pairs("dialogs", path, format="csv"), pairs("dialogs", path, format="tsv")) == (
        [("a\tb\nc", "d")],
        [('"a', "b"), ('c"', "d")],
    )


def test_a_lone_return_ends_a_line(write, tmp_path):
    assert texts("ptb", write("a.txt", "a b\rc d\re f\n")) == ["a b", "c d", "e f"]
    assert texts("ptb", write("b.txt", "a\nb\rc\r\n")) == ["a", "b", "c"]
    write("pairs/train.en", "a\rb\rc\n"), write("pairs/train.fr", "x\ry\rz\n")
    assert pairs("en_fr", data_dir=tmp_path / "pairs") == [("a", "x"), ("b", "y"), ("c", "z")]


def test_json_that_could_be_read_in_two_ways_needs_a_field(write, small_blocks):
    path = write("a.json", json.dumps({"text": "about", "data": [{"text": "a"}] * 100}))
    with pytest.raises(CorpusError, match=r'field="\." \(the top level\) or field="data"'):
        load("ptb", path)
    assert (texts("ptb", path, field="."), texts("ptb", path, field="data")) == (["about"], ["a"] * 100)
    path = write("b.json", json.dumps({"fit": [{"text": "a"}], "held": [{"text": "b"}]}))
    with pytest.raises(CorpusError, match=r"field=\['fit', 'held'\] for all"):
        load("ptb", path)
    assert texts("ptb", path, field=["fit", "held"]) == ["a", "b"]
    assert by_split(load("ptb", path, field={"train": "fit", "test": "held"})) == {"train": ["a"], "test": ["b"]}
    with pytest.raises(CorpusError, match=r"no field='rows'\. Its keys are 'fit', 'held'"):
        load("ptb", path, field="rows")


def test_json_on_one_line_may_be_longer_than_any_record(write):
    path = write("a.json", json.dumps([{"text": "x" * 7000}] * 10_000))
    assert len(load("ptb", path, split="train")) == 10_000


def test_workbooks(write):
    typed = [["text"], [7], [0.1], [True], [datetime.date(2020, 1, 2)], ["007"]]
    assert texts("ptb", write("a.xlsx", workbook(one=typed))) == ["7", "0.1", "TRUE", "2020-01-02", "007"]
    assert pairs("en_fr", write("b.xlsx", workbook(one=[["Go.", "Va !"]]))) == [("Go.", "Va !")]
    path = write("c.xlsx", workbook(May=[["text"], ["a"]], June=[["text"], ["b"]]))
    with pytest.raises(CorpusError, match=r"field=\['May', 'June'\] for all"):
        load("ptb", path)
    assert (texts("ptb", path, field=["May", "June"]), texts("ptb", path, field="June")) == (["a", "b"], ["b"])
    with pytest.raises(CorpusError, match="sheet 'May', row 1: in the header, expected 'post'"):
        load("dialogs", path)
    with pytest.raises(CorpusError, match="cannot be read as a workbook"):
        load("ptb", write("d.xlsx", "text"))


def test_bytes_in_parquet_are_text(tmp_path):
    pq.write_table(pa.table({"text": [b"a", None, b"\xff"]}), tmp_path / "a.parquet")
    assert texts("ptb", tmp_path / "a.parquet", on_error="skip") == ["a"]


def test_advice_that_would_lose_data_is_not_given(write):
    for content, wanted, unwanted in [
        (jsonl({"question": "q", "answer": "r"}) * 2, "columns=", "skip"),
        (
            (jsonl({"post": "q", "response": "r"}) + "é à ü\n").encode() + b"\xe9\n",
            "line 3: the file is UTF-8",
            "encoding=",
        ),
        (GOOD.encode("utf-16"), 'this is UTF-16 text. Pass encoding="utf-16"', "cp1252"),
    ]:
        with pytest.raises(CorpusError, match=wanted) as raised:
            load("dialogs", write("a.jsonl", content))
        assert unwanted not in str(raised.value).partition("a.jsonl")[2]


def test_line_numbers_hold_across_blocks(write, small_blocks):
    with pytest.raises(CorpusError, match="line 102: there is no"):
        rows("dialogs", write("a.csv", "post,response\n" + '"a\nb",c\n' * 50 + "x\n"), streaming=True)
    with pytest.raises(CorpusError, match="line 52: this is not valid JSON"):
        rows("dialogs", write("a.jsonl", GOOD * 50 + "\n{\n"), streaming=True)
