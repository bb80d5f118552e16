"""Writing the second text of a pair from the first, with an encoder-decoder."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from datasets.utils import tqdm

from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.batching.seq2seq import Seq2SeqCollator
from hf_textcorpora.core.tables import tables_of, text_at
from hf_textcorpora.corpora.shapes.shape import TextPairs
from hf_textcorpora.steps.length_ratio import LengthRatio
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize_pairs import TokenizePairs
from hf_textcorpora.tasks.languages import task_prefix, translation_scores, with_language_codes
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
    # None takes the model's own, if it has one for these languages.
    prefix: str | None = None
    # The tokenizer's codes for the two languages, where the data has other names for them.
    language_codes: Sequence[str] | None = None
    # Pairs of train that differ more in length are dropped.
    max_length_ratio: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        languages = getattr(self.shape.options, "languages", ())
        if self.language_codes is not None and (isinstance(self.language_codes, str) or len(self.language_codes) != 2):
            raise ValueError(f"language_codes must be two codes, source first, and not {self.language_codes!r}.")
        object.__setattr__(self, "tokenizer", with_language_codes(self.tokenizer, self.language_codes or languages))
        if self.prefix is None:
            object.__setattr__(self, "prefix", task_prefix(self.tokenizer.name_or_path, languages))

    @classmethod
    def settled_options(cls, splits: Mapping[str, Any], options: dict[str, Any], model_config: Any) -> dict[str, Any]:
        """A model that `train` saved may have a second tokenizer beside it."""
        own = model_config and Path(model_config.name_or_path, TARGET_TOKENIZER)
        return {"target_tokenizer": own} | options if own and own.is_dir() else options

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
            prefix=self.prefix or "",
        )

    def steps(self, *, training: bool) -> list[Step]:
        """Half a source does not lead to half its translation, so a pair that does not fit is not trained on."""
        if not training:
            return [self._tokenizing]
        ratio = self.max_length_ratio
        filters = [] if ratio is None else [LengthRatio(*self.shape.text_columns, max_ratio=ratio)]
        return [*filters, self._tokenizing.with_overflow("drop")]

    def collator(self) -> Seq2SeqCollator:
        return Seq2SeqCollator(self.tokenizer, target_tokenizer=self.labels_tokenizer)

    def text_metrics(self, nats: float, tables: Iterable[pa.Table], word_separator: str) -> dict[str, float]:
        """The end of a target counts as one. A target that was cut counts for the share of it that was kept."""
        characters = 0.0
        for table in tables:
            sizes = pc.utf8_length(text_at(table, self.shape.text_columns[-1])).to_numpy()
            characters += ((sizes + 1) * self._tokenizing.share_of_targets_kept(table)).sum()
        return {"bits_per_character": float(nats / math.log(2) / characters)}

    def _language_settings(self, config: Any) -> dict[str, int]:
        """What makes a multilingual model write the target language."""
        tokenizer = self.labels_tokenizer
        if not getattr(tokenizer, "tgt_lang", None):
            return {}
        specials, code = Specials.of(tokenizer, target=True), tokenizer.convert_tokens_to_ids(tokenizer.tgt_lang)
        if code not in specials.prefix:
            return {"decoder_start_token_id": code}
        start = specials.end if config.decoder_start_token_id is None else config.decoder_start_token_id
        return {"forced_bos_token_id": code, "decoder_start_token_id": start}

    def set_up_generation(self, config: Any) -> None:
        config.update(**self._language_settings(config))

    def generation_metrics(self, model: Any, texts: Any, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
        from hf_textcorpora.tasks.running import longest_output, on_device_of

        usual = {"num_beams": 1, "do_sample": False, **self._language_settings(model.generation_config)}
        if "max_length" not in settings:
            usual["max_new_tokens"] = longest_output(model, self.max_length) - 1
        rows = [ids for table in tables_of(texts) for ids in self._tokenizing.transform(table)["input_ids"].to_pylist()]
        order, outputs = sorted(range(len(rows)), key=lambda row: -len(rows[row])), [""] * len(rows)
        collator = PaddingCollator(self.tokenizer)
        for start in tqdm(range(0, len(rows), batch_size), desc="Translating", unit=" batches", delay=2, leave=False):
            chosen = order[start : start + batch_size]
            batch = on_device_of(model, collator([{"input_ids": rows[row]} for row in chosen]))
            for row, ids in zip(chosen, model.generate(**batch, **usual | settings), strict=True):
                outputs[row] = self.labels_tokenizer.decode(ids, skip_special_tokens=True)
        return self._scores(outputs, texts)

    def generation_baseline(self, texts: Any) -> dict[str, float]:
        """Giving the source back unchanged."""
        copied = self._scores(_all_of(texts, self.shape.text_columns[0]), texts)
        return {f"copied_source_{name}": copied[name] for name in ("bleu", "chrf")}

    def _scores(self, outputs: list[str], texts: Any) -> dict[str, Any]:
        language = (self.language_codes or self.shape.languages or [""])[-1]
        return translation_scores(outputs, _all_of(texts, self.shape.text_columns[-1]), language)

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_encoder_decoder

        return small_encoder_decoder(Specials.of(self.labels_tokenizer), self.vocab_size, self.max_length, width)

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import generated

        ids = batch["input_ids"][0]
        made = self.labels_tokenizer.decode(generated(model, ids), skip_special_tokens=True)
        return {"input": self.tokenizer.decode(ids), "output": made}


def _all_of(texts: Any, path: str) -> list[str]:
    return [text for table in tables_of(texts) for text in text_at(table, path).to_pylist()]
