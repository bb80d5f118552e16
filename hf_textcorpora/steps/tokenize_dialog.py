"""`TokenizeDialog`: a post and a response in one row, for causal models."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.steps.step import Change, Context
from hf_textcorpora.steps.tokenizing import Overflow, Tokenizing, labels_beside
from hf_textcorpora.tokenization.encoder import Encoder
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer


class TokenizeDialog(Tokenizing):
    """Joins a post, a separator, a response and an end token into one row. The last two are the targets.

    Args:
        tokenizer: A `transformers` tokenizer. If it has no separator token, its end token is the separator.
        post: The column of posts.
        response: The column of responses.
        max_length: The maximum number of tokens per row. To make a row fit, the start of the post is removed first.
        overflow: If the response still does not fit, "truncate" it without an end token, or "split" it over several
            rows that overlap by one token. "drop" and "error" apply to every row that is too long.
        output: The name of the column of ids. With "chosen_ids", the labels are named `chosen_labels`.

    Example:
        >>> rows = Dataset.from_dict({"post": ["the aer"], "response": ["the"]})
        >>> apply(rows, TokenizeDialog(load_tokenizer("ptb"))).to_dict()
        {'input_ids': [[32, 0, 24, 32, 24]], 'labels': [[-100, -100, -100, 32, 24]]}
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        post: str = "post",
        response: str = "response",
        *,
        max_length: int | None = None,
        overflow: Overflow = "truncate",
        output: str = "input_ids",
    ) -> None:
        self.post, self.response, self.output, self._labels = post, response, output, labels_beside(output)
        self._limit(max_length, overflow)
        self._encoders = [Encoder(tokenizer)]
        self._framing()

    @property
    def text_paths(self) -> Sequence[str]:
        return [self.post, self.response]

    @property
    def id_columns(self) -> Sequence[str]:
        return [self.output, self._labels]

    def _framing(self) -> tuple[Frame, Frame, int]:
        """The frames of the post and of the response, and the room for both texts."""
        specials = self._encoders[0].specials
        end = specials.required_end("TokenizeDialog")
        around_post = Frame(specials.prefix, (end if specials.sep is None else specials.sep,))
        return around_post, Frame(suffix=(end,)), around_post.room(self.max_length, beside=1, least=2)

    def _tokenized(self, table: pa.Table, context: Context) -> Change:
        encoder = self._encoders[0]
        around_post, around_response, room = self._framing()
        _, post = self._read(encoder, table, self.post, context)
        texts, response = self._read(encoder, table, self.response, context)
        fits = self._rows_that_fit(post.lengths + response.lengths, room, self.response, context)
        ended = np.ones(len(table), bool)
        if self.overflow in ("truncate", "split") and not fits.all():
            # Beside a response that must be cut anyway, the post keeps up to a quarter of the row.
            reserved = np.minimum(post.lengths, np.where(response.lengths < room, 1, max(room // 4, 1)))
            kept = np.clip(room - response.lengths, reserved, post.lengths)
            if self.overflow == "truncate":
                ended = response.lengths <= room - reserved
                self._count_cuts(~ended, self.response, context)
                response = self._truncate(encoder, texts, response, room - reserved + around_response.size)
            self._count_cuts(kept < post.lengths, self.post, context)
            post = post.spans(post.offsets[1:] - kept, kept)
        prompt, target = around_post.around(post), around_response.around_target(response, ended)
        unscored = prompt.with_values(np.full(len(prompt.values), IGNORED, np.int32))
        ids, labels = Ragged.join(prompt, target), Ragged.join(unscored, target)
        if self.overflow == "drop":
            return self._without_long_rows({self.output: ids, self._labels: labels}, fits, context)
        rows = None
        if self.max_length is not None and (over := ids.lengths > self.max_length).any():
            self._count_cuts(over, self.response, context, "split")
            starts, lengths, rows = ids.windows(self.max_length, overlap=1)
            ids, labels = ids.spans(starts, lengths), labels.spans(starts, lengths)
            labels.values[labels.starts] = IGNORED
        return Change({self.output: ids.to_arrow(), self._labels: labels.to_arrow()}, rows)
