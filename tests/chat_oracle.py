"""The chat rule at its slowest: each turn is rendered by `apply_chat_template`, and tokens are placed by offsets."""

import copy
import json
import re
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
from datasets import Dataset
from support import tokenizer as shipped

import hf_textcorpora as htc

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = sorted(path.stem for path in FOLDER.glob("*.jinja") if "_training" not in path.stem)
MARKUP = re.compile(
    r"<\|[\w:]+\|>|<\uff5c[^<>]+\uff5c>|<\|\w+>|<\w+\|>|<(?:start|end)_of_\w+>|\[/?[A-Z_]{4,}\]|</assistant>"
)
SENTINEL = "\u2603"


class Refused(Exception):
    pass


def source(name):
    return (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def tokenizer_for(name, kind="dialogs"):
    """One of ours, with this template and with its markup as special tokens."""
    tokenizer = copy.deepcopy(shipped(kind))
    tokenizer.split_special_tokens, tokenizer.chat_template = False, source(name)
    tokenizer.add_tokens(sorted(set(MARKUP.findall(tokenizer.chat_template))), special_tokens=True)
    return tokenizer


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def system(text):
    return {"role": "system", "content": text}


def alternating(*texts):
    return [(user, assistant)[place % 2](text) for place, text in enumerate(texts)]


def call(name, **arguments):
    return {"id": "call12345", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(text, name="weather"):
    return {"role": "tool", "content": text, "tool_call_id": "call12345", "name": name}


def tool(name):
    parameters = {"type": "object", "properties": {"city": {"type": "string", "description": "Where."}}, "required": []}
    return {"type": "function", "function": {"name": name, "description": "Looks it up.", "parameters": parameters}}


def dataset_of(chats, tools=None):
    def cells(rows):
        texts = [row and [json.dumps(item) for item in row] for row in rows]
        return pa.array(texts, pa.list_(pa.string())).cast(pa.list_(pa.json_()))

    columns = {"messages": cells(chats), "tools": cells(tools or [None] * len(chats)), "chat": range(len(chats))}
    return Dataset(pa.table(columns), fingerprint="chats")


def ours(tokenizer, chats, tools=None, **options):
    """For each chat, its rows as (ids, labels)."""
    rows = [[] for _ in chats]
    for row in htc.apply(dataset_of(chats, tools), htc.TokenizeChat(tokenizer, **options)):
        rows[row["chat"]].append((row["input_ids"], row["labels"]))
    return rows


def targets(tokenizer, labels):
    """The text of each run of targets."""
    runs = "".join(" " if label == -100 else f"{label}," for label in labels).split()
    return [tokenizer.decode([int(label) for label in run.split(",")[:-1]]) for run in runs]


def _ended(messages):
    """With a sentinel in place of all that the last message says."""
    last = copy.deepcopy(messages[-1])
    if last["content"] or "tool_calls" not in last:
        last["content"] = SENTINEL
    for each in last.get("tool_calls", ()):
        each["function"] = {"name": SENTINEL, "arguments": {SENTINEL: SENTINEL}}
    return [*messages[:-1], last]


def _shared(one, other):
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _turn(tokenizer, chat, place, render, stops):
    """(text, start, stop)."""

    def tail(text, messages, more=(), **options):
        return _shared(text[::-1], render([*_ended(messages), *more], **options)[::-1])

    def found(tokens, text, start, past=0):
        return sorted(
            (m.start(), m.end())
            for token in tokens
            for m in re.finditer(re.escape(token), text)
            if m.start() >= start and m.end() > past
        )

    context, text = render(chat[:place], add_generation_prompt=True), render(chat[: place + 1])
    if not re.search(f"{SENTINEL}|u2603", render(_ended(chat[: place + 1]))):
        raise Refused
    asking = 0 if text.startswith(context) else len(context) - tail(context, chat[:place], add_generation_prompt=True)
    if not text.startswith(context[:asking]):
        text = context[:asking] + text[len(text) - tail(text, chat[:place], chat[place : place + 1]) :]
    start = _shared(context, text)
    after = len(text) - tail(text, chat[: place + 1])
    specials = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    if closing := found(stops, text, after, start)[:1] or found(specials, text, after, start)[-1:]:
        return text, start, closing[0][1]
    closed = text + tokenizer.eos_token
    if chat[place + 1 :]:
        longer = render(chat[: place + 2])
        rest = len(longer) - tail(longer, chat[: place + 1], chat[place + 1 : place + 2])
        for begin, end in found(specials, longer, rest)[:1]:
            closed = text[:after] + longer[rest:end] if longer[rest:begin].strip() == text[after:].strip() else closed
    return closed, start, len(closed)


def expected(tokenizer, chat, tools=None, *, train_on="assistant", stop_tokens=(), **variables):
    """The rows as (ids, labels), or none for a chat that the template cannot show."""

    def render(messages, **options):
        # Templates read reasoning under either name. Older versions of transformers do not supply both.
        messages = [{"thinking": it["reasoning_content"], **it} if "reasoning_content" in it else it for it in messages]
        try:
            return tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options, **variables)
        except Exception as error:
            raise Refused from error

    turns = [place for place, it in enumerate(chat) if place and it["role"] == "assistant" and it.get("weight", 1)]
    rows = []
    try:
        for place in turns[-1:] if train_on == "last" else turns:
            text, start, stop = _turn(tokenizer, chat, place, render, [tokenizer.eos_token, *stop_tokens])
            if rows and text.startswith(rows[-1][0][: rows[-1][1][-1][1]]) and start >= rows[-1][1][-1][1]:
                rows[-1] = (text, [*rows[-1][1], (start, stop)])
            else:
                rows.append((text, [(start, stop)]))
            renamed, names = copy.deepcopy(chat[: place + 1]), []
            for each in (each for message in renamed for each in message.get("tool_calls", ())):
                names.append(f"sought{len(names)}x")
                each["function"]["name"] = names[-1]
            if names and not all(map(render(renamed).__contains__, names)):
                raise Refused
    except Refused:
        return []
    return [_tokenized(tokenizer, *row) for row in rows]


def _tokenized(tokenizer, text, spans):
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    return encoded["input_ids"], [
        token if any(first < stop and last > start for start, stop in spans) else -100
        for token, (first, last) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    ]
