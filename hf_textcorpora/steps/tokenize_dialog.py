"""`TokenizeDialog`: a post and a response in one row, for causal models."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.ragged import Ragged
from hf_textcorpora.steps.padding import IGNORED
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import Tokenizing
from hf_textcorpora.tokenization.encoder import Encoder


class TokenizeDialog(Tokenizing):
    """Post, separator, response, end token, with the loss on the last two.

    post [5, 6], response [7]  ->  input_ids [5, 6, sep, 7, eos], labels [-100, -100, -100, 7, eos]

    To fit `max_length` the post loses its start. A response that cannot fit at all loses its end or, with
    `overflow="split"`, goes on in further rows, each of which starts with the last token of the one before.
    """

    def __init__(
        self,
        tokenizer: Any,
        post: str = "post",
        response: str = "response",
        *,
        max_length: int | None = None,
        overflow: str = "truncate",
    ) -> None:
        check_count("max_length", max_length, optional=True)
        check_choice("overflow", overflow, ("truncate", "split"))
        self.post, self.response, self.max_length, self.overflow = post, response, max_length, overflow
        self.splits_rows = max_length is not None and overflow == "split"
        self._encoders = [Encoder(tokenizer)]
        self._frame()

    @property
    def reads(self) -> Sequence[str]:
        return [self.post, self.response]

    def splitting(self) -> "TokenizeDialog":
        """This step with `overflow="split"`, sharing its engine."""
        twin = copy.copy(self)
        twin.overflow, twin.splits_rows = "split", self.max_length is not None
        return twin

    def _frame(self) -> tuple[tuple[int, ...], int, int, int]:
        """The ids before the post, the separator, the end token, and the room for text."""
        specials = self._encoders[0].specials
        end = specials.required_end("TokenizeDialog")
        separator = end if specials.sep is None else specials.sep
        return specials.prefix, separator, end, self._room(len(specials.prefix) + 2, least=2)

    def change(self, table: pa.Table, context: Context) -> Change:
        encoder = self._encoders[0]
        prefix, separator, end, room = self._frame()
        _, post = self._encode(encoder, table, self.post, context)
        texts, response = self._encode(encoder, table, self.response, context)
        # Beside a response that must be cut anyway, the post keeps up to a quarter of the row.
        reserved = np.minimum(post.lengths, np.where(response.lengths < room, 1, max(room // 4, 1)))
        if self.overflow == "truncate":
            response = self._truncate(encoder, texts, response, room - reserved, self.response, context)
        kept = np.clip(room - response.lengths, reserved, post.lengths)
        if over := np.count_nonzero(kept < post.lengths):
            context.tally.add(f"rows of {self.post} cut to fit max_length={self.max_length}", over)
            post = post.spans(post.offsets[1:] - kept, kept)
        unscored = post.with_values(np.full(len(post.values), IGNORED, np.int32))
        ids = Ragged.join(prefix, post, [separator], response, [end])
        labels = Ragged.join([IGNORED] * (len(prefix) + 1), unscored, response, [end])
        rows = None
        if self.max_length is not None and (over := np.count_nonzero(ids.lengths > self.max_length)):
            context.tally.add(f"rows of {self.response} split to fit max_length={self.max_length}", over)
            starts, lengths, rows = ids.windows(self.max_length, overlap=1)
            ids, labels = ids.spans(starts, lengths), labels.spans(starts, lengths)
            labels.values[labels.starts] = IGNORED
        return Change({"input_ids": ids.to_arrow(), "labels": labels.to_arrow()}, rows)
