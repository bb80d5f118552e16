"""`SpanCorruptionCollator`, T5's objective. Spans are drawn for the whole batch at once, on the flat ids."""

from itertools import count, takewhile
from typing import Any, Unpack

import numpy as np

from hf_textcorpora.arguments import check_share
from hf_textcorpora.batching.collator import Collator, Columns, Shaping
from hf_textcorpora.batching.epochs import EpochClock, Seeded
from hf_textcorpora.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.steps.masking import refuse_packed
from hf_textcorpora.steps.padding import IGNORED, Layout, closing_counts
from hf_textcorpora.steps.randomness import RowRandom
from hf_textcorpora.tokenization.specials import backend_of

SENTINEL = "<extra_id_{}>"


class SpanCorruptionCollator(Collator, Seeded):
    """[5, 6, 7, 8, 9, eos] becomes, say, input_ids [5, s0, 8, 9, eos] and labels [s0, 6, 7, eos].

    `length` applies to the rows before they are corrupted.
    """

    def __init__(
        self,
        tokenizer: Any,
        noise_density: float = 0.15,
        mean_span_length: float = 3.0,
        *,
        seed: int = 0,
        **shaping: Unpack[Shaping],
    ) -> None:
        super().__init__(tokenizer, **shaping)
        check_share("noise_density", noise_density)
        if not mean_span_length >= 1:
            raise ValueError(f"mean_span_length must be at least 1, not {mean_span_length!r}.")
        found = (backend_of(tokenizer).token_to_id(SENTINEL.format(number)) for number in count())
        self.sentinels = np.array(list(takewhile(lambda token: token is not None, found)))
        if not len(self.sentinels):
            raise ValueError(
                "Span corruption needs sentinel tokens. Add them with "
                'tokenizer.add_tokens([f"<extra_id_{i}>" for i in range(100)], special_tokens=True), '
                "and call model.resize_token_embeddings(len(tokenizer))."
            )
        self.end = self.specials.required_end("Span corruption")
        self.noise_density, self.mean_span_length, self.clock = noise_density, mean_span_length, EpochClock(seed)

    def collate(self, columns: Columns) -> dict[str, Any]:
        tokens = self.cut(self.tokens(columns, "position_ids"), self.specials)
        refuse_packed(tokens, "SpanCorruptionCollator")
        ids = tokens["input_ids"]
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
        width = max(self.layout(labels).shape[1], int(labels.lengths.max()))
        batch = self.inputs(inputs, self.layout(inputs), position_offset=None)
        return batch | {"labels": Layout(labels.lengths, width).pad(labels.values, IGNORED)}

    def _draw_spans(self, ids: Ragged) -> tuple[Ragged, np.ndarray]:
        """The flat index at which each span starts, by row, and its size."""
        prefix = self.specials.prefix
        opening = np.minimum((ids.first(-1) == prefix[0]) * len(prefix), ids.lengths) if prefix else 0
        body = np.maximum(ids.lengths - opening - closing_counts(ids, self.specials), 0)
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
