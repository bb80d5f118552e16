"""Conversations that are longer than a row."""

import re

import pytest
from chat_oracle import alternating, assistant, call, expected, ours, result, system, targets, tokenizer_for, tool, user
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_textcorpora.tokenization.chat.template import ChatTemplate


def numbered(sizes, end="."):
    return [system("Be brief."), *alternating(*(f"m{number}" + " a" * size + end for number, size in enumerate(sizes)))]


def messages_in(text, chat):
    return [chat[0], *(chat[int(number) + 1] for number in re.findall(r"m(\d+)[ .]", text))]


@pytest.mark.parametrize("name", ["smollm2", "qwen3", "glm4moe"])
@settings(max_examples=12)
@given(st.lists(st.integers(0, 25), min_size=2, max_size=40), st.integers(110, 250), st.sampled_from([".", ". "]))
def test_rows_are_excerpts_with_the_system_prompt_and_each_turn_is_a_target_once(name, sizes, length, end):
    template, chat = tokenizer_for(name), numbered(sizes, end)
    [rows], said = ours(template, [chat], max_length=length), []
    for ids, labels in rows:
        excerpt = messages_in(template.decode(ids), chat)
        numbers = [int(re.search(r"m(\d+)", run)[1]) for run in targets(template, labels)]
        assert len(ids) <= length and excerpt[1]["role"] == "user"
        trained = [it if it in [chat[number + 1] for number in numbers] else it | {"weight": 0} for it in excerpt]
        assert [(ids, labels)] == expected(template, trained + chat[numbers[-1] + 2 :][:1])
        # Where each turn has a row of its own, the turns before it in its excerpt are context as well.
        if name != "qwen3" and excerpt[1] != chat[1] and excerpt[2] != chat[numbers[0] + 1]:
            assert next(place for place, label in enumerate(labels) if label != -100) <= length // 2
        said += numbers
    assert said == list(range(1, len(sizes), 2))
    whole = expected(template, chat)
    assert rows == whole or max(len(ids) for ids, _ in whole) > length


def test_later_rows_have_history_and_are_well_filled():
    template = tokenizer_for("smollm2")
    [rows] = ours(template, [numbered([5] * 400)], max_length=256)
    contexts = [next(place for place, label in enumerate(labels) if label != -100) for _, labels in rows[1:]]
    assert min(contexts) > 256 // 3 and min(len(ids) for ids, _ in rows[:-1]) > 256 * 0.8


def test_a_run_of_tool_calls_is_cut_between_calls_and_keeps_its_question_and_tools():
    template = tokenizer_for("qwen2_5")
    rounds = [[assistant("", tool_calls=[call("weather", day=day)]), result(f"day {day}")] for day in range(30)]
    chat = [user("Plan my month."), *(message for each in rounds for message in each), assistant("Done.")]
    [rows] = ours(template, [chat], [[tool("weather")]], max_length=800)
    texts = [template.decode(ids) for ids, _ in rows]
    assert len(rows) > 2 and all(
        "Plan my month.<|im_end|>\n<|im_start|>assistant\n<tool_call>" in text for text in texts
    )
    assert all("Looks it up." in text for text in texts) and max(len(ids) for ids, _ in rows) <= 800
    [(_, whole)] = expected(template, chat, [tool("weather")])
    assert [run for _, labels in rows for run in targets(template, labels)] == targets(template, whole)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 150), min_size=2, max_size=6), st.integers(2, 90))
def test_a_turn_that_cannot_fit_has_each_target_once_and_no_false_end(sizes, length):
    template, chat = tokenizer_for("smollm2"), numbered(sizes)
    [rows], [(_, whole)] = ours(template, [chat], max_length=length), expected(template, chat)
    assert [label for _, labels in rows for label in labels if label != -100] == [it for it in whole if it != -100]
    assert all(len(ids) == len(labels) <= length and labels[0] == -100 for ids, labels in rows)
    assert length < 80 or all("Be brief." in template.decode(ids) for ids, _ in rows)


@pytest.mark.parametrize("train_on", ["all", "last"])
def test_the_other_targets_are_split_too(train_on):
    template, chat = tokenizer_for("smollm2"), numbered([5] * 41)
    [rows] = ours(template, [chat], max_length=128, train_on=train_on)
    said = re.findall(r"m(\d+)", "".join(run for _, labels in rows for run in targets(template, labels)))
    assert list(map(int, said)) == (list(range(41)) if train_on == "all" else [39])
    assert all(len(ids) <= 128 and "Be brief." in template.decode(ids) for ids, _ in rows)


def test_the_other_overflows(caplog):
    template, chats = tokenizer_for("smollm2"), [numbered([1, 1]), numbered([1, 60]), numbered([60, 1])]
    short, long, _ = ours(template, chats)
    assert ours(template, chats, max_length=50, overflow="drop") == [short, [], []]
    assert "2 rows dropped for being over max_length=50" in caplog.text
    assert ours(template, chats, max_length=50, overflow="truncate") == [
        short,
        [(long[0][0][:50], long[0][1][:50])],
        [],
    ]
    assert "1 rows dropped because no target is left" in caplog.text
    with pytest.raises(ValueError, match=r"row 1: \d+ tokens of text do not fit max_length=50"):
        ours(template, chats, max_length=50, overflow="error")


@pytest.mark.parametrize(("name", "options"), [("smollm2", {}), ("qwen3", {"max_length": 128})])
@pytest.mark.parametrize("more", [{}, {"name": "bot"}])
def test_ten_times_the_turns_render_about_ten_times_the_messages(name, options, more, monkeypatch):
    render, rendered = ChatTemplate.render, []
    monkeypatch.setattr(
        ChatTemplate, "render", lambda *given, **how: rendered.append(len(given[1])) or render(*given, **how)
    )
    totals = []
    for turns in (70, 700):
        ours(tokenizer_for(name), [[user("a"), assistant("b", **more)] * turns], **options)
        totals.append(sum(rendered) - sum(totals))
    assert totals[1] <= 11 * totals[0]
