"""`TokenizeChat` against the slow oracle, over every template that TRL ships."""

import copy
import datetime
import json
import re

import pytest
from chat_oracle import (
    FOLDER,
    MARKUP,
    TEMPLATES,
    alternating,
    assistant,
    call,
    dataset_of,
    expected,
    ours,
    result,
    source,
    system,
    targets,
    tokenizer_for,
    tool,
    user,
)
from datasets import Dataset
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import BERT, SMOL, T5, load, tokenizer
from tokenizer_forms import trained_form

import hf_textcorpora as htc

TOOLS = [tool("weather")]
PLAIN = [system("Be brief."), *alternating("Hi", "Hello!", "2 + 2?", "Four.")]
CALLING = [
    user("Rain?"),
    assistant("", tool_calls=[call("weather", city="Oslo", days=0.7)], reasoning_content="Look."),
    result("Wet."),
    assistant("Yes.", reasoning_content="It is wet."),
    *alternating("Thanks", "Welcome."),
]
# One of each way in which templates differ.
KINDS = ["smollm2", "qwen3", "glm4moe", "phi3", "mistral_7b_v0_3", "deepseek_r1_distill", "llama3_1", "gemma4"]


def chats_for(name, most_exchanges=3):
    """Their texts are made of white space, tags, special tokens and whatever strings the template has."""
    own = [text.replace("\\n", "\n") for text in re.findall(r"""['"]([^'"{}]{1,24})['"]""", source(name))]
    usual = ["a", "hi there", "é😀", "e\u0301", " ", "\n", "\xa0", "<", '"\\', "<think>", "</think>", "<eos>"]
    pieces = st.sampled_from(usual) | st.sampled_from(sorted({"b", *own, *MARKUP.findall(source(name))}))
    texts = st.sampled_from(["a", "b c"]) | st.lists(pieces, max_size=3).map("".join)
    more = st.just({}) | st.fixed_dictionaries({}, optional={"reasoning_content": texts, "weight": st.just(0)})
    answers = st.builds(lambda text, keys: [assistant(text, **keys)], texts, more)
    calls = st.builds(
        lambda text, city: [assistant(text, tool_calls=[call("weather", city=city)]), result(city)], texts, texts
    )
    exchanges = st.tuples(texts.map(lambda text: [user(text)]), st.one_of(st.just([]), st.just([]), calls), answers)
    return st.builds(
        lambda opening, rest: [*opening, *(message for parts in rest for part in parts for message in part)],
        st.lists(texts.map(system), max_size=1),
        st.lists(exchanges, min_size=1, max_size=most_exchanges),
    )


def check(template, chats, **options):
    tools = [TOOLS if any("tool_calls" in message for message in chat) else None for chat in chats]
    wanted = [expected(template, chat, offered, **options) for chat, offered in zip(chats, tools, strict=True)]
    assert ours(template, chats, tools, on_error="skip", **options) == wanted
    return wanted


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_equals_the_oracle(name):
    template = tokenizer_for(name)
    shown = check(template, [PLAIN, PLAIN[1:], CALLING])
    # Templates for pictures read only lists of parts.
    assert shown[1] or name.startswith(("idefics", "llava", "smolvlm"))
    for _, labels in shown[0] + shown[1] + shown[2]:
        assert not re.search(r"brief|Hi|2 \+|Rain|Wet|Thanks", "|".join(targets(template, labels)))

    @settings(max_examples=2, phases=[Phase.generate])
    @given(st.lists(chats_for(name, 2), min_size=3, max_size=3))
    def odd_chats(chats):
        check(template, chats)

    odd_chats()


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=6)
@given(st.data())
def test_odd_chats_with_options(name, data):
    options = {"train_on": data.draw(st.sampled_from(["assistant", "last"]))}
    options["stop_tokens"] = data.draw(st.lists(st.sampled_from(MARKUP.findall(source(name))), max_size=1))
    check(tokenizer_for(name), data.draw(st.lists(chats_for(name), min_size=3, max_size=5)), **options)


