"""A chat template with all that decides its text: its variables, its date, and the tokens at which a model stops.

`_compile_jinja_template` is private to `transformers`. Its public callers copy every message for each rendering, and
cannot be given a date.
"""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from hf_textcorpora.corpora.readers.turns import REASONING_KEYS, Message
from hf_textcorpora.tokenization.loading import json_beside
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials, backend_of

DEFAULT_TEMPLATE = r"""
{%- if tools %}{{ 'Tools: ' + tools | tojson + '\n\n' }}{% endif %}
{%- for message in messages %}
    {{- message.role | capitalize + ':' }}
    {%- if message.reasoning_content %}{{ ' <think>' + message.reasoning_content + '</think>' }}{% endif %}
    {%- if message.content %}{{ ' ' + message.content }}{% endif %}
    {%- for call in message.tool_calls %}{{ ' <call>' + call.function | tojson + '</call>' }}{% endfor %}
    {%- if message.role == 'assistant' %}{{ eos_token or sep_token }}{% endif %}
    {{- '\n\n' }}
{%- endfor %}
{%- if add_generation_prompt %}Assistant:{% endif %}"""


class CannotShow(Exception):
    """The template cannot show a conversation. The text is the cause."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None


def default_template(tokenizer: FastTokenizer) -> str:
    specials = Specials.of(tokenizer)
    specials.required_end("The default chat template")
    opening = "".join(str(backend_of(tokenizer).id_to_token(number)) for number in specials.prefix)
    return f"{{{{ {json.dumps(opening, ensure_ascii=False)} }}}}{DEFAULT_TEMPLATE}"


def as_date(date: datetime.date | str | None) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date or datetime.date.today())[:10])
    except ValueError:
        raise ValueError(f'date is a day such as "2026-03-01"; got {date!r}.') from None


@dataclass(frozen=True)
class ChatTemplate:
    # For conversations without tools and with them.
    sources: tuple[str, str]
    variables: Mapping[str, Any]
    # None unless the template prints it.
    date: datetime.date | None
    end: str | None
    stops: tuple[str, ...]
    specials: tuple[str, ...]

    @classmethod
    def of(
        cls,
        tokenizer: FastTokenizer,
        source: str | None = None,
        options: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        stop_tokens: Sequence[str] | None = None,
    ) -> "ChatTemplate":
        if source is None and not tokenizer.chat_template:
            source = default_template(tokenizer)
        sources = (tokenizer.get_chat_template(source), tokenizer.get_chat_template(source, [{}]))
        if "{" not in sources[0]:
            raise ValueError(f"chat_template is the text of a Jinja template, and not a name or a path: {source!r}.")
        if taken := {"messages", "tools", "add_generation_prompt"} & {*(options or ())}:
            raise ValueError(f"template_options cannot set {min(taken)!r}, which comes from each conversation.")
        backend, end = backend_of(tokenizer), Specials.of(tokenizer).end
        if stop_tokens is None:
            stop_tokens = [*filter(None, map(backend.id_to_token, _generation_stops(tokenizer.name_or_path)))]
        if unknown := [token for token in stop_tokens if backend.token_to_id(token) is None]:
            raise ValueError(f"stop_tokens has {unknown[0]!r}, which is not a token of this tokenizer.")
        ending = None if end is None else backend.id_to_token(end)
        stops = {*filter(None, [ending, *stop_tokens])}
        specials = {token.content for token in backend.get_added_tokens_decoder().values() if token.special}
        day = as_date(date)
        template = cls(
            sources,
            {**tokenizer.special_tokens_map, **(options or {})},
            day if "strftime_now" in "".join(sources) else None,
            ending,
            tuple(sorted(stops)),
            tuple(sorted(specials | stops)),
        )
        template.compiled  # noqa: B018  A fault in the template itself is not the fault of a row.
        return template

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def compiled(self) -> list[Any]:
        from jinja2 import TemplateSyntaxError
        from transformers.utils.chat_template_utils import _compile_jinja_template

        try:
            return [_compile_jinja_template(source) for source in self.sources]
        except TemplateSyntaxError as error:
            raise ValueError(f"The chat template is not valid Jinja, at line {error.lineno}: {error}") from None

    @cached_property
    def _variables(self) -> dict[str, Any]:
        date = {"strftime_now": self.date.strftime} if self.date else {}
        return {"documents": None, **date, **self.variables}

    @cached_property
    def stop_pattern(self) -> re.Pattern[str]:
        return _any_of(self.stops)

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        return _any_of(self.specials)

    def render(self, messages: list[Message], tools: Any, *, prompt: bool = False) -> str:
        """What `apply_chat_template` gives for messages that went through `with_reasoning_names`."""
        variables = self._variables | {"messages": messages, "tools": tools, "add_generation_prompt": prompt}
        try:
            return str(self.compiled[tools is not None].render(variables))
        except Exception as error:  # A template is a program, and may raise anything.
            raise CannotShow(f"the chat template raises {type(error).__name__}: {str(error)[:200]}") from None


def with_reasoning_names(message: Message) -> Message:
    """Templates read a turn's reasoning under either of two names."""
    reasoning = next((message[key] for key in REASONING_KEYS if key in message), None)
    return message if reasoning is None else {"thinking": reasoning, **message, "reasoning_content": reasoning}


def _any_of(tokens: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def _generation_stops(name_or_path: str) -> list[int]:
    """The end ids in the generation config that lies beside a tokenizer, in its folder or on the Hub."""
    ids = json_beside(name_or_path, "generation_config.json").get("eos_token_id")
    return [] if ids is None else ids if isinstance(ids, list) else [ids]
