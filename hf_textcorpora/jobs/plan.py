"""The steps and the collator for a family, an objective and a tokenizer."""

from dataclasses import dataclass
from typing import Any

from hf_textcorpora.arguments import check_choice, check_count
from hf_textcorpora.batching.causal import CausalLMCollator
from hf_textcorpora.batching.collator import Collator
from hf_textcorpora.batching.masked import MaskedLMCollator
from hf_textcorpora.batching.seq2seq import Seq2SeqCollator
from hf_textcorpora.batching.spans import SpanCorruptionCollator
from hf_textcorpora.corpora.family import Family
from hf_textcorpora.steps.pack import Pack
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize import Tokenize
from hf_textcorpora.steps.tokenize_dialog import TokenizeDialog
from hf_textcorpora.steps.tokenize_pairs import TokenizePairs
from hf_textcorpora.tokenization.specials import Specials

# For each objective, its collator and the `transformers` auto class of its models.
TASKS: dict[str, tuple[type[Collator], str]] = {
    "causal_lm": (CausalLMCollator, "AutoModelForCausalLM"),
    "masked_lm": (MaskedLMCollator, "AutoModelForMaskedLM"),
    "span_corruption": (SpanCorruptionCollator, "AutoModelForSeq2SeqLM"),
    "translation": (Seq2SeqCollator, "AutoModelForSeq2SeqLM"),
}
TASKS_BY_COLUMNS = {1: ("causal_lm", "masked_lm", "span_corruption"), 2: ("causal_lm", "translation")}


def choose_task(family: Family, task: str | None) -> str:
    check_choice(f"The task for {family.name}", task or family.task, TASKS_BY_COLUMNS[len(family.text_columns)])
    return task or family.task


@dataclass(frozen=True)
class Plan:
    family: Family
    tokenizer: Any
    task: str
    # None leaves a row for each text, neither cut nor packed.
    max_length: int | None
    pack: bool = False
    on_unknown: str = "count"

    def __post_init__(self) -> None:
        check_count("max_length", self.max_length, least=2, optional=True)
        if self.pack and self.task != "causal_lm" and not self.family.continuous:
            raise ValueError(f"pack=True needs the task causal_lm: a model for {self.task} cannot keep rows apart.")

    @property
    def best_fit(self) -> bool:
        return self.pack and not self.family.continuous

    def tokenizing(self) -> Step:
        tokenizer, columns = self.tokenizer, self.family.text_columns
        can_end = Specials.of(tokenizer).end is not None
        if self.task == "translation":
            return TokenizePairs(tokenizer, *columns, max_length=self.max_length, append_eos=can_end)
        if len(columns) == 2:
            return TokenizeDialog(tokenizer, *columns, max_length=self.max_length)
        limit = None if self.family.continuous else self.max_length
        append_eos = can_end and self.family.rows_end
        return Tokenize(tokenizer, append_eos=append_eos, max_length=limit, on_unknown=self.on_unknown)

    def steps(self) -> tuple[list[Step], list[Step]]:
        """For train, and for the other splits, in which every token must be scored."""
        first = self.tokenizing()
        training, scoring = [first], [first.splitting() if isinstance(first, TokenizeDialog) else first]
        if self.max_length is not None and self.family.continuous:
            training.append(Pack(self.max_length))
            scoring.append(Pack(self.max_length, overlap=int(self.task == "causal_lm")))
        elif self.max_length is not None and self.pack:
            training.append(Pack(self.max_length, "best_fit"))
            scoring.append(training[-1])
        return training, scoring

    def collator(self) -> Collator:
        return TASKS[self.task][0](self.tokenizer)
