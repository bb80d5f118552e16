"""`TokenizeChat`: conversations in the model's own chat template, with labels on what the assistant says."""

import datetime
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import column_at, name_row
from hf_textcorpora.corpora.shapes.messages import Messages, holds_messages
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import (
    RETRAIN,
    NotCovered,
    Overflow,
    Tokenizing,
    count_dropped_bytes,
    labels_beside,
)
from hf_textcorpora.tokenization.chat.batch import ChatBatch, Rows
from hf_textcorpora.tokenization.chat.fitting import Fitting, without
from hf_textcorpora.tokenization.chat.layouts import Layouts
from hf_textcorpora.tokenization.chat.template import ChatTemplate
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.engines.engine import UnknownCharacter
from hf_textcorpora.tokenization.specials import FastTokenizer, backend_of

TrainOn = Literal["assistant", "last", "all"]


class TokenizeChat(Tokenizing):
    """Turns conversations into `input_ids` and `labels`, with the model's own chat template.

    Each turn is trained in the context that the model will see at inference. The turns of a conversation share one row,
    unless the template rewrites earlier turns. A turn with `weight` 0 is used only as context. The column `tools` is
    also read, if there is one.

    Args:
        tokenizer: A fast tokenizer.
        column: The column of messages. Each message has a `role` and a `content`.
        max_length: The maximum number of tokens per row.
        overflow: What to do with a longer conversation: "split" it between turns into several rows, "truncate" it,
            "drop" it, or raise an "error".
        train_on: Which tokens are targets: every "assistant" turn, only the "last" one, or "all" tokens.
        chat_template: A Jinja template to use instead of the tokenizer's. If there is neither, a simple default is
            used.
        template_options: Variables for the template, such as `{"enable_thinking": False}`.
        date: The date for templates that print one. By default it is today.
        stop_tokens: The tokens at which generation stops, in addition to the end token. By default they come from the
            generation config that was saved with the tokenizer.
        on_error: "raise" an error for a conversation that the template cannot render, or "skip" and count it.
        output: The name of the column of ids. With "chosen_ids", the labels are named `chosen_labels`.

    Example:
        >>> tokenizer = load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello!"}]
        >>> [row] = apply(Dataset.from_dict({"messages": [chat]}), TokenizeChat(tokenizer))
        >>> tokenizer.decode([label for label in row["labels"] if label != -100])
        'Hello!<|im_end|>'
    """

    splits_rows = True

    def __init__(
        self,
        tokenizer: FastTokenizer,
        column: str = "messages",
        *,
        max_length: int | None = None,
        overflow: Overflow = "split",
        train_on: TrainOn = "assistant",
        chat_template: str | None = None,
        template_options: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        stop_tokens: Sequence[str] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        output: str = "input_ids",
    ) -> None:
        self._limit(max_length, overflow)
        check_count("max_length", max_length, least=2, optional=True)
        check_choice("train_on", train_on, get_args(TrainOn))
        check_choice("on_error", on_error, ("raise", "skip"))
        self.column, self.train_on, self.on_error = column, train_on, on_error
        self.output, self._labels = output, labels_beside(output)
        backend_of(tokenizer)  # Only a fast tokenizer tells which tokens belong to a turn.
        self._encoders = [Encoder(tokenizer, finds_specials=True)]
        self._refuses_specials = bool(getattr(tokenizer, "sanitize_control_tokens", False))
        template = ChatTemplate.of(tokenizer, chat_template, template_options, date, stop_tokens)
        self._layouts = Layouts(template, whole=train_on == "all")
        if chat_template is None and not tokenizer.chat_template:
            logger.warning(
                "This tokenizer has no chat template, so a simple default one is used. For inference, set "
                "tokenizer.chat_template = step.chat_template, as prepare does."
            )

    @property
    def chat_template(self) -> str:
        return self._layouts.template.sources[0]

    @property
    def date(self) -> datetime.date | None:
        """None unless the template prints it."""
        return self._layouts.template.date

    @property
    def stop_tokens(self) -> list[str]:
        """Those that were given or found, and the end token."""
        return list(self._layouts.template.stops)

    def closing_tokens(self) -> list[str]:
        """The tokens that end the target of an answer and of a tool call, at which a trained model must stop."""
        return self._layouts.rule.closing_tokens()

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.column, "tools"]

    @property
    def json_paths(self) -> Sequence[str]:
        return self.text_paths

    @property
    def id_columns(self) -> Sequence[str]:
        return [self.output, self._labels]

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        batch = self._batch(table, context)
        fitting = Fitting(batch, self._encoders[0], self._trained(batch, context), whole=self.train_on == "all")
        context.counts.add(
            "conversations with no turn to train on skipped", (~batch.failed).sum() - len(fitting.wanted)
        )
        try:
            if self.max_length is not None and self.overflow == "split":
                rows = fitting.split(self.max_length, self._layouts.template)
            else:
                rows = self._limited(fitting.unsplit(fitting.wanted), len(table), context)
        except UnknownCharacter as error:
            raise NotCovered(
                f"The tokenizer has no id for {error.args[0]!r}, and no unknown token. {RETRAIN}"
            ) from None
        rows = without(rows, batch.failed.nonzero()[0])
        for what, count in Counter(what for _, what in rows.notes).items():
            context.counts.add(what, count)
        if (unknown := self._encoders[0].specials.unknown) not in (
            None,
            *map(self._id_of, self._layouts.template.stops),
        ):
            context.counts.add(f"unknown tokens in {self.column}", np.count_nonzero(rows.ids.values == unknown))
        count_dropped_bytes(self._encoders[0], batch.messages.contents, self.column, context)
        sources = None if np.array_equal(rows.sources, np.arange(len(table))) else rows.sources
        return Change({self.output: rows.ids.to_arrow(), self._labels: rows.labels.to_arrow()}, sources)

    def _id_of(self, token: str) -> int | None:
        return self._encoders[0].backend.token_to_id(token)

    def _batch(self, table: pa.Table, context: Context) -> ChatBatch:
        def fail(row: int, cause: str) -> None:
            if self.on_error == "raise":
                raise ValueError(
                    f"Column {self.column!r}, {name_row(row, context.first_row)}: {printable(cause)}. "
                    'Fix it, pass another chat_template, or pass on_error="skip" to skip such conversations.'
                )
            context.counts.add("conversations skipped because the chat template cannot render them")

        column = column_at(table, self.column)
        if not holds_messages(column.type):
            raise ValueError(
                f"Column {self.column!r} holds {printable(str(column.type))}, and not lists of messages. "
                'Each has a role and a content. The config "chat" and prepare take other layouts.'
            )
        tools = one_chunk(table["tools"]) if "tools" in table.column_names else None
        batch = ChatBatch(Messages(column), tools, self._layouts, fail)
        for row, chat in batch.objects.items():
            if found := self._layouts.template.special_pattern.search(str(chat)):
                if self._refuses_specials:
                    batch.fail(row, f"its text contains {found[0]}, which this tokenizer would sanitize")
                else:
                    context.counts.add(
                        "conversations whose text contains a special token, which is encoded as that token"
                    )
        return batch

    def _trained(self, batch: ChatBatch, context: Context) -> np.ndarray:
        """For each message, whether it is trained on."""
        chats, answers = batch.chats, batch.has_role("assistant")
        if self.train_on == "all":
            return batch.is_weighted | ~answers
        trained = answers & batch.is_weighted
        context.counts.add("turns with weight 0, which are not trained on", (answers & ~trained).sum())
        openings = chats.starts[chats.lengths > 0]
        context.counts.add(
            "opening turns that are not trained on because they have no context", trained[openings].sum()
        )
        trained[openings] = False
        last = chats.filter(trained).last(-1)
        context.counts.add("messages after the last target skipped", (chats.offsets[1:] - 1 - last)[last >= 0].sum())
        return np.isin(chats.values, last) if self.train_on == "last" else trained

    def _limited(self, rows: Rows, conversations: int, context: Context) -> Rows:
        """For the overflows that make no further rows."""
        if self.max_length is None or not (over := rows.ids.lengths > self.max_length).any():
            return rows
        if self.overflow != "truncate":
            longest = rows.longest(conversations)
            dropped = (~self._rows_that_fit(longest, self.max_length, self.column, context)).nonzero()[0]
            context.counts.add(f"rows dropped for being over max_length={self.max_length}", len(dropped))
            return without(rows, dropped)
        self._count_cuts(over, self.column, context)
        starts, lengths = rows.ids.starts, np.minimum(rows.ids.lengths, self.max_length)
        labels = rows.labels.spans(starts, lengths)
        kept = labels.rows_with(labels.values != IGNORED)
        context.counts.add("rows dropped because no target is left after truncation", len(labels) - len(kept))
        return Rows(rows.ids.spans(starts[kept], lengths[kept]), labels.take(kept), rows.sources[kept], rows.notes)
