"""`prepare`: a corpus, a tokenizer and a collator that belong together."""

from typing import Any

from datasets import DatasetDict, IterableDatasetDict

from hf_textcorpora.arguments import check_share
from hf_textcorpora.corpora.families import family_named
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.jobs.holdout import hold_out
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.plan import Plan, choose_task
from hf_textcorpora.steps.apply import apply


def prepare(
    name: str,
    *,
    tokenizer: Any = None,
    task: str | None = None,
    max_length: int | None = None,
    pack: bool = False,
    validation: float | None = 0.02,
    **load_options: Any,
) -> Job:
    """`tokenizer` is a name, a path, a Hub id, an object or "train". `load_options` go to `load_dataset`."""
    if validation:
        check_share("validation", validation)
    if "label_type" in family_named(name).option_names():
        # No objective of ours reads a dialog's label, and `Trainer` would take it for the model's.
        load_options.setdefault("label_type", "none")
    corpus = Corpus.load(name, **load_options)
    family, train = corpus.family, corpus.train
    task = choose_task(family, task)
    if validation and "validation" not in corpus.splits:
        corpus.splits |= hold_out(train, family.text_columns, validation)
    length = family.max_length if max_length is None else max_length
    plan = Plan(family, corpus.tokenizer(tokenizer, task), task, length, pack, corpus.on_unknown(tokenizer))
    collator, (training, scoring) = plan.collator(), plan.steps()
    streaming = bool(load_options.get("streaming"))
    kind = IterableDatasetDict if streaming else DatasetDict
    others = {split: rows for split, rows in corpus.splits.items() if split != "train"}
    splits = kind(apply(kind(train=corpus.train), *training) | apply(kind(others), *scoring))
    if streaming and plan.on_unknown == "error":
        # A stream is checked as it is read. Most text that the tokenizer does not cover shows it at once.
        next(iter(splits["train"]), None)
    return Job(splits, collator, plan, corpus.splits)
