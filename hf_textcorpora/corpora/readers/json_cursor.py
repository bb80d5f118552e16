"""A place in a JSON file of any size. Python's `json` parses each value, and this steps through what holds them.

The streaming parsers that we tried refuse the NaN that Python writes, and turn half a surrogate pair into other text.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, read_text, too_long
from hf_textcorpora.corpora.readers.objects import decoder_for
from hf_textcorpora.corpora.readers.request import Request

NOT_SPACE = re.compile(r"[^ \t\r\n]")
COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
# An error this near the end of what has been read may be a value that goes on.
LONGEST_TOKEN = 16
ENTRIES_OUTLINED = 64


class _Unfinished(Exception):
    """The value goes on past what has been read."""


class JsonCursor:
    def __init__(self, request: Request) -> None:
        self._request, self._decoder = request, decoder_for(request)
        self._pieces = read_text(request.file, request.options.encoding)
        self._text, self._place, self._ended = "", 0, False
        # The line of an earlier place, from which the current one is counted.
        self._line, self._line_place = 1, 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._line_place, self._place)
        self._line_place = self._place
        return self._line

    def _read_more(self) -> None:
        """At least doubles what is waiting, which keeps the work on one long value linear."""
        self._line, self._line_place = self.line, 0
        parts = [self._text[self._place :]]
        wanted = min(len(parts[0]), RECORD_LIMIT + 1 - len(parts[0]))
        for piece in self._pieces:
            parts.append(piece.decode())
            if (wanted := wanted - len(piece)) < 0:
                break
        else:
            self._ended = True
        self._text, self._place = "".join(parts), 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (match := NOT_SPACE.search(self._text, self._place)):
            self._place = len(self._text)
            if self._ended:
                return ""
            self._read_more()
        self._place = match.start()
        return match[0]

    def invalid(self, cause: str) -> CorpusError:
        return CorpusError(f"{self._request.where(self.line)}: this is not valid JSON ({cause}).")

    def _parse(self) -> Any:
        try:
            value, end = self._decoder.raw_decode(self._text, self._place)
        except json.JSONDecodeError as error:
            at_end = error.pos + LONGEST_TOKEN > len(self._text) or error.msg.startswith("Unterminated")
            if at_end and not self._ended:
                raise _Unfinished from None
            self._place = error.pos
            raise self.invalid(error.msg) from None
        except ValueError:
            raise self.invalid("a number has too many digits") from None
        # A number may go on, as in 1e|5.
        if end + 2 >= len(self._text) and not self._ended:
            raise _Unfinished
        self._place = end
        return value

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                return self._parse()
            except _Unfinished:
                if len(self._text) - self._place > RECORD_LIMIT:
                    raise too_long(self._request.file, self.line) from None
                self._read_more()

    def entries(self) -> Iterator[str | int]:
        """The keys of an object, or the places of a list. After each, the caller takes its value."""
        closer = "]" if self.peek() == "[" else "}"
        self._place += 1
        count = 0
        while (found := self.peek()) != closer:
            if not found:
                kind = "list" if closer == "]" else "object"
                raise CorpusError(
                    f"{self._request.where(self.line)}: the file ends before its {kind} is closed. "
                    f"Is the file incomplete?"
                )
            key: str | int = count
            if closer == "}":
                if found != '"':
                    raise self.invalid("Expecting a key in double quotes")
                key = self.value()
                self._take(":")
            yield key
            count += 1
            if self.peek() not in (closer, ""):
                self._take(",")
        self._place += 1

    def items(self) -> Iterator[tuple[int, Any]]:
        """The line and the value of each item of a list."""
        parse = self._decoder.raw_decode
        for _ in self.entries():
            self.peek()
            yield self.line, self.value()
            # The items that plainly end within what has been read need none of that care.
            text, line, place, safe = self._text, self.line, self._place, len(self._text) - LONGEST_TOKEN
            while comma := COMMA.match(text, place):
                try:
                    value, end = parse(text, comma.end())
                except ValueError:
                    break
                if end > safe:
                    break
                yield line + comma[0].count("\n"), value
                line, place = line + text.count("\n", place, end), end
            self._place = place

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self.invalid(f"Expecting {character!r} delimiter")
        self._place += 1

    def outline(self) -> Any:
        """Passes over the next value. Of a large one it gives the first entries, and any later lists."""
        if (opener := self.peek()) not in ("[", "{"):
            return self.value()
        try:
            return self._parse()
        except _Unfinished:
            kept: dict[str | int, Any] = {}
        for key in self.entries():
            value = self.outline()
            if len(kept) < ENTRIES_OUTLINED or (
                opener == "{" and isinstance(value, list) and len(kept) < 16 * ENTRIES_OUTLINED
            ):
                kept[key] = value
        return kept if opener == "{" else list(kept.values())
