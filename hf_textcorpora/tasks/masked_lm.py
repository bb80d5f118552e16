"""Filling in masked tokens."""

from dataclasses import dataclass
from typing import Any

from hf_textcorpora.batching.masked import MaskedLMCollator
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.tasks.texts import TextTask
from hf_textcorpora.tokenization.specials import FastTokenizer


@dataclass(frozen=True, kw_only=True)
class MaskedLM(TextTask):
    name = "masked_lm"
    auto_class, model_table = "AutoModelForMaskedLM", "MODEL_FOR_MASKED_LM_MAPPING_NAMES"
    hub_name = "fill-mask"

    probability: float = 0.15
    whole_word: bool = False
    seed: int = 0

    @classmethod
    def add_tokens(cls, tokenizer: FastTokenizer) -> None:
        if tokenizer.mask_token is None:
            tokenizer.add_special_tokens({"mask_token": "<mask>"})

    def collator(self) -> MaskedLMCollator:
        return MaskedLMCollator(self.tokenizer, self.probability, whole_word=self.whole_word, seed=self.seed)

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_encoder

        return small_encoder(self.specials, self.vocab_size, self.max_length, width)

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import logits_of

        ids, decode = batch["input_ids"][0], self.tokenizer.decode
        filled = ids.where(batch["labels"][0] == IGNORED, logits_of(model, batch)[0].argmax(-1).cpu())
        return {"input": decode(ids), "output": decode(filled, skip_special_tokens=True)}
