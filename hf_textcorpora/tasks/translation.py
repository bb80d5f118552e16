"""Writing the second text of a pair from the first, with an encoder-decoder."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.batching.seq2seq import Seq2SeqCollator
from hf_textcorpora.core.tables import text_at
from hf_textcorpora.corpora.shapes.shape import TextPairs
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize_pairs import TokenizePairs
from hf_textcorpora.tasks.task import TARGET_TOKENIZER, Task
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials


@dataclass(frozen=True, kw_only=True)
class Translation(Task):
    name = hub_name = "translation"
    shapes = (TextPairs,)
    auto_class, model_table = "AutoModelForSeq2SeqLM", "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES"
    is_encoder_decoder, peft_task = True, "SEQ_2_SEQ_LM"
    batch_size = 64

    target_tokenizer: "FastTokenizer | str | os.PathLike[str] | None" = None
    prefix: str = ""

    def saved_options(self) -> dict[str, Any]:
        return super().saved_options() | {"target_tokenizer": None}

    @classmethod
    def from_folder(cls, folder: Path, **settings: Any) -> Self:
        own = folder / TARGET_TOKENIZER
        settings["target_tokenizer"] = own if own.is_dir() else None
        return cls(**settings)

    @cached_property
    def labels_tokenizer(self) -> FastTokenizer:
        if isinstance(self.target_tokenizer, str | os.PathLike):
            return load_tokenizer(self.target_tokenizer)
        return self.tokenizer if self.target_tokenizer is None else self.target_tokenizer

    @cached_property
    def _tokenizing(self) -> TokenizePairs:
        return TokenizePairs(
            self.tokenizer,
            *self.shape.text_columns,
            target_tokenizer=None if self.target_tokenizer is None else self.labels_tokenizer,
            max_length=self.max_length,
            append_eos=all(Specials.of(side).end is not None for side in (self.tokenizer, self.labels_tokenizer)),
            prefix=self.prefix,
        )

    def steps(self, *, training: bool) -> list[Step]:
        """Half a source does not lead to half its translation, so a pair that does not fit is not trained on."""
        return [self._tokenizing.with_overflow("drop") if training else self._tokenizing]

    def collator(self) -> Seq2SeqCollator:
        return Seq2SeqCollator(self.tokenizer, target_tokenizer=self.labels_tokenizer)

    def characters_scored(self, tables: Iterable[pa.Table]) -> float:
        """The end of a target counts as one. A target that was cut counts for the share of it that was kept."""
        characters = 0.0
        for table in tables:
            sizes = pc.utf8_length(text_at(table, self.shape.text_columns[-1])).to_numpy()
            characters += ((sizes + 1) * self._tokenizing.share_of_targets_kept(table)).sum()
        return float(characters)

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_encoder_decoder

        return small_encoder_decoder(Specials.of(self.labels_tokenizer), self.vocab_size, self.max_length, width)

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import generated

        ids = batch["input_ids"][0]
        made = self.labels_tokenizer.decode(generated(model, ids), skip_special_tokens=True)
        return {"input": self.tokenizer.decode(ids), "output": made}
