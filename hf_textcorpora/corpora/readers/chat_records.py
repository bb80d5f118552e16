"""A record in any of the usual layouts, as conversations."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from hf_textcorpora.core.json_cells import as_json, exact_json
from hf_textcorpora.corpora.readers.objects import field_of
from hf_textcorpora.corpora.readers.request import BrokenRecord, OtherFields, Request, folded
from hf_textcorpora.corpora.readers.turns import (
    Message,
    holds_conversations,
    messages_of,
    split_turns,
    tools_of,
)

# The keys that make a record, in the order in which they are tried: a list of turns, or a question and its answer.
LAYOUTS = (
    ("messages",),
    ("conversations",),
    ("conversation",),
    ("instruction", "output"),
    ("instruction", "response"),
    ("prompt", "completion"),
    ("prompt", "response"),
    ("question", "answer"),
    ("question", "response"),
    ("input", "output"),
    ("post", "response"),
)
LAYOUT_NAMES = tuple(dict.fromkeys(name for layout in LAYOUTS for name in layout))
BESIDE = ("system", "system_prompt", "input", "context", "history", "tools", "functions", "label")
# The keys of a turn that `columns=` may name. "text" is another word for "content".
IN_TURNS = ("role", "content", "text")


def layouts_for(columns: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Those that have the names which the user declared."""
    declared = columns.keys() & {*LAYOUT_NAMES} - {*BESIDE}
    return [layout for layout in LAYOUTS if declared <= {*layout}] or list(LAYOUTS)


def turn_lists(value: Any, separator: str | None) -> list[list[Any]]:
    """The conversations in a list, in its JSON, or in a text with separators."""
    if isinstance(value, str):
        try:
            value = json.loads(value) if separator is None else split_turns(value, separator)
        except ValueError:
            raise OtherFields("the turns are text and not a list; pass turn_separator= to split it") from None
    if not isinstance(value, list):
        raise BrokenRecord("'messages' is not a list")
    return value if holds_conversations(value) else [value]


def conversations_in(record: Any, request: Request) -> Iterator[tuple[list[str], list[str] | None]]:
    """The JSON of each message and of each tool, for each conversation."""
    for messages, tools in _conversations(record, request):
        if not messages:
            request.counts.add("conversations with no message skipped")
            continue
        try:
            texts = (
                [as_json(it) if len(it) == 2 else exact_json(it) for it in messages],
                tools and [*map(exact_json, tools)],
            )
            "".join([*texts[0], *(texts[1] or ())]).encode()
        except UnicodeError:
            raise BrokenRecord("it holds half of a surrogate pair, which is not a character") from None
        except (ValueError, ArithmeticError):
            raise BrokenRecord("it holds a number that `datasets` cannot read; write that as a string") from None
        yield texts


def _conversations(record: Any, request: Request) -> Iterator[tuple[list[Message], Any]]:
    names, separator = request.options.columns, request.options.turn_separator
    if not isinstance(record, dict):
        if not isinstance(record, list | str):
            raise BrokenRecord("expected an object or a list of turns")
        yield from ((messages_of(turns, names)[0], None) for turns in turn_lists(record, separator))
        return
    fields = {folded(key): value for key, value in record.items() if value is not None}
    fields |= {name: field_of(record, name, request) for name in names if name not in IN_TURNS}
    layout = next((it for it in layouts_for(names) if all(fields.get(name) is not None for name in it)), None)
    if layout is None:
        if present := [name for it in LAYOUTS if all(request.find(record, name) for name in it) for name in it]:
            raise BrokenRecord(f"{next(name for name in present if fields.get(name) is None)!r} is missing or null")
        raise OtherFields(request.lacking(record))
    if len(layout) == 2:
        found = [_exchange(fields, *layout, names)]
    elif isinstance(value := fields[layout[0]], list) and value and all(map(request.has_fields, value)):
        yield from (each for inner in value for each in _conversations(inner, request))
        return
    else:
        found = [messages_of(turns, names)[0] for turns in turn_lists(value, separator)]
    system = _filled(fields.get("system") or fields.get("system_prompt"), "system")
    for messages in found:
        if folded(fields.get("label")) == "false":
            messages = _untrained(messages)
        if system and messages[:1] != [opening := {"role": "system", "content": system}]:
            messages = [opening, *messages]
        yield messages, tools_of(fields.get("tools") or fields.get("functions"))


def _filled(value: Any, name: str) -> str:
    if isinstance(value, list | dict):
        raise BrokenRecord(f"{name!r} holds a list or an object, not text")
    return "" if value is None or not str(value).strip() else str(value)


def _untrained(messages: list[Message]) -> list[Message]:
    return [it | {"weight": 0} if it["role"] == "assistant" else it for it in messages]


def _exchange(fields: Mapping[str, Any], asking: str, answering: str, names: Mapping[str, Any]) -> list[Message]:
    """Either side may be messages, and then only the answer's are trained on."""
    question, answer = fields[asking], fields[answering]
    if not isinstance(question, list):
        parts = (_filled(fields.get(name), name) for name in dict.fromkeys([asking, "input", "context"]))
        question = [{"role": "user", "content": "\n\n".join(filter(None, parts))}]
    if not isinstance(answer, list):
        answer = [{"role": "assistant", "content": _filled(answer, answering)}]
    if {"role": "user", "content": ""} in question or answer == [{"role": "assistant", "content": ""}]:
        return []
    if not isinstance(history := fields.get("history") or [], list) or (history and not holds_conversations(history)):
        raise BrokenRecord("'history' is not a list of pairs of texts")
    earlier = messages_of([text for pair in history for text in pair], {})[0]
    return [*earlier, *_untrained(messages_of(question, names)[0]), *messages_of(answer, names)[0]]
