"""Files of conversations in each layout."""

import json
from itertools import pairwise

import pandas as pd
import pytest
from chat_oracle import alternating, assistant, call, system, tool, user
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE_AND_REAL, jsonl, load, pairs, rows, workbook

import hf_textcorpora as htc

AB, ABCD = alternating("a", "b"), alternating("a", "b", "c", "d")
TWO = [AB, alternating("c", "d")]


def chats(file, **options):
    return [row["messages"] for row in rows("chat", file, **options)]


def spoken(*turns, speaker="from", text="value"):
    return [{speaker: who, text: what} for who, what in (turn.split(":") for turn in turns)]


RECORDS = {
    "messages": ({"id": 7, "messages": [system("s"), *ABCD]}, [[system("s"), *ABCD]]),
    "other case": ({"Messages": spoken("USER:a", "Assistant:b", speaker="Role", text="Content")}, [AB]),
    "ShareGPT": ({"conversations": spoken("system:s", "human:a", "gpt:b")}, [[system("s"), *AB]]),
    "Alpaca": ({"instruction": "i", "input": "x", "output": "b"}, [alternating("i\n\nx", "b")]),
    "Alpaca, no input": ({"instruction": "a", "input": "", "output": "b", "text": "t"}, [AB]),
    "history": ({"system": "s", "history": [["a", "b"]], "instruction": "c", "output": "d"}, [[system("s"), *ABCD]]),
    "completion": ({"prompt": "a", "completion": "b"}, [AB]),
    "completion of messages": (
        {"prompt": ABCD[:3], "completion": ABCD[3:]},
        [[user("a"), assistant("b", weight=0), *ABCD[2:]]],
    ),
    "rejected": ({"prompt": "a", "completion": "b", "label": False}, [[user("a"), assistant("b", weight=0)]]),
    "response": ({"post": "a", "response": "b"}, [AB]),
    "strings": ({"messages": ["a", "b", "c", "d"]}, [ABCD]),
    "lists under a key": ({"conversations": [["a", "b"], ["c", "d"]]}, TWO),
    "names": ({"messages": spoken("Ann:a", "Bo:b", "Bo:c", speaker="sender")}, [alternating("a", "b c")]),
    "task dialog": ({"messages": spoken("USER:a", "SYSTEM:b", "USER:c", "SYSTEM:d", speaker="speaker")}, [ABCD]),
    "one unknown side": ({"messages": spoken("user:a", "agent:b")}, [AB]),
    "parts": (
        {"messages": [user([{"type": "text", "text": "a"}] * 2), assistant([{"type": "text", "text": "b"}])]},
        [alternating("aa", "b")],
    ),
    "kept keys": (
        {"messages": [user("a"), assistant("b", reasoning_content="r", weight=0)]},
        [[user("a"), assistant("b", reasoning_content="r", weight=0)]],
    ),
}


@pytest.mark.parametrize("layout", RECORDS)
def test_each_layout_in_each_format(layout, write, tmp_path):
    record, wanted = RECORDS[layout]
    Dataset.from_list([record] * 2).to_parquet(parquet := tmp_path / "a.parquet")
    for file in (
        write("a.jsonl", jsonl(record, record)),
        write("a.json", json.dumps([record] * 2, indent=1)),
        write("b.json", json.dumps({"data": [record] * 2})),
        str(parquet),
    ):
        assert chats(file) == wanted * 2
    assert chats(write("one.json", json.dumps(record))) == wanted


def test_bare_lists_and_separators(write):
    assert chats(write("a.json", '[["a","b"],["c","d"]]')) == chats(write("a.jsonl", '["a","b"]\n["c","d"]\n')) == TWO
    assert chats(write("b.json", json.dumps(AB))) == [AB]
    text = write("a.txt", "a __eou__ b __eou__\r\n\r\nc __eou__ d __eou__\n")
    assert chats(text, turn_separator="__eou__") == TWO
    for file, options in [
        (text, {"turn_separator": "__eou__"}),
        (write("c.json", '[["a","b"],["c","d"]]'), {}),
        (write("d.json", '{"messages": [["a","b"],["c","d"]]}'), {}),
    ]:
        assert pairs("dialogs", file, **options) == [("a", "b"), ("c", "d")]


def test_columns_names_the_keys(write):
    file = write("a.jsonl", jsonl(*[{"turns": spoken("USER:a", "SYSTEM:b", speaker="who", text="utterance")}] * 2))
    with pytest.raises(htc.CorpusError, match=r"line 1: expected 'messages'.* found 'turns'.*columns="):
        chats(file)
    with pytest.raises(htc.CorpusError, match=r"only \['who', 'utterance'\]; pass its key as columns=\{\"content\""):
        chats(file, columns={"messages": "turns"})
    columns = {"messages": "turns", "role": "who", "content": "utterance"}
    assert chats(file, columns=columns) == [AB] * 2 and pairs("dialogs", file, columns=columns) == [("a", "b")] * 2
    assert chats(write("a.csv", "q,r\na,b\n"), columns={"prompt": "q", "completion": "r"}) == [AB]


def test_tables(write):
    cells = [["My data"], ["Instruction", "Input", "Output"], ["a", "", "b"], ["c", "x", "d"]]
    wanted = [AB, alternating("c\n\nx", "d")]
    assert (
        chats(write("a.csv", "\r\n".join(map(";".join, cells))))
        == chats(write("a.xlsx", workbook(one=cells)))
        == wanted
    )
    with pytest.raises(htc.CorpusError, match="expected 'prompt' and 'completion' but found 'q', 'a'"):
        chats(odd := write("c.csv", "q,a\nhello,b\n"))
    assert chats(odd, columns={"prompt": "q", "completion": "a"}) == [alternating("hello", "b")]
    assert chats(write("d.csv", "7,hello,b\n"), columns={"prompt": 1, "completion": 2}) == [alternating("hello", "b")]
    assert chats(write("a.tsv", "hello\tb\n")) == [alternating("hello", "b")]
    assert chats(write("b.csv", pd.DataFrame({"messages": [json.dumps(ABCD)]}).to_csv())) == [ABCD]


