"""`prepare`: text, a tokenizer and a collator that belong together."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from datasets import Dataset

from hf_textcorpora.core.arguments import check_count, check_share
from hf_textcorpora.core.counts import recording
from hf_textcorpora.corpora.presets import preset_named
from hf_textcorpora.jobs.cleaning import Cleaning
from hf_textcorpora.jobs.corpus import Corpus, Source, TokenizerChoice, as_splits
from hf_textcorpora.jobs.holdout import hold_out
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.pipeline import StepLike
from hf_textcorpora.tasks import TaskName, option_names_of, reads_only_text
from hf_textcorpora.tasks.task import Task


def prepare(
    source: Source,
    *,
    steps: Sequence[StepLike] = (),
    model: str | os.PathLike[str] | None = None,
    tokenizer: TokenizerChoice = None,
    task: TaskName | type[Task] | None = None,
    max_length: int | None = None,
    pack: bool = False,
    validation: float | None = 0.02,
    cache_key: str | None = None,
    splits: Sequence[str] | None = None,
    **options: object,
) -> Job:
    """Load, clean and tokenize data for one training task, and return a `Job` with the matching collator.

    Args:
        source: A config name, a `Dataset`, a `DatasetDict` or a stream. A dataset's columns decide how it is read:
            `text` is documents, `post` and `response` are dialogs, `translation` is sentence pairs, and `messages` or
            another layout of the config "chat" is conversations.
        steps: Steps or functions to run on the text before it is tokenized.
        model: The Hub id or folder of a model to fine-tune. It sets the defaults of `tokenizer`, `task` and
            `max_length`.
        tokenizer: A built-in name, a path, a Hub id, a tokenizer object, or "train". By default it is the config's
            tokenizer, or a new one that is trained on the train split.
        task: By default it is the config's task, "translation" for sentence pairs, or "causal_lm" for anything else.
        max_length: The maximum number of tokens per row.
        pack: If True, pack several examples into each row by best fit. Documents are always concatenated.
        validation: The share of the train split to hold out, if there is no validation split.
        cache_key: A version name for your own `steps`. Without it, they run every time.
        splits: The splits to tokenize. By default, all.
        **options: Task options such as `probability` or `train_on`, cleaning options such as `deduplicate`, and the
            options of `load_dataset` for a config name. For a dataset, `columns` maps the expected column names to
            yours, and `languages` sets the direction of translation.

    Example:
        >>> job = prepare(Dataset.from_dict({"text": ["the aer", "the"]}), tokenizer="ptb", max_length=4, validation=0)
        >>> job.dataset["train"]["input_ids"][:]
        [[32, 0, 24, 32], [24]]
    """
    if validation:
        check_share("validation", validation)
    check_count("max_length", max_length, least=2, optional=True)
    task_options: dict[str, Any] = {name: options.pop(name) for name in option_names_of(task) & options.keys()}
    cleaning = Cleaning.taken_from(options)
    config = None if model is None else model_config(model)
    if isinstance(source, str) and not steps and reads_only_text(task, config):
        options = {**preset_named(source).shape_class.text_only_options, **options}
    with recording() as counts:
        corpus = cleaning.before_hold_out(Corpus.of(source, steps, cache_key, **options))
        tokenizer = model if tokenizer is None else tokenizer
        kind = corpus.task(task, config)
        if unknown := task_options.keys() - kind.option_names():
            known = ", ".join(kind.option_names()) or "none"
            raise ValueError(f"The task {kind.name} has no option {min(unknown)!r}. Its options are: {known}.")
        if validation and "validation" not in corpus.splits and "train" in corpus.splits:
            corpus = replace(corpus, splits=corpus.splits | hold_out(corpus.train, corpus.shape, validation))
        corpus = cleaning.after_hold_out(corpus)
        chosen = corpus.tokenizer(tokenizer, kind)
        setup = kind(
            shape=corpus.shape,
            tokenizer=chosen,
            max_length=max_length or corpus.max_length(tokenizer, chosen, config),
            pack=pack,
            on_unknown=corpus.on_unknown(tokenizer),
            **kind.settled_options(corpus.splits, task_options, config),
        )
        collator = setup.collator()
        wanted = {split: rows for split, rows in corpus.splits.items() if splits is None or split in splits}
        if not wanted:
            raise ValueError(f"There is no split {' or '.join(splits or ())}, only {', '.join(corpus.splits)}.")
        made: dict[str, Any] = {}
        for training in (True, False):
            if texts := {split: rows for split, rows in wanted.items() if (split == "train") == training}:
                made |= apply(as_splits(texts), *setup.all_steps(training=training))
    first = next(iter(made.values()))
    if isinstance(first, Dataset) and not len(first) and "train" in made:
        lost = "; ".join(f"{count:,} {what}" for what, count in counts["train"].items()) or "it had none"
        raise ValueError(f"No row of train is left: {lost}.")
    if not isinstance(first, Dataset):
        counts.clear()
        if setup.on_unknown == "error":
            # A stream is checked as it is read. Most text that the tokenizer does not cover shows it at once.
            next(iter(first), None)
    return Job(as_splits(made), collator, setup, corpus, counts)


def model_config(name: str | os.PathLike[str]) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(os.path.expanduser(name), trust_remote_code=False)
