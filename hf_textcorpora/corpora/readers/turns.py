"""The turns of a conversation, however they were written, as the messages that chat templates take."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from hf_textcorpora.corpora.readers.request import BrokenRecord, folded

Message = dict[str, Any]
TEXT_KEYS, SPEAKER_KEYS = ("content", "text", "value"), ("role", "from", "speaker", "sender")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "ipython"), "tool"),
}
DEEPEST_MESSAGE = 8


def holds_conversations(turns: list[Any]) -> bool:
    """Lists of strings are conversations. A list of objects is one turn, made of several messages."""
    return bool(turns) and all(isinstance(it, list) and all(isinstance(text, str) for text in it) for it in turns)


def split_turns(text: str, separator: str) -> list[str]:
    return [turn.strip() for turn in text.strip().removesuffix(separator.strip()).split(separator)]


def messages_of(turns: list[Any], names: Mapping[str, Any]) -> tuple[list[Message], bool]:
    """The messages, and whether the data says who the assistant is. If not, speakers alternate from the user on.

    `names` may give the keys of a turn's `role` and `content`.
    """
    text_keys = tuple(str(names[name]) for name in ("content", "text") if name in names) or TEXT_KEYS
    speaker_keys = (str(names["role"]),) if "role" in names else SPEAKER_KEYS
    speakers = [lookup(turn, speaker_keys) if isinstance(turn, dict) else None for turn in turns]
    speakers = [place if speaker is None else folded(speaker) for place, speaker in enumerate(speakers)]
    if roles := _roles_of(speakers):
        ours = {*map(folded, (*text_keys, *speaker_keys))}
        said = zip(turns, speakers, roles, strict=True)
        return [_message(turn, speaker, role, text_keys, ours) for turn, speaker, role in said], True
    messages: list[Message] = []
    spoken = 0
    for speaker, run in groupby(zip(speakers, turns, strict=True), key=lambda turn: turn[0]):
        role = "system" if ROLES.get(speaker) == "system" else ("user", "assistant")[spoken % 2]
        spoken += role != "system"
        messages.append({"role": role, "content": " ".join(_spoken(turn, text_keys) for _, turn in run)})
    return messages, False


def _roles_of(speakers: list[Any]) -> list[str] | None:
    roles = [ROLES.get(speaker, speaker) for speaker in speakers]
    if any(isinstance(role, int) for role in roles):
        if {"user", "assistant"} & set(roles):
            raise BrokenRecord("some messages have a 'role' and others have none")
        return None
    missing, unknown = {"user", "assistant"} - set(roles), set(roles) - set(ROLES.values())
    if len(missing) == 2:
        return None
    if missing and len(unknown) > 1:
        raise BrokenRecord(f"which of {sorted(name[:20] for name in unknown)[:4]} is the {min(missing)} is unclear")
    if missing == {"assistant"} and not unknown and "system" in roles[roles.index("user") :]:
        # In task dialogs, the side that answers is called SYSTEM.
        unknown = {"system"}
    return [min(missing) if missing and role in unknown else role for role in roles]


def lookup(record: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    """The value under the first of the keys that has one, whatever their case."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    wanted = set(map(folded, keys))
    return next((value for key, value in record.items() if value is not None and folded(key) in wanted), None)


def _no_text(turn: Any) -> BrokenRecord:
    if not isinstance(turn, dict):
        return BrokenRecord("a message has no 'text' or 'content'")
    found = [key[:20] for key, value in turn.items() if value is not None][:6]
    return BrokenRecord(
        f"""a message has no 'text' or 'content', only {found}; pass its key as columns={{"content": ...}}"""
    )


def _spoken(turn: Any, keys: tuple[str, ...], depth: int = 0) -> str:
    if depth > DEEPEST_MESSAGE:
        raise BrokenRecord("a message is nested too deeply")
    text = lookup(turn, keys) if isinstance(turn, dict) else turn
    if isinstance(text, list):
        return " ".join(_spoken(part, keys, depth + 1) for part in text)
    if not isinstance(text, str | int | float):
        raise _no_text(turn)
    return str(text)


def _message(turn: Message, speaker: object, role: str, text_keys: tuple[str, ...], ours: set[str]) -> Message:
    content = lookup(turn, text_keys)
    if len(turn) == 2 and type(content) is str and speaker != "function_call":
        return {"role": role, "content": content}
    message = {"role": role, "content": content} | {key: it for key, it in turn.items() if folded(key) not in ours}
    if speaker == "function_call":
        message |= {"content": "", "tool_calls": content}
    if message["content"] is None and not any(
        map(turn.get, ("tool_calls", "function_call", "refusal", *REASONING_KEYS))
    ):
        raise _no_text(turn)
    return cleaned(message)


def cleaned(given: Any) -> Message:
    """With its content as one string, its arguments as objects, no null key, and `weight` 0 if it is not trained on."""
    if not isinstance(given, dict) or not isinstance(given.get("role"), str):
        raise BrokenRecord("a message has no 'role'")
    message = {key: value for key, value in given.items() if value is not None}
    message["content"] = _text(message.get("content", message.pop("refusal", "")), message["role"])
    if calls := _parsed(message.pop("tool_calls", None) or message.pop("function_call", None)):
        message["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    weight = message.get("weight", 1)
    if message.get("label") is False or message.get("train") is False or weight in (0, "0", "0.0"):
        message["weight"] = 0
    elif weight not in (1, "1", "1.0"):
        raise BrokenRecord("the 'weight' of a message must be 0 or 1")
    return message


def _text(content: Any, role: str) -> str:
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) and "type" in part else part for part in parts]
    if texts and all(isinstance(text, str) for text in texts) and (role != "tool" or texts != parts):
        return "".join(texts)  # type: ignore[arg-type]
    if role == "tool" or isinstance(content, int | float):
        return json.dumps(content, ensure_ascii=False, default=str)
    if texts:
        raise BrokenRecord("a part of a message is not text")
    return ""


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _call(call: Any) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BrokenRecord("a tool call has no 'name'")
    arguments = _parsed(function.get("arguments", function.get("parameters")) or {})
    if not isinstance(arguments, dict):
        raise BrokenRecord(f"the arguments of the call of {function['name'][:40]!r} are not a JSON object")
    others = {key: value for key, value in call.items() if value is not None and (function is not call or key == "id")}
    return others | {
        "type": call.get("type") or "function",
        "function": {"name": function["name"], "arguments": arguments},
    }


def tools_of(value: Any) -> list[dict[str, Any]] | None:
    """From a list or its JSON. None if there is no tool."""
    tools = _parsed(value) or []
    tools = [_parsed(tool) for tool in (tools if isinstance(tools, list) else [tools])]
    if not all(isinstance(tool, dict) for tool in tools):
        raise BrokenRecord("'tools' is not a list of objects")
    return tools or None