FLOATS = {"rate": 0.7, "small": 1.5e-12, "pi": 3.141592653589793, "sum": 0.1 + 0.2, "text": "0.7", "none": None}


@pytest.mark.parametrize("as_string", [False, True])
def test_calls_and_tools_keep_their_exact_json(as_string, write):
    def record(arguments, name):
        made = call(name, **arguments)
        made["function"]["arguments"] = json.dumps(arguments) if as_string else arguments
        messages = [user("a"), assistant(None, tool_calls=[made]), {"role": "tool", "content": {"ok": True}}]
        return {"messages": messages, "tools": json.dumps([tool(name)]) if as_string else [tool(name)]}

    data = load("chat", write("a.jsonl", jsonl(record(FLOATS, "f"), record({"other": [1]}, "g"))), split="train")
    stored = [json.loads(messages[1]) for messages in data.data["messages"].to_pylist()]
    assert stored == [assistant("", tool_calls=[call("f", **FLOATS)]), assistant("", tool_calls=[call("g", other=[1])])]
    assert data[1]["messages"][1:] == [stored[1], {"role": "tool", "content": '{"ok": true}'}]
    assert data["tools"][:] == [[tool("f")], [tool("g")]]
    decoded = data[0]["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert (decoded["rate"], decoded["small"], decoded["text"]) == (0.7, 1.5e-12, "0.7")


def test_sharegpt_function_calls(write):
    turns = [
        ("human", "a"),
        ("function_call", '{"name": "f", "arguments": {"x": 1}}'),
        ("observation", "2"),
        ("gpt", "b"),
    ]
    [chat] = chats(write("a.json", json.dumps([{"conversations": [{"from": who, "value": it} for who, it in turns]}])))
    assert [message["role"] for message in chat] == ["user", "assistant", "tool", "assistant"]
    assert chat[1]["tool_calls"] == [{"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": [user([{"type": "image"}]), AB[1]]}, "a part of a message is not text"),
        ({"messages": [user("a"), assistant(None)]}, "has no 'text' or 'content'"),
        ({"messages": [user("a"), assistant("b", weight=0.5)]}, "'weight' of a message must be 0 or 1"),
        ({"messages": [user("a"), assistant("", tool_calls=[{"name": "f", "arguments": "{"}])]}, "not a JSON object"),
        ({"messages": [user("a"), assistant("", tool_calls=[call("f", n=10**30)])]}, "write that as a string"),
        ({"messages": [user("\ud800"), AB[1]]}, "surrogate"),
        ({"messages": spoken("user:a", "x:b", "y:c")}, "is the assistant is unclear"),
        ({"messages": AB, "tools": 3}, "'tools' is not a list of objects"),
        ({"prompt": "a", "completion": None}, "'completion' is missing or null"),
    ],
)
def test_broken_records(record, cause, write, caplog):
    file = write("a.jsonl", jsonl({"messages": AB}, record))
    with pytest.raises(htc.CorpusError, match=rf"a\.jsonl, line 2: .*{cause}"):
        chats(file)
    assert chats(file, on_error="skip") == [AB] and "1 broken records skipped" in caplog.text


@settings(max_examples=15)
@given(
    st.lists(
        st.lists(st.text(st.sampled_from('a "\\\n\t\0\x1f\x7f/é😀\u2028')), min_size=2, max_size=4),
        min_size=2,
        max_size=4,
    )
)
def test_plain_lines_are_stored_as_python_would_store_them(tmp_path_factory, texts):
    wanted, file = [alternating(*turns) for turns in texts], tmp_path_factory.mktemp("plain") / "a.jsonl"
    file.write_text(jsonl(*({"messages": chat} for chat in wanted)))
    stored = load("chat", str(file), split="train").data["messages"].to_pylist()
    assert stored == [[json.dumps(message, ensure_ascii=False) for message in chat] for chat in wanted]


def test_dialogs_has_only_the_assistant_as_a_response(write, caplog):
    calling = [user("e"), assistant(None, tool_calls=[call("f")]), {"role": "tool", "content": "out"}, assistant("f")]
    file = write("a.jsonl", jsonl({"messages": [*ABCD, *calling, user("g"), assistant("h", weight=0)]}))
    assert pairs("dialogs", file) == [("a", "b"), ("c", "d"), ("e", "f")]
    assert (
        "2 system prompts, tool calls and tool results skipped" in caplog.text
        and "1 turns with weight 0" in caplog.text
    )
    with pytest.raises(htc.CorpusError, match='the config "chat" can read'):
        pairs("dialogs", write("b.jsonl", jsonl(RECORDS["Alpaca"][0])))


@pytest.mark.parametrize("sample", SAMPLE_AND_REAL)
def test_the_built_in_chats_are_split_as_dialogs_is(sample):
    whole, paired = load("chat", sample=sample), load("dialogs", sample=sample)
    assert list(whole) == list(paired)
    for split in ("validation", "test"):
        texts = [[message["content"] for message in chat] for chat in whole[split]["messages"]]
        adjacent = [pair for turns in texts for pair in pairwise(turns) if all(map(str.strip, pair))]
        assert adjacent == list(zip(paired[split]["post"], paired[split]["response"], strict=True))
    assert list(load("chat", sample=sample, streaming=True, split="test")) == list(whole["test"])
