"""`Job`, which `prepare` returns. torch is imported only by the methods that need a model."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from datasets import DatasetDict, IterableDatasetDict
from datasets.utils import tqdm

from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.counts import CountsBySplit
from hf_textcorpora.core.folders import staged
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.tables import tables_of
from hf_textcorpora.jobs import prepared
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.jobs.previews import Preview, first_rows, preview_of
from hf_textcorpora.jobs.statistics import FIGURES, Statistics, count_rows, rows_in_of, split_statistics
from hf_textcorpora.tasks.scoring import evaluation_batches
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.specials import FastTokenizer

if TYPE_CHECKING:
    from torch.nn import Module
    from transformers import Trainer, TrainingArguments


@dataclass
class Job:
    """Tokenized data for one task, with its tokenizer and collator. `prepare` and `Job.load` return it.

    Attributes:
        dataset: The tokenized splits.
        collator: The function that turns their rows into batches.
        tokenizer: The tokenizer that produced them.
        task: The name of the task.
        texts: The splits before tokenization.
        statistics: The numbers of rows, tokens and targets in each split, and what was dropped or truncated.

    Example:
        >>> job = prepare("ptb", sample=True)
        >>> job.task, job.statistics["train"]["rows_in"]
        ('causal_lm', 40)
    """

    dataset: DatasetDict | IterableDatasetDict
    collator: Callable[[Any], dict[str, Any]]
    setup: Task = field(repr=False)
    corpus: Corpus = field(repr=False)
    counts: CountsBySplit = field(repr=False)

    @property
    def tokenizer(self) -> FastTokenizer:
        return self.setup.tokenizer

    @property
    def task(self) -> str:
        return self.setup.name

    @property
    def texts(self) -> dict[str, Any]:
        """The splits before they were tokenized, with all of their columns. A loaded job has no text for train."""
        return self.corpus.splits

    @cached_property
    def statistics(self) -> Statistics:
        """For each split: `rows_in`, `rows_out`, `tokens`, `targets`, `fill`, and each count that was logged.

        `fill` is the share of `max_length` that the rows use. A stream is read to its end to count all this.
        """
        rows_in = rows_in_of(self.corpus)
        return {
            split: {"rows_in": rows_in[split] if split in rows_in else count_rows(rows)}
            | split_statistics(rows, self.setup, self.collator, self.counts[split])
            for split, rows in self.dataset.items()
        }

    def save(self, folder: str | os.PathLike[str], format: Literal["datasets", "bin"] = "datasets") -> None:
        """Save the job to a folder. Memory use is bounded, and an interrupted save leaves no partial folder.

        Args:
            folder: A new folder, or one that holds an earlier job.
            format: "datasets" is for `Job.load` and `load_from_disk`. "bin" writes `SPLIT.bin` and `SPLIT.idx` in
                Megatron's indexed format, and needs rows that have only `input_ids`.
        """
        check_choice("format", format, prepared.FORMATS)
        with staged(folder, prepared.KIND, as_one=True) as staging:
            statistics = prepared.write_job(self, staging.path, format)
        self.statistics = statistics

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, task: str | type[Task] | None = None) -> "Job":
        """Open a folder that `Job.save` or `hf-textcorpora prepare` wrote. The ids are memory-mapped.

        Args:
            folder: The folder.
            task: Needed only for a custom task class, or to name the task of a folder from version 0.1.0.
        """
        stored = prepared.read_job(Path(folder).expanduser(), task)
        job = cls(DatasetDict(stored.splits), stored.task.collator(), stored.task, stored.corpus, defaultdict(Counter))
        for split, figures in (stored.statistics or {}).items():
            job.counts[split].update({what: int(n) for what, n in figures.items() if what not in FIGURES})
        if stored.statistics is not None:
            job.statistics = stored.statistics
        return job

    def preview(self, rows: int = 3) -> Preview:
        """The first rows of train as the model gets them, and then the statistics. Print the result.

        Args:
            rows: How many to show.
        """
        first, setup = first_rows(next(iter(self.dataset.values())), rows), self.setup
        statistics = self.statistics if isinstance(self.dataset, DatasetDict) else {}
        of_labels = setup.labels_tokenizer if setup.is_encoder_decoder else None
        return preview_of(first, self.collator, self.tokenizer, statistics, of_labels, getattr(setup, "names", None))

    def _collator_for(self, model: "Module", splits: list[Any]) -> Any:
        require("torch")
        from hf_textcorpora.jobs.fit import fitted_collator

        return fitted_collator(model, self.setup, self.collator, splits)

    def trainer(self, model: "Module", args: "TrainingArguments | None" = None, **kwargs: object) -> "Trainer":
        """Check that the model suits the job, and return a `Trainer` for it.

        Args:
            model: The model to train.
            args: The `TrainingArguments`.
            **kwargs: Passed to `Trainer`. They take priority over the job's datasets, collator and tokenizer.
        """
        require("accelerate")
        from hf_textcorpora.jobs.trainer import JobTrainer, Seq2SeqJobTrainer

        given = {"train_dataset": self.dataset.get("train"), "eval_dataset": self.dataset.get("validation")}
        given |= {"data_collator": self._collator_for(model, list(self.dataset.values()))}
        if (generation := getattr(model, "generation_config", None)) is not None:
            self.setup.set_up_generation(generation)
        kind = Seq2SeqJobTrainer if hasattr(args, "predict_with_generate") else JobTrainer
        return kind(model, args, task=self.setup, **given | {"processing_class": self.tokenizer} | kwargs)

    def evaluate(
        self,
        model: "Module",
        split: str = "validation",
        *,
        generate: bool = False,
        stride: int | None = None,
        batch_size: int = 16,
        **generation: Any,
    ) -> dict[str, Any]:
        """Score every target of a split once. A sharded model needs this call on every rank.

        Args:
            model: The model to score.
            split: The split to score it on.
            generate: For translation, also translate the split, and add `bleu` and `chrf` with their signatures.
            stride: For a causal model, move a window of `max_length` by this many tokens, to give each more context.
            batch_size: It does not change the result.
            **generation: Go to the model's `generate`, such as `num_beams`. By default the search is greedy.

        Returns:
            `loss`, and the task's own metrics, such as `perplexity`, `accuracy` or `der`.
        """
        check_choice("split", split, list(self.dataset))
        check_count("batch_size", batch_size)
        if generation and not generate:
            raise TypeError(f"evaluate takes {min(generation)}= only with generate=True.")
        rows, texts, task = self.dataset[split], self.texts.get(split), self.setup
        if texts is None and (generate or stride is not None):
            raise ValueError(
                f"generate= and stride= need the text of the {split} split, which this folder does not hold."
            )
        collator, extra = self._collator_for(model, [rows]), {}
        from hf_textcorpora.jobs.leaks import refuse_leaks
        from hf_textcorpora.tasks.running import evaluating

        if stride is not None:
            rows = task.strided_rows(texts, stride)
        elif task.packs_by_best_fit:
            refuse_leaks(model, collator)
        with evaluating(model):
            if generate:
                extra = task.generation_metrics(model, texts, batch_size, generation)
            batches = tqdm(
                evaluation_batches(rows, collator, batch_size), desc="Evaluating", unit=" batches", delay=2, leave=False
            )
            totals = sum((task.score(model, batch).cpu().double().sum(0).numpy() for batch in batches), np.zeros(1))
        if len(totals) < 2 or not totals[1]:
            raise ValueError(
                f"The {split} split has no token to score. Increase validation=, or provide a {split} file."
            )
        metrics = {"loss": float(totals[0] / totals[1])} | task.metrics_of(totals)
        if texts is not None:
            separator = self.corpus.preset.word_separator if self.corpus.preset else " "
            metrics |= task.text_metrics(float(totals[0]), tables_of(texts), separator)
        return metrics | extra
