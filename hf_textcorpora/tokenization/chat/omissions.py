"""What a template leaves out of a conversation. A tool call or a whole turn is an error, and the rest is counted."""

from collections.abc import Iterator, Sequence
from typing import Any

from hf_textcorpora.corpora.readers.turns import Message
from hf_textcorpora.tokenization.chat.rule import MOST_REMEMBERED, Rule, mark, marked
from hf_textcorpora.tokenization.chat.template import CannotShow, Chat

UNSHOWN = "that the chat template does not show"


def _form(message: Message) -> tuple[Any, ...]:
    if len(message) == 2 and message["content"]:
        return (message["role"],)
    calls = len(message.get("tool_calls", ()))
    return message["role"], bool(message["content"]), bool(message.get("reasoning_content")), calls


class Omissions:
    """They are found by rendering marks in place of the texts, once for each form that a turn and its lead-up have."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._found: dict[Any, list[str]] = {}

    def of(self, chat: Chat, turns: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Each with the turn that it comes with."""
        forms, first = [*map(_form, chat.messages)], 0
        for turn in turns:
            key = (first == 0, chat.tools is None, *forms[first : turn + 1])
            if (found := self._found.get(key)) is None:
                found = list(self._look(chat, first, turn))
                if len(self._found) < MOST_REMEMBERED:
                    self._found[key] = found
            for what in found:
                yield turn, what
            first = turn + 1

    def _look(self, chat: Chat, first: int, turn: int) -> Iterator[str]:
        messages = chat.messages[: turn + 1]
        probe = Chat([marked(message, place) for place, message in enumerate(messages)], chat.tools)
        is_answer = turn > 0 and messages[turn]["role"] == "assistant"
        text = (self._rule.turn(probe, turn).text if is_answer else self._rule.render(*probe)).lower()
        if chat.tools and not first and self._rule.render(*probe) == self._without_tools(probe):
            yield f"lists of tools {UNSHOWN}"
        for place, message in enumerate(messages[first:], first):
            calls = message.get("tool_calls", ())
            for number, call in enumerate(calls):
                if mark(place, number) not in text:
                    raise CannotShow(f"the chat template drops the call of {call['function']['name'][:40]!r}")
            if message["content"] and mark(place, "text") not in text:
                if place == turn and not calls:
                    raise CannotShow(f"the chat template drops the text of the {message['role'][:20]}")
                yield f"texts of {message['role'][:20]!a} messages {UNSHOWN}"
        if messages[turn].get("reasoning_content") and mark(turn, "reasoning") not in text:
            yield f"turns with reasoning {UNSHOWN}"

    def _without_tools(self, chat: Chat) -> str | None:
        try:
            return self._rule.render(chat.messages, None)
        except CannotShow:
            return None
