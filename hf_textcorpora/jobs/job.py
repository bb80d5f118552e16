"""`Job`, which `prepare` returns. torch is imported only by the methods that need a model."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.installation import require
from hf_textcorpora.jobs.plan import Plan
from hf_textcorpora.tables import tables_of, text_at
from hf_textcorpora.tokenization.encoder import Encoder

if TYPE_CHECKING:
    from transformers import Trainer, TrainingArguments


@dataclass
class Job:
    dataset: Any
    collator: Any
    plan: Plan = field(repr=False)
    # The splits before they were tokenized.
    texts: dict[str, Any] = field(repr=False)

    @property
    def tokenizer(self) -> Any:
        return self.plan.tokenizer

    @property
    def task(self) -> str:
        return self.plan.task

    def _collator_for(self, model: Any, splits: list[Any]) -> Any:
        require("torch")
        from hf_textcorpora.jobs.fit import fitted_collator

        return fitted_collator(model, self.plan, self.collator, splits)

    def trainer(self, model: Any, args: "TrainingArguments | None" = None, **kwargs: Any) -> "Trainer":
        """`kwargs` go to `Trainer`, and win over the job's own datasets, collator and tokenizer."""
        require("accelerate")
        from hf_textcorpora.jobs.trainer import JobTrainer

        given = {"train_dataset": self.dataset["train"], "eval_dataset": self.dataset.get("validation")}
        given |= {"data_collator": self._collator_for(model, list(self.dataset.values()))}
        return JobTrainer(model, args, task=self.task, **given | {"processing_class": self.tokenizer} | kwargs)

    def evaluate(self, model: Any, split: str = "validation", *, batch_size: int = 16) -> dict[str, float]:
        """Loss and perplexity for each token, the number of tokens scored, and bits for each character."""
        check_choice("split", split, list(self.dataset))
        check_count("batch_size", batch_size)
        collator = self._collator_for(model, [self.dataset[split]])
        from hf_textcorpora.jobs.scoring import evaluation_batches, total_score

        batches = evaluation_batches(self.dataset[split], collator, batch_size)
        nats, tokens = total_score(model, batches, shift=self.task == "causal_lm")
        if not tokens:
            raise ValueError(f"The {split} split has no token to score. Raise validation=, or bring a {split} file.")
        loss = nats / tokens
        metrics = {"loss": loss, "perplexity": math.inf if loss > 700 else math.exp(loss), "tokens": tokens}
        if self.task in ("causal_lm", "translation"):
            metrics["bits_per_character"] = nats / math.log(2) / self._characters_scored(split)
        return metrics

    def _characters_scored(self, split: str) -> float:
        """Those of the target text. A line's end counts as one, and the first of a stream is not scored."""
        family, limit = self.plan.family, self.plan.max_length
        encoder = Encoder(self.tokenizer, target=True)
        characters = -float(family.continuous)
        for table in tables_of(self.texts[split]):
            texts = text_at(table, family.text_columns[-1])
            sizes = pc.utf8_length(texts).to_numpy()
            if self.task == "translation" and limit:
                # A target that was cut counts for the share of it that was kept.
                room = limit - len(encoder.specials.prefix) - max(len(encoder.specials.suffix), 1)
                sizes = sizes * room / encoder.encode(texts).lengths.clip(min=room)
            characters += sizes.sum() + len(table) * family.rows_end
        return float(characters)
