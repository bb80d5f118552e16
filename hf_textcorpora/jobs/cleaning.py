"""The cleaning that `prepare` and `export` take as options. It changes train alone, so that scores stay comparable."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from datasets import load_dataset

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.corpora.presets.own import OwnText
from hf_textcorpora.corpora.registration import NAME
from hf_textcorpora.jobs.corpus import Corpus, as_splits
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.decontaminate import Decontaminate
from hf_textcorpora.steps.deduplicate import Deduplicate
from hf_textcorpora.steps.length_limits import LengthLimits
from hf_textcorpora.steps.step import Step


@dataclass(frozen=True)
class Cleaning:
    deduplicate: bool | Literal["near"] = False
    # Against the corpus's own other splits, and against files with an evaluation text in each line or record.
    decontaminate: bool = False
    decontaminate_against: Sequence[str] = ()
    min_characters: int | None = None
    max_characters: int | None = None
    dropped: str | os.PathLike[str] | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        cleaning = cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})
        check_choice("deduplicate", cleaning.deduplicate, (False, True, "near"))
        if cleaning.dropped and not (cleaning.deduplicate or cleaning.decontaminate or cleaning.decontaminate_against):
            raise ValueError("Nothing would be written to dropped= without deduplicate= or decontaminate=.")
        return cleaning

    def before_hold_out(self, corpus: Corpus) -> Corpus:
        steps: list[Step] = []
        if self.min_characters is not None or self.max_characters is not None:
            steps.append(LengthLimits(self.min_characters, self.max_characters))
        if self.deduplicate:
            steps.append(Deduplicate(near=self.deduplicate == "near", dropped=self.dropped))
        return _with_train_after(corpus, steps)

    def after_hold_out(self, corpus: Corpus) -> Corpus:
        against = {split: rows for split, rows in corpus.splits.items() if split != "train" and self.decontaminate}
        if self.decontaminate and not against:
            raise ValueError("There is no validation or test split for decontaminate= to compare train with.")
        if files := self.decontaminate_against:
            settings = {"sample_by": "line", "other_columns": "drop", "streaming": True, "split": "train"}
            against["files"] = load_dataset(NAME, OwnText.name, data_files={"train": files}, **settings)
        return _with_train_after(corpus, [Decontaminate(against, dropped=self.dropped)] if against else [])


def _with_train_after(corpus: Corpus, steps: list[Step]) -> Corpus:
    if not steps:
        return corpus
    cleaned = apply(as_splits({"train": corpus.train}), *steps)
    return replace(corpus, splits=corpus.splits | cleaned, steps=[*corpus.steps, *steps])
