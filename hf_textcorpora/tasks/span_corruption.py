"""T5's objective: writing out the spans that sentinels stand for."""

from dataclasses import dataclass
from typing import Any

from hf_textcorpora.batching.spans import SENTINEL, SpanCorruptionCollator
from hf_textcorpora.tasks.texts import TextTask
from hf_textcorpora.tokenization.specials import FastTokenizer

SENTINELS = 100


@dataclass(frozen=True, kw_only=True)
class SpanCorruption(TextTask):
    name = "span_corruption"
    auto_class, model_table = "AutoModelForSeq2SeqLM", "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES"
    is_encoder_decoder, peft_task = True, "SEQ_2_SEQ_LM"

    noise_density: float = 0.15
    mean_span_length: float = 3.0
    seed: int = 0

    @classmethod
    def add_tokens(cls, tokenizer: FastTokenizer) -> None:
        tokenizer.add_tokens([SENTINEL.format(number) for number in range(SENTINELS)], special_tokens=True)

    def collator(self) -> SpanCorruptionCollator:
        return SpanCorruptionCollator(self.tokenizer, self.noise_density, self.mean_span_length, seed=self.seed)

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_encoder_decoder

        return small_encoder_decoder(self.specials, self.vocab_size, self.max_length, width)

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import generated

        ids = batch["input_ids"][0]
        return {"input": self.tokenizer.decode(ids), "output": self.tokenizer.decode(generated(model, ids))}
