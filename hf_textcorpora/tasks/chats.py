"""What a causal model needs to learn conversations: their steps, and a tokenizer that carries their template."""

import copy
import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.dialogs import Dialogs
from hf_textcorpora.steps.choosing import AsMessages
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize_chat import TokenizeChat, TrainOn
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.chat.template import default_template

ANSWER_TOKENS = 256


@dataclass(frozen=True, kw_only=True)
class ChatTask(Task):
    """Its options are those of `TokenizeChat`."""

    train_on: TrainOn = "assistant"
    chat_template: str | None = None
    template_options: Mapping[str, Any] | None = None
    date: datetime.date | str | None = None
    stop_tokens: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.is_chat:
            if given := [name for name, value in self._options.items() if value != getattr(ChatTask, name)]:
                raise ValueError(f"{given[0]}= is for conversations, and for dialogs with a chat template.")
            return
        tokenizer = self.tokenizer
        template = self.chat_template or tokenizer.chat_template or default_template(tokenizer)
        if template != tokenizer.chat_template or tokenizer.split_special_tokens:
            tokenizer = copy.deepcopy(tokenizer)
            tokenizer.chat_template = tokenizer.get_chat_template(template) if isinstance(template, str) else template
            tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = False
            object.__setattr__(self, "tokenizer", tokenizer)
        if (date := self._tokenize_chat.date) is not None:
            # It is saved wherever the tokenizer is: with prepared rows, checkpoints and the model.
            object.__setattr__(self, "tokenizer", copy.deepcopy(tokenizer))
            object.__setattr__(self, "date", date)
            self.tokenizer.init_kwargs["chat_template_date"] = date.isoformat()

    @property
    def is_chat(self) -> bool:
        has_template = bool(self.chat_template or self.tokenizer.chat_template)
        return isinstance(self.shape, Conversations) or (isinstance(self.shape, Dialogs) and has_template)

    @property
    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ChatTask.option_names()}

    @cached_property
    def _tokenize_chat(self) -> TokenizeChat:
        settings: Any = self._options | {"chat_template": None, "on_error": self.shape.options.on_error}
        return TokenizeChat(self.tokenizer, max_length=self.max_length, **settings)

    def chat_steps(self) -> list[Step]:
        return [AsMessages(self.shape), self._tokenize_chat]

    @property
    def fixed_options(self) -> dict[str, Any]:
        return {"date": str(self.date)} if self.date else {}

    def saved_options(self) -> dict[str, Any]:
        """The template is saved in the tokenizer. Stop tokens may have come from a file beside it, which is not."""
        if not self.is_chat:
            return {}
        return (
            super().saved_options()
            | {"chat_template": None, "date": None, "stop_tokens": self._tokenize_chat.stop_tokens}
            | self.fixed_options
        )

    def set_up_generation(self, config: Any) -> None:
        if self.is_chat:
            stops = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
            closing = self.tokenizer.convert_tokens_to_ids(self._tokenize_chat.closing_tokens())
            if not {*closing} <= {*stops}:
                config.eos_token_id = [stop for stop in dict.fromkeys([*stops, *closing]) if stop is not None]
            config.max_new_tokens = config.max_new_tokens or min(ANSWER_TOKENS, (self.max_length or 512) // 2)
