"""The rows of a conversation as a list of parts, each fixed text or the content of a message.

Most conversations need no Jinja of their own. Their sequence of roles is rendered once with placeholders as contents,
and the parts between those serve every conversation with these roles.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hf_textcorpora.tokenization.chat.guards import LONGEST, Guards
from hf_textcorpora.tokenization.chat.omissions import Omissions
from hf_textcorpora.tokenization.chat.rule import Row, Rule
from hf_textcorpora.tokenization.chat.template import CannotShow, Chat, ChatTemplate

# Whatever escapes, wraps, indents or changes the case of a content also changes this.
FILLER = "aA \"'\\<&é\n\n\t  b"
OPEN, CLOSE = "\ue001", "\ue002"
PLACEHOLDER = re.compile(f"{OPEN}(\\d+){re.escape(FILLER)}{CLOSE}")
NO_TURN = -1
UNMET_PROMPT = "turns that do not begin with the generation prompt (template_options may change that prompt)"


@dataclass(frozen=True)
class Layout:
    texts: list[str]
    # For each part: the place of its text, or ~ the place of its message; the turn that it is a target of, or
    # `NO_TURN`; and whether a row begins with it.
    parts: np.ndarray
    # What to count, and with which turn.
    notes: list[tuple[int, str]]
    # A content that starts with one of these could meet more of the generation prompt than its placeholder did.
    unmet: frozenset[str] = frozenset()


class Layouts:
    def __init__(self, template: ChatTemplate, whole: bool) -> None:
        self.template, self._whole = template, whole
        self.rule = Rule(template)
        self._omissions = Omissions(self.rule)
        self.of_roles = lru_cache(1 << 12)(self._of_roles)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layouts, (self.template, self._whole)

    @cached_property
    def guards(self) -> Guards:
        return Guards(self.template)

    def of_chat(self, chat: Chat, trained: Sequence[int], *, placeholders: bool = False) -> Layout:
        rows = [self.rule.whole(chat, trained)] if self._whole else self.rule.rows(chat, trained, remember=placeholders)
        spans = [(row, span) for row in rows for span in row.spans if span.unmet]
        notes = [*self._omissions.of(chat, trained[-1:] if self._whole else trained)]
        notes += [(span.turn, UNMET_PROMPT) for _, span in spans]
        texts: dict[str, int] = {}
        parts = [part for row in rows for part in _parts(row, texts, placeholders)]
        unmet = frozenset(span.unmet for row, span in spans if row.text.startswith(OPEN, span.start))
        return Layout(list(texts), np.array(parts, np.int32).reshape(-1, 3), notes, unmet)

    def _of_roles(self, roles: tuple[str, ...], trained: tuple[int, ...]) -> Layout | None:
        """None if the template does more to a content than copy it, or raises."""
        if not self._ignores_lengths:
            return None
        messages = [{"role": role, "content": f"{OPEN}{place}{FILLER}{CLOSE}"} for place, role in enumerate(roles)]
        try:
            layout = self.of_chat(Chat(messages), trained, placeholders=True)
        except CannotShow:
            return None
        return None if re.search(f"(?i)[{OPEN}{CLOSE}]|ue00[12]", "".join(layout.texts)) else layout

    @cached_property
    def _ignores_lengths(self) -> bool:
        """Whether the shortest contents and the longest are copied alike."""

        def around(content: str, roles: Sequence[str]) -> list[str] | None:
            try:
                return self.rule.render([{"role": role, "content": content} for role in roles], None).split(content)
            except CannotShow:
                return None

        chat = ["user", "assistant"] * 2
        longest = OPEN + "a " * (LONGEST // 2) + CLOSE
        if len(around(OPEN, chat) or ()) <= len(chat):
            return False
        return all(around(OPEN, roles) == around(longest, roles) for roles in (chat, ["system", *chat]))


def _parts(row: Row, texts: dict[str, int], placeholders: bool) -> list[tuple[int, int, bool]]:
    """Adds the fixed texts to `texts`."""
    parts: list[tuple[int, int, bool]] = []
    done = 0
    for start, stop, turn, _ in (*row.spans, (len(row.text), len(row.text), NO_TURN, "")):
        for text, owner in ((row.text[done:start], NO_TURN), (row.text[start:stop], turn)):
            for place, piece in enumerate(PLACEHOLDER.split(text) if placeholders else [text]):
                if piece:
                    parts.append((~int(piece) if place % 2 else texts.setdefault(piece, len(texts)), owner, not parts))
        done = stop
    return parts