@pytest.mark.parametrize("name", KINDS)
def test_long_chats_are_read_by_windows_to_the_same_result(name):
    plain = [system("Be brief."), *alternating(*(f"text {number}" for number in range(22)))]
    thinking = [*plain[:8], assistant("so", reasoning_content="hm"), *plain[9:]]
    agent = [
        user("Go"),
        *(it for day in range(10) for it in (assistant("", tool_calls=[call("weather", day=day)]), result("ok"))),
        assistant("Done."),
    ]
    assert check(tokenizer_for(name), [plain, plain[1:], thinking, agent])[0]


def with_template(text):
    template = copy.deepcopy(tokenizer_for("smollm2"))
    template.chat_template = text
    return template


@pytest.mark.parametrize(
    "shown",
    [
        "m.content | upper",
        "m.content | tojson",
        "m.content[:40]",
        "m.content | e",
        "m.content | indent(2)",
        "m.content.split() | join(' ')",
        "m.content + ('!' if m.content | length > 30 else '')",
        "'yes' if m.content == 'b' else m.content",
        "m.content.replace(needle, '')",
        "m.content + ('!' if 'secret' in m.content | lower else '')",
        "m.content.strip('.')",
        "loop.index ~ m.content",
        "(messages | length) ~ m.content",
    ],
)
def test_templates_that_do_more_than_copy(shown):
    template = with_template(
        "{% set needle = 'x y' %}{% for m in messages %}{{ m.role }}:{{ " + shown + " }}<eos>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    texts = ["b", "a x y", "SECRET", "Dots...", "long " * 9 + "end", 'q"<\n  r']
    chats = [*(alternating("a", text) for text in texts), alternating(*"cd" * 11)]
    assert all(check(template, chats))


@pytest.mark.parametrize("kind", [SMOL, T5, BERT, "ptb", "arabic"])
def test_tokenizers_of_every_kind(kind):
    template = tokenizer_for("smollm2", kind)
    template.eos_token = "<|im_end|>"
    chats = [PLAIN, alternating("né e\u0301 \x04", "the 😀 aer", "a", " b ")] * 2
    assert all(check(template, chats))


@pytest.mark.parametrize("form", ["Llama 2", "Mistral", "Gemma", "o200k", "prefix space"])
@pytest.mark.parametrize("name", ["smollm2", "mistral_7b_v0_3"])
def test_the_tokenizers_of_current_models(form, name, engines_at_once):
    template = trained_form(form, load("novels", sample=True, split="train")["text"], 1500)
    template.chat_template, template.eos_token, template.bos_token = source(name), "</s>", "<s>"
    template.add_tokens(sorted(set(MARKUP.findall(source(name)))), special_tokens=True)
    odd = alternating("a▁b▁c  d", "紅 😀\n\n    the", " x", "▁")
    assert all(check(template, [PLAIN, PLAIN[1:], odd]))

    @settings(max_examples=5)
    @given(st.lists(chats_for(name), min_size=3, max_size=5))
    def odd_chats(chats):
        check(template, chats)

    odd_chats()


def test_a_character_with_no_id_is_named():
    with pytest.raises(ValueError, match="no id for 'Y', and no unknown token"):
        ours(
            tokenizer_for("smollm2", "ptb_char"),
            [[system("Y"), *alternating("a", "b")]],
            chat_template=("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"),
        )


def test_the_fast_engine_gives_the_same():
    chats = [
        alternating(f"question {number} " * 9 + "?", f"réponse {number}", "e\u0301\x04", "ok") for number in range(2000)
    ]
    rows = ours(tokenizer(SMOL), chats)
    assert rows[::97] == [expected(tokenizer(SMOL), chat) for chat in chats[::97]]


def said(name, chat, tools=None, **options):
    template = tokenizer_for(name)
    return [targets(template, labels) for _, labels in ours(template, [chat], [tools], **options)[0]]


def test_the_cases_of_the_rule(caplog):
    assert said("smollm2", PLAIN) == [["Hello!<|im_end|>", "Four.<|im_end|>"]]
    assert said("smollm2", PLAIN, train_on="last") == [["Four.<|im_end|>"]]
    # History is rewritten, so each turn has a row.
    thought = "<think>\n\n</think>\n\n"
    assert said("qwen3", PLAIN) == [[f"{thought}Hello!<|im_end|>"], [f"{thought}Four.<|im_end|>"]]
    assert said("qwen3", PLAIN, template_options={"enable_thinking": False})[1] == ["Four.<|im_end|>"]
    # No turn is closed.
    assert [run[run.index("</think>") :] for run in said("glm4moe", PLAIN)[0]] == [
        "</think>\nHello!<|user|>",
        "</think>\nFour.<eos>",
    ]
    # The end token comes only after the last turn, and the model stops before it.
    assert said("phi3", PLAIN, stop_tokens=["<|end|>"]) == [["Hello!<|end|>", "Four.<|end|>"]]
    assert said("smollm2", alternating("a", "b<|im_end|>c"), stop_tokens=["<|im_end|>"]) == [["b<|im_end|>c<|im_end|>"]]
    assert (
        "1 conversations whose text contains a special token" in caplog.text and "template_options" not in caplog.text
    )
    said("deepseek_r1_distill", PLAIN)
    assert "2 turns that do not begin with the generation prompt (template_options" in caplog.text


def test_a_system_prompt_that_shows_only_beside_the_last_question_stays_in_the_context():
    template = tokenizer_for("mistral_7b_v0_3")
    for place, (ids, labels) in zip((2, 4), ours(template, [PLAIN])[0], strict=True):
        context = template.apply_chat_template(PLAIN[:place], add_generation_prompt=True)["input_ids"]
        assert "Be brief." in template.decode(context) and ids[: len(context)] == context
        assert targets(template, labels) == [f" {PLAIN[place]['content']}<eos>"]


def test_the_generation_config_beside_the_tokenizer_gives_the_stops(tmp_path):
    template = tokenizer_for("phi3")
    template.save_pretrained(tmp_path)
    assert len(ours(htc.load_tokenizer(tmp_path), [PLAIN])[0]) == 2
    stops = [template.eos_token_id, template.convert_tokens_to_ids("<|end|>")]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    assert ours(htc.load_tokenizer(tmp_path), [PLAIN]) == [expected(template, PLAIN, stop_tokens=["<|end|>"])]


def test_calls_are_targets_and_their_results_are_not():
    [runs] = said("qwen2_5", CALLING, TOOLS)
    assert (
        runs[0]
        == '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", "days": 0.7}}\n</tool_call><|im_end|>'
    )
    assert runs[1:] == ["Yes.<|im_end|>", "Welcome.<|im_end|>"]


def test_what_a_template_cannot_show_is_an_error_with_its_row_or_is_counted(caplog):
    template = tokenizer_for("smollm2")
    with pytest.raises(ValueError, match=r"row 1: the chat template drops the call of 'weather'.*on_error=\"skip\""):
        ours(template, [PLAIN, CALLING])
    with pytest.raises(ValueError, match=r"row 0: the chat template raises TemplateError: System role not supported"):
        ours(tokenizer_for("gemma"), [PLAIN])
    with pytest.raises(ValueError, match="row 0: a message has no 'role'"):
        ours(template, [[{"from": "human", "value": "a"}]])
    thinking = [user("a"), assistant("b", reasoning_content="c"), user("d")]
    rows = ours(template, [CALLING, thinking, [user("a")], []], [None, TOOLS, None, None], on_error="skip")
    assert list(map(len, rows)) == [0, 1, 0, 0]
    for count in (
        "1 conversations skipped",
        "1 turns with reasoning",
        "1 lists of tools",
        "2 conversations with no turn",
    ):
        assert count in caplog.text
    assert "1 messages after the last target" in caplog.text


def test_train_on_all():
    template = tokenizer_for("smollm2")
    [[(ids, labels)]] = ours(template, [[*PLAIN, user("More")]], train_on="all")
    assert ids == labels == template.apply_chat_template([*PLAIN, user("More")])["input_ids"]
    assert "Hello" not in "".join(
        said("smollm2", [*PLAIN[:2], assistant("Hello!", weight=0), *PLAIN[3:]], train_on="all")[0]
    )


def test_the_date_is_fixed():
    template = tokenizer_for("llama3_2")
    [[(ids, _)]] = ours(template, [PLAIN], date="2031-02-03")
    assert "03 Feb 2031" in template.decode(ids)
    assert htc.TokenizeChat(template).date == datetime.date.today() and htc.TokenizeChat(tokenizer(SMOL)).date is None


def test_every_interface_and_every_kind_of_column_give_the_same():
    template = tokenizer_for("qwen3")
    other = [user("Time?"), assistant("", tool_calls=[call("clock", zone=1)]), result("Noon."), assistant("Noon.")]
    exact = copy.deepcopy(CALLING)
    exact[1]["tool_calls"][0]["function"]["arguments"]["days"] = 2
    chats, tools = [PLAIN, exact, other], [None, TOOLS, TOOLS]
    wanted = [ids for chat, offered in zip(chats, tools, strict=True) for ids, _ in expected(template, chat, offered)]
    step, as_strings = htc.TokenizeChat(template), copy.deepcopy(chats)
    for each in (each for chat in as_strings for message in chat for each in message.get("tool_calls", ())):
        each["function"]["arguments"] = json.dumps(each["function"]["arguments"])
    for rows in (
        dataset_of(chats, tools),
        Dataset.from_dict({"messages": chats, "tools": tools}),
        Dataset.from_dict({"messages": as_strings, "tools": [offered and json.dumps(offered) for offered in tools]}),
    ):
        stream, gone = rows.to_iterable_dataset(), rows.column_names
        for made in (
            htc.apply(rows, step),
            htc.apply(stream, step),
            rows.map(step, batched=True),
            rows.map(step, batched=True, remove_columns=gone, batch_size=1),
            stream.map(step, batched=True, remove_columns=gone),
        ):
            assert [row["input_ids"] for row in made] == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_on": "user"}, "train_on"),
        ({"chat_template": "template.jinja"}, "not a name or a path"),
        ({"chat_template": "{% if %}"}, "not valid Jinja, at line 1"),
        ({"template_options": {"tools": []}}, "cannot set 'tools'"),
        ({"date": "soon"}, "date is a day"),
        ({"stop_tokens": ["no such token"]}, "not a token"),
        ({"column": "chat"}, "holds int64"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ours(tokenizer_for("smollm2"), [PLAIN], **options)


@pytest.mark.parametrize("name", [name for name in TEMPLATES if (FOLDER / f"{name}_training.jinja").exists()])
def test_targets_differ_from_those_of_trls_twin_only_at_the_edges_of_turns(name):
    """Each difference is one of these.

    - The twin also marks the white space after the stop, or a `<think>` that the generation prompt already gives.
    - The twin leaves out a token of white space that lies across the end of the prompt. It is a target of ours.
    - The twin starts after a prompt that the turn does not begin with, and we start where the two differ.
    """
    template, twin = tokenizer_for(name), source(f"{name}_training")
    stops = [token for token in ["<|eot_id|>"] if token in twin]
    for chat, tools in [(PLAIN[1:3], None), (PLAIN, None), (CALLING, TOOLS)]:
        rows = ours(template, [chat], [tools], on_error="skip", stop_tokens=stops)[0]
        if len(rows) != 1:
            continue
        [(ids, labels)] = rows
        theirs = template.apply_chat_template(chat, tools, chat_template=twin, return_assistant_tokens_mask=True)
        if theirs["input_ids"] in (ids, ids[:-1]):
            marked = list(zip(ids, labels, [*theirs["assistant_masks"], 1], strict=False))
            only_theirs = targets(
                template, [token if mark and label == -100 else -100 for token, label, mark in marked]
            )
            only_ours = targets(template, [-100 if mark else label for _, label, mark in marked])
            assert all(run.strip() in ("", "<think>") for run in only_theirs)
            assert all(run.isspace() or (name.startswith("laguna") and run.endswith("</think>")) for run in only_ours)
