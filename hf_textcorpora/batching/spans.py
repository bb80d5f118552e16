"""`SpanCorruptionCollator`, T5's objective. Spans are drawn for the whole batch at once, on the flat ids."""

from itertools import count, takewhile
from typing import Unpack

import numpy as np

from hf_textcorpora.batching.collator import Batch, Collator, Shaping
from hf_textcorpora.batching.epochs import EpochClock, Seeded
from hf_textcorpora.batching.rows import BatchColumns, as_ragged
from hf_textcorpora.core.arguments import check_share
from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.core.randomness import RowRandom
from hf_textcorpora.core.sequences import TokenSequence
from hf_textcorpora.tokenization.specials import FastTokenizer, vocabulary_of

SENTINEL = "<extra_id_{}>"


class SpanCorruptionCollator(Collator, Seeded):
    """Makes batches for T5's objective: sentinel tokens replace random spans, and the labels hold those spans.

    Args:
        tokenizer: The tokenizer that produced the rows. It must have the sentinels `<extra_id_0>`, `<extra_id_1>` and
            so on.
        noise_density: The share of each row's tokens that are inside spans.
        mean_span_length: The mean number of tokens per span.
        seed: The random seed. After `set_epoch`, the spans depend only on the seed, the epoch and the row.
        **shaping: The settings that every collator takes: `length`, `pad_to_multiple_of`, `padding_side`,
            `position_offset`, `return_tensors`, `token_columns` and `row_columns`. `length` applies to the rows before
            the spans are replaced.

    Example:
        >>> tokenizer = load_tokenizer("ptb")
        >>> _ = tokenizer.add_tokens(["<extra_id_0>"], special_tokens=True)
        >>> batch = SpanCorruptionCollator(tokenizer)([{"input_ids": [5, 24]}])
        >>> batch["input_ids"].tolist(), batch["labels"].tolist()
        ([[10000, 24]], [[10000, 5, 24]])
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        noise_density: float = 0.15,
        mean_span_length: float = 3.0,
        *,
        seed: int = 0,
        **shaping: Unpack[Shaping],
    ) -> None:
        super().__init__(tokenizer, **shaping)
        if self.columns.per_token:
            raise ValueError("Span corruption rearranges the tokens, so it cannot carry token_columns.")
        check_share("noise_density", noise_density)
        if not mean_span_length >= 1:
            raise ValueError(f"mean_span_length must be at least 1, not {mean_span_length!r}.")
        found = (vocabulary_of(tokenizer).token_to_id(SENTINEL.format(number)) for number in count())
        self.sentinels = np.array(list(takewhile(lambda token: token is not None, found)))
        if not len(self.sentinels):
            raise ValueError(
                "Span corruption needs sentinel tokens. Add them with "
                'tokenizer.add_tokens([f"<extra_id_{i}>" for i in range(100)], special_tokens=True), '
                "and call model.resize_token_embeddings(len(tokenizer))."
            )
        self.end = self.specials.required_end("Span corruption")
        self.noise_density, self.mean_span_length, self.clock = noise_density, mean_span_length, EpochClock(seed)

    def collate(self, columns: BatchColumns) -> Batch:
        if "labels" in columns and "input_ids" in columns:
            given, ids = (as_ragged(columns, name).values for name in ("labels", "input_ids"))
            if not np.array_equal(given, ids):
                raise ValueError(
                    "Span corruption writes labels, but these rows already have labels. Remove that column first."
                )
        sequence = self.inputs_of(columns)
        self.refuse_packed(sequence)
        return self._corrupted(self.cut(sequence)[0].tokens)

    def _corrupted(self, ids: Ragged) -> Batch:
        starts, sizes = self._draw_spans(ids)
        marks = self.sentinels.take(starts.positions())
        noise = span_indices(starts.values, sizes, offsets_of(sizes))
        kept = np.ones(len(ids.values), bool)
        kept[noise], kept[starts.values] = False, True
        marked = ids.values.astype(np.int64)
        marked[starts.values] = marks
        inputs = ids.with_values(marked).filter(kept)
        spans = Ragged.join(Ragged(marks, np.arange(len(marks) + 1)), ids.spans(starts.values, sizes))
        labels = Ragged.join(Ragged(spans.values, spans.offsets[starts.offsets]), [self.end])
        source = TokenSequence("input_ids", {"input_ids": inputs}, "attention_mask")
        target = TokenSequence("labels", {"labels": labels})
        return self.padded(source, self.layout(source)) | self.padded(target, self.layout(target, "right"))

    def _draw_spans(self, ids: Ragged) -> tuple[Ragged, np.ndarray]:
        """The flat index at which each span starts, by row, and its size."""
        opening = self.frame.opening_counts(ids)
        body = np.maximum(ids.lengths - opening - self.frame.closing_counts(ids), 0)
        noise = np.minimum(np.clip(np.rint(body * self.noise_density), 1, np.maximum(body - 1, 1)), body).astype(int)
        gaps = body - noise + 1
        spans = np.minimum(np.clip(np.rint(noise / self.mean_span_length), 1, len(self.sentinels)), gaps).astype(int)
        spans = np.minimum(spans, noise)
        random = RowRandom(ids, self.clock.salt())
        # The noise is broken into spans at random, and each span goes into its own gap between the clean tokens.
        first_noise = offsets_of(noise)
        opens = np.ones(first_noise[-1], bool)
        later = Ragged(opens, first_noise).positions() > 0
        opens[later] = random.choose(np.maximum(spans - 1, 0), np.maximum(noise - 1, 0))
        noise_before = opens.nonzero()[0]
        clean_before = random.choose(spans, gaps).nonzero()[0]
        shift = ids.starts + opening - first_noise[:-1] - offsets_of(gaps)[:-1]
        starts = Ragged.from_lengths(noise_before + clean_before + shift.repeat(spans), spans)
        return starts, np.diff(noise_before, append=first_noise[-1])
