"""The chat rule: each turn is trained on as the model will see it and say it. Here a row is still text.

The context of a turn is the messages before it with the generation prompt. Its target is what the turn adds to that,
through the token at which generation stops. Turns share a row while the template only appends.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from hf_textcorpora.corpora.readers.turns import Message
from hf_textcorpora.tokenization.chat.template import CannotShow, Chat, ChatTemplate

# Up to this many turns, each is rendered with all that comes before it.
FEW_TURNS = 8
TURNS_A_WINDOW = 4
MOST_REMEMBERED = 1 << 14


class Span(NamedTuple):
    start: int
    stop: int
    # The place of its message.
    turn: int
    # The first character of the generation prompt that the turn's text does not have, if there is one.
    unmet: str = ""

    def moved(self, characters: int, turn: int) -> "Span":
        return Span(self.start + characters, self.stop + characters, turn, self.unmet)


class Row(NamedTuple):
    text: str
    spans: list[Span]

    def is_continued_by(self, later: "Row") -> bool:
        stop = self.spans[-1].stop
        return later.spans[0].start >= stop and later.text.startswith(self.text[:stop])


def shared_start(one: str, other: str) -> int:
    """The length of the common prefix."""
    low, high = 0, min(len(one), len(other))
    if one[:high] == other[:high]:
        return high
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def shared_end(one: str, other: str) -> int:
    return shared_start(one[::-1], other[::-1])


def mark(*places: object) -> str:
    return f"zq{'x'.join(map(str, places))}qz"


def marked(message: Message, place: int) -> Message:
    """With a mark in place of each of its texts. A rendering then shows where those are, and whether they are."""

    def edged(part: object) -> str:
        return f"\ue000{mark(place, part)}\ue000"

    changes: Message = {}
    if message["content"] or "tool_calls" not in message:
        changes["content"] = edged("text")
    if message.get("reasoning_content"):
        changes["reasoning_content"] = changes["thinking"] = edged("reasoning")
    if "tool_calls" in message:
        changes["tool_calls"] = [
            call | {"function": {"name": edged(number), "arguments": {edged("key"): edged("value")}}}
            for number, call in enumerate(message["tool_calls"])
        ]
    return message | changes


class Rule:
    def __init__(self, template: ChatTemplate) -> None:
        self.template, self.render = template, template.render
        self._windows: dict[Any, Any] = {}

    def turn(self, chat: Chat, place: int) -> Row:
        """The row of one turn alone."""
        messages, tools = chat
        context, text = self.render(messages[:place], tools, prompt=True), self.render(messages[: place + 1], tools)
        start, after = shared_start(context, text), len(text)
        if start < len(context):
            # Some templates show the system prompt only beside the last message. The model must see its real context.
            asking = len(context) - self._tail(chat, context, place - 1, place, prompt=True)
            if start < asking:
                text = context[:asking] + text[len(text) - self._tail(chat, text, place - 1, place + 1) :]
                start = shared_start(context, text)
        stops = list(self.template.stop_pattern.finditer(text, start))
        if len(stops) != 1 or text[stops[0].end() :].strip() or stops[0][0] in str(messages[place]):
            after = len(text) - self._tail(chat, text, place, place + 1)
            specials = [token for token in self.template.special_pattern.finditer(text, after) if token.end() > start]
            stops = [token for token in specials if token[0] in self.template.stops] or specials[-1:]
        if not stops:
            text = self._closed(chat, place, text, after)
        return Row(text, [Span(start, stops[0].end() if stops else len(text), place, context[start : start + 1])])

    def _with_marks(self, chat: Chat, place: int, end: int, *, prompt: bool = False) -> str:
        messages = [*chat.messages[:place], marked(chat.messages[place], place), *chat.messages[place + 1 : end]]
        return self.render(messages, chat.tools, prompt=prompt)

    def _tail(self, chat: Chat, text: str, place: int, end: int, *, prompt: bool = False) -> int:
        """How many characters follow the texts and calls of a message, in a rendering of the first `end`."""
        return shared_end(text, self._with_marks(chat, place, end, prompt=prompt))

    def _closed(self, chat: Chat, place: int, text: str, after: int) -> str:
        """For a template that closes no turn: with the token that opens the next one, or else with the end token."""
        if place + 1 < len(chat.messages):
            longer = self.render(chat.messages[: place + 2], chat.tools)
            # The turn's reasoning may be gone now, so its end is looked for anew.
            rest = longer[len(longer) - self._tail(chat, longer, place, place + 2) :]
            opener = self.template.special_pattern.search(rest)
            if opener and rest[: opener.start()].strip() == text[after:].strip():
                return text[:after] + rest[: opener.end()]
        if self.template.end is None:
            raise CannotShow("the chat template does not mark the end of a turn, and the tokenizer has no end token")
        return text + self.template.end

    def rows(self, chat: Chat, turns: Sequence[int], *, remember: bool = False) -> list[Row]:
        """`remember` keeps the work on parts of the chat, for chats of placeholders, whose parts come again."""
        rows: list[Row] = []
        for row in self._runs(chat, turns, remember):
            if rows and rows[-1].is_continued_by(row):
                rows[-1].spans.extend(row.spans)
                row = Row(row.text, rows.pop().spans)
            rows.append(row)
        return rows

    def _runs(self, chat: Chat, turns: Sequence[int], remember: bool) -> Iterator[Row]:
        """Rendering each turn with all before it would take quadratic time.

        So in a long chat, what a turn adds is read from a window of a few turns. It is believed only if the additions,
        end to end, are the true rendering of the last of them.
        """
        if len(turns) <= FEW_TURNS:
            yield from (self.turn(chat, place) for place in turns)
            return
        runs: list[list[tuple[int, Row | None]]] = []
        for place, added in zip(turns, [None, *self._additions(chat, turns, remember)], strict=True):
            if added is None:
                runs.append([])
            runs[-1].append((place, added))
        for (opening, _), *rest in runs:
            first = self.turn(chat, opening)
            texts, spans = [first.text[: first.spans[0].stop]], first.spans[:1]
            yield first
            for place, added in rest:
                assert added is not None
                texts.append(added.text)
                spans.append(added.spans[0].moved(spans[-1].stop, place))
            if rest and (text := self._text_with(chat, rest[-1][0], "".join(texts))):
                yield Row(text, spans[1:])
            else:
                yield from (self.turn(chat, place) for place, _ in rest)

    def _text_with(self, chat: Chat, place: int, start: str) -> str | None:
        """The text of a turn's row, if it has this start."""
        text = self.render(chat.messages[: place + 1], chat.tools)
        if not text.startswith(start):
            text = self.turn(chat, place).text
        return text if text.startswith(start) else None

    def _additions(self, chat: Chat, turns: Sequence[int], remember: bool) -> Iterator[Row | None]:
        """For each turn but the first, what it adds after the stop before it, or None if it changes that text."""
        roles = [message["role"] for message in chat.messages]
        system = range(next(place for place, role in enumerate(roles) if role != "system"))
        question: list[int] = []
        seen = 0
        for first in range(0, len(turns) - 1, TURNS_A_WINDOW):
            group = turns[first : first + TURNS_A_WINDOW + 1]
            question = [place for place in range(seen, group[0]) if roles[place] == "user"][-1:] or question
            seen = group[0]
            kept = [*system, *question, *range(seen, min(group[-1] + 2, len(roles)))]
            places = tuple(place - seen + len(system) + len(question) for place in group)
            key = (seen, places, *question, *(roles[place] for place in kept))
            if not remember or (found := self._windows.get(key)) is None:
                found = self._window(Chat([chat.messages[place] for place in kept], chat.tools), places)
                if remember and len(self._windows) < MOST_REMEMBERED:
                    self._windows[key] = found
            yield from found

    def _window(self, chat: Chat, places: Sequence[int]) -> list[Row | None]:
        try:
            rows = [self.turn(chat, place) for place in places]
        except CannotShow:
            return [None] * (len(places) - 1)
        return [
            Row(row.text[before.spans[0].stop : row.spans[0].stop], [row.spans[0].moved(-before.spans[0].stop, 0)])
            if before.is_continued_by(row)
            else None
            for before, row in pairwise(rows)
        ]

    def closing_tokens(self) -> list[str]:
        """Those that end the target of an answer and of a tool call."""
        asking, answer = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
        call = {"id": "123456789", "type": "function", "function": {"name": "c", "arguments": {}}}
        calling: list[Message] = [
            asking,
            answer | {"content": "", "tool_calls": [call]},
            {"role": "tool", "content": "d", "tool_call_id": call["id"]},
        ]
        found = []
        for messages in ([asking, answer], [asking, answer, asking], calling):
            with suppress(CannotShow):
                text, [span] = self.turn(Chat(messages), 1)
                found += self.template.special_pattern.findall(text, span.start, span.stop)[-1:]
        return list(dict.fromkeys(found))

    def whole(self, chat: Chat, trained: Sequence[int]) -> Row:
        """For `train_on="all"`: every token is a target, from the text of each run of trained messages on."""
        count, chosen = len(chat.messages), set(trained)
        text = self.render(*chat)

        def start_of(place: int) -> int:
            if place in (0, count):
                return place and len(text)
            return shared_start(text, self._with_marks(chat, place, count))

        runs = [list(run) for is_trained, run in groupby(range(count), chosen.__contains__) if is_trained]
        return Row(text, [Span(start_of(run[0]), start_of(run[-1] + 1), run[-1]) for run in runs])
