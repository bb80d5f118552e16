"""`Task`: everything that depends on what a model is trained to do. Only the methods that get a model import torch."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.steps.choosing import SelectColumns
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenizing import OnUnknown
from hf_textcorpora.tasks.scoring import perplexity, unigram_perplexity
from hf_textcorpora.tokenization.specials import FastTokenizer

TARGET_TOKENIZER = "target_tokenizer"


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A task, set up for one shape and one tokenizer.

    A subclass needs `name`, `shapes`, `steps` and `collator`, and is passed to `prepare` as `task=`. If it is a
    dataclass too, its own fields are its options, which `prepare` passes through.
    """

    name: ClassVar[str]
    # It takes rows of any subclass of these.
    shapes: ClassVar[tuple[type[Shape], ...]]
    # The `transformers` class that loads its models, and the table in `modeling_auto` of the classes that it gives.
    auto_class: ClassVar[str | None] = None
    model_table: ClassVar[str | None] = None
    # peft's name for the task, by which it knows the head that must be trained whole.
    peft_task: ClassVar[str | None] = None
    # None takes both kinds of model.
    is_encoder_decoder: ClassVar[bool | None] = False
    # The Hub's name for the task.
    hub_name: ClassVar[str] = "other"
    batch_size: ClassVar[int] = 16
    # Whether a model's logits at one place predict the label at the next.
    shifts_labels: ClassVar[bool] = False
    # Whether its models can keep the rows of `Pack(..., "best_fit")` apart.
    takes_packed_rows: ClassVar[bool] = False
    # Whether a file's other columns need not be loaded.
    reads_only_text: ClassVar[bool] = True

    shape: Shape
    tokenizer: FastTokenizer
    # None leaves a row for each text, neither cut nor packed.
    max_length: int | None
    pack: bool = False
    on_unknown: OnUnknown = "count"

    def __post_init__(self) -> None:
        check_count("max_length", self.max_length, least=2, optional=True)
        if self.packs_by_best_fit and not self.takes_packed_rows:
            raise ValueError(f"pack=True needs the task causal_lm: a model for {self.name} cannot keep rows apart.")

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[len(fields(Task)) :]]

    @classmethod
    def model_class_for(cls, config: Any) -> str | None:
        """The name of the class that does this task for a model with this config, if there is one."""
        from hf_textcorpora.tasks.models import classes_in

        fits = cls.model_table is not None and cls.is_encoder_decoder in (None, config.is_encoder_decoder)
        return classes_in(str(cls.model_table)).get(config.model_type) if fits else None

    @classmethod
    def settled_options(cls, splits: Mapping[str, Any], options: dict[str, Any], model_config: Any) -> dict[str, Any]:
        """The options, with those that follow from the text or from the model, whose config may be None."""
        return options

    @classmethod  # noqa: B027
    def add_tokens(cls, tokenizer: FastTokenizer) -> None:
        """Adds what the task needs to a tokenizer on whose size no pretrained model depends."""

    @abstractmethod
    def steps(self, *, training: bool) -> Sequence[Step]:
        """From text to rows of ids. Outside training, every target must be scored once."""

    @abstractmethod
    def collator(self) -> Callable[[Any], dict[str, Any]]:
        """Its batches have `labels`, with -100 where there is no target."""

    def all_steps(self, *, training: bool) -> list[Step]:
        """`steps`, on the columns that they read."""
        return [SelectColumns(self.columns, self.name), *self.steps(training=training)]

    @property
    def columns(self) -> Sequence[str]:
        """The columns that its steps read."""
        return self.shape.columns

    @property
    def packs_by_best_fit(self) -> bool:
        return self.pack and not self.shape.continuous

    @property
    def labels_tokenizer(self) -> FastTokenizer:
        """The tokenizer of the labels."""
        return self.tokenizer

    @property
    def vocab_size(self) -> int:
        return max(len(self.tokenizer), len(self.labels_tokenizer))

    @property
    def model_settings(self) -> dict[str, Any]:
        """What the config of a model for this task must say."""
        return {}

    def targets_in(self, table: pa.Table) -> int | None:
        """How many targets the collator would make of these rows, if that is known without it."""
        return None

    def check_model(self, model: Any) -> None:
        """Raises, with the cause, if this `transformers` model cannot do the task."""
        from hf_textcorpora.tasks.models import classes_in

        if self.model_table is None:
            return
        ancestors = [kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers.models.")]
        names = {kind.__name__ for kind in ancestors if not kind.__name__.endswith("PreTrainedModel")}
        wrong_class = names and names.isdisjoint(classes_in(self.model_table).values())
        if wrong_class or self.is_encoder_decoder not in (None, model.config.is_encoder_decoder):
            raise ValueError(
                f"The task is {self.name}, which {type(model).__name__} cannot do. Load the model with "
                f"{self.auto_class}, or pass another task to prepare."
            )

    def set_up_model(self, model: Any) -> None:  # noqa: B027
        """Puts into a `transformers` model's config what it must know of the job, such as the names of the labels."""

    def score(self, model: Any, batch: dict[str, Any], width: int | None = None) -> Any:
        """`row_scores` of a batch, in parts if its logits are large. `width` stands in for the batch's own."""
        import torch

        from hf_textcorpora.tasks.running import in_parts, inner_model, logits_of

        inner = inner_model(model)
        size = self.vocab_size if inner is None else inner.config.get_text_config().vocab_size
        parts = in_parts(batch, (width or batch["labels"][0].numel()) * size)
        return torch.cat([self.row_scores(logits_of(model, part), part["labels"]) for part in parts])

    def row_scores(self, logits: Any, labels: Any) -> Any:
        """For each row, its summed loss, its number of targets, and any further counts that `metrics_of` needs."""
        from hf_textcorpora.tasks.running import cross_entropy_by_row

        return cross_entropy_by_row(logits, labels, shift=self.shifts_labels)

    def metrics_of(self, totals: np.ndarray) -> dict[str, Any]:
        """Those beside the loss, from the sums of `row_scores` over a split."""
        return {"perplexity": perplexity(totals[0], totals[1]), "tokens": int(totals[1])}

    def text_metrics(self, nats: float, tables: Iterable[pa.Table], word_separator: str) -> dict[str, float]:
        """The loss for each unit of this text, where the targets are the whole of it."""
        return {}

    def strided_rows(self, texts: Any, stride: int) -> Iterable[pa.Table]:
        """Windows of `max_length` that move by `stride`, in which each token is a target once."""
        raise ValueError(f"stride= is for the task causal_lm, and this is {self.name}.")

    def generation_metrics(self, model: Any, texts: Any, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
        """Of what the model writes for these rows. `settings` go to its `generate`."""
        raise ValueError(f"generate=True is for the task translation, and this is {self.name}.")

    def baseline(self, train: Any, scored: Any, collator: Any) -> dict[str, float]:
        """What any trained model must beat, from the rows of ids of train and of the split that is scored."""
        return {"unigram_perplexity": unigram_perplexity(train, scored, collator, self.vocab_size)}

    def generation_baseline(self, texts: Any) -> dict[str, float]:
        """Empty unless the task is measured by `generation_metrics`."""
        return {}

    def small_config(self, width: int) -> Any:
        """The config of a model that trains in minutes on a CPU."""
        raise ValueError(f"The task {self.name} has no built-in small model. Pass a model.")

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        """For a batch of one row, the "input" that the model was given and the "output" that it made."""
        raise NotImplementedError

    @property
    def fixed_options(self) -> dict[str, Any]:
        """Options that were settled when the job was made, and that a resumed run must be given again."""
        return {}

    def saved_options(self) -> dict[str, Any]:
        """Its options as JSON, with which `from_folder` makes the same task again."""
        return {name: getattr(self, name) for name in self.option_names()} | self.fixed_options

    @classmethod
    def from_folder(cls, folder: Path, **settings: Any) -> Self:
        """For a folder that holds what `save_other_tokenizers` wrote."""
        return cls(**settings)

    def set_up_generation(self, config: Any) -> None:  # noqa: B027
        """Changes a model's generation config, so that it stops where it was taught to."""

    def tokenizer_for_prompts(self) -> FastTokenizer:
        """What to save with a model. In a prompt, text that spells a special token is that token."""
        tokenizer = copy.deepcopy(self.tokenizer)
        tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = False
        return tokenizer

    def save_other_tokenizers(self, folder: os.PathLike[str]) -> None:
        if self.labels_tokenizer is not self.tokenizer:
            self.labels_tokenizer.save_pretrained(os.path.join(folder, TARGET_TOKENIZER))
