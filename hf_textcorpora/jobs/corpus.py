"""The text of a job: a config's splits or a user's dataset, with its shape and the tokenizer that goes with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import pyarrow as pa
from datasets import (
    Dataset,
    DatasetDict,
    Features,
    IterableDataset,
    IterableDatasetDict,
    load_dataset,
    load_dataset_builder,
)
from datasets.table import InMemoryTable

from hf_textcorpora.core.counts import recording
from hf_textcorpora.core.tables import DatasetLike, first_tables, schema_of
from hf_textcorpora.corpora.presets import preset_named
from hf_textcorpora.corpora.presets.preset import Preset
from hf_textcorpora.corpora.registration import NAME
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.matching import renamed_paths, shape_of
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.jobs.tokenizer_cache import trained_once
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.choosing import AsText, RenameColumns
from hf_textcorpora.steps.pipeline import StepLike
from hf_textcorpora.steps.tokenizing import OnUnknown
from hf_textcorpora.tasks import task_for, task_of_model
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.loading import load_tokenizer, shipped_names
from hf_textcorpora.tokenization.recipes import recipe_of
from hf_textcorpora.tokenization.specials import FastTokenizer

Source: TypeAlias = str | DatasetLike | Mapping[str, DatasetLike]
TokenizerChoice: TypeAlias = "FastTokenizer | str | os.PathLike[str] | None"
# Byte-level BPE covers any text, so the start of a stream that may be endless is enough to train it on.
STREAM_BYTES_TRAINED_ON = 128 << 20
FINE_TUNING_LENGTH = 1024
SMALL_FILES_BYTES = 16 << 20


def as_splits(splits: Mapping[str, Any]) -> DatasetDict | IterableDatasetDict:
    streaming = any(isinstance(rows, IterableDataset) for rows in splits.values())
    return (IterableDatasetDict if streaming else DatasetDict)(splits)


@dataclass(frozen=True)
class Corpus:
    shape: Shape
    splits: dict[str, Any]
    # The splits before any step ran on them.
    loaded: dict[str, Any]
    preset: Preset | None = None
    # Whether the text is the user's.
    own: bool = True
    # What has run on the text.
    steps: Sequence[StepLike] = ()

    @classmethod
    def of(cls, source: Source, steps: Sequence[StepLike] = (), cache_key: str | None = None, **options: Any) -> Self:
        """`options` go to `load_dataset` for a config's name. A dataset takes `columns` and `languages`."""
        if isinstance(source, str | os.PathLike):
            preset, loaded = _load(os.fspath(source), options)
        else:
            preset, loaded = None, _splits_of(source, options)
        steps = list(steps) if isinstance(steps, Sequence) else [steps]
        splits = dict(apply(as_splits(loaded), *steps, cache_key=cache_key)) if steps else loaded
        if preset is not None:
            own = any(options.get(key) is not None for key in ("data_files", "data_dir"))
            return cls(preset.shape, splits, loaded, preset, own, steps)
        first = splits.get("train", next(iter(splits.values())))
        shape = shape_of(first.features or Features.from_arrow_schema(schema_of(first)), options)
        return cls(shape, splits, loaded, steps=steps)

    @property
    def name(self) -> str:
        return self.preset.name if self.preset else self.shape.name

    @property
    def train(self) -> Any:
        if "train" not in self.splits:
            raise ValueError(
                f"There is no train split, only {', '.join(self.splits)}. Pass one, as in {{'train': ...}}."
            )
        return self.splits["train"]

    def as_text(self, rows: Any) -> Any:
        """One split or several, with a string in each of the shape's text columns."""
        return apply(rows, AsText(self.shape)) if isinstance(self.shape, Conversations) else rows

    def task(self, choice: str | type[Task] | None = None, model_config: Any = None) -> type[Task]:
        kind = task_for(self.shape, choice or (self.preset.task if self.preset else None), self.name)
        return kind if choice or model_config is None else task_of_model(self.shape, model_config, kind)

    @property
    def _usual_tokenizer(self) -> str | None:
        return self.preset.usual_tokenizer if self.preset else None

    def tokenizer(self, choice: TokenizerChoice, task: type[Task] | None = None) -> FastTokenizer:
        """`choice` is None for the preset's own, "train", what `load_tokenizer` takes, or a tokenizer."""
        choice = self._usual_tokenizer or "train" if choice is None else choice
        if not isinstance(choice, str | os.PathLike):
            return choice
        tokenizer = self.trained_tokenizer() if choice == "train" else load_tokenizer(choice)
        if task is not None and not _is_pretrained(choice):
            task.add_tokens(tokenizer)
        return tokenizer

    def trained_tokenizer(self, **changes: Any) -> FastTokenizer:
        """Trained on the train split, with the settings of the preset's tokenizer or else of the shape."""
        rows, settings = self.as_text(self.train), dict(self.shape.tokenizer_settings)
        if self._usual_tokenizer in shipped_names():
            settings = recipe_of(self._usual_tokenizer)["settings"]
            # The recipe pins a split that suits English alone.
            settings.pop("split", None)
            # Other splits may hold what train does not.
            if specials := settings.get("special_tokens"):
                settings["special_tokens"] = specials | {"unk": specials.get("unk", "<unk>")}
        elif isinstance(rows, IterableDataset) and (start := list(first_tables(rows, STREAM_BYTES_TRAINED_ON))):
            rows = Dataset(InMemoryTable(pa.concat_tables(start, promote_options="permissive")), fingerprint="start")
        settings |= {"columns": self.shape.text_columns} | changes
        return trained_once(rows, settings)

    def max_length(self, choice: TokenizerChoice, tokenizer: FastTokenizer, model_config: Any = None) -> int:
        if model_config is not None:
            positions = getattr(model_config.get_text_config(), "max_position_embeddings", None) or 0
            wanted = max(self.shape.pretrained_max_length, FINE_TUNING_LENGTH)
            return int(min(wanted, tokenizer.model_max_length, positions if positions > 0 else wanted))
        if self.preset is not None and self.preset.max_length is not None:
            return self.preset.max_length
        length = self.shape.pretrained_max_length if _is_pretrained(choice) else self.shape.max_length
        return int(min(length, tokenizer.model_max_length))

    def on_unknown(self, choice: TokenizerChoice) -> OnUnknown:
        """A tokenizer that the user did not choose must cover the user's text."""
        return "error" if self.own and choice is None and self._usual_tokenizer else "count"


def without_cache(name: str, options: Mapping[str, Any], temporary: str) -> dict[str, Any]:
    """Options of `load_dataset` that leave no copy of the user's text behind.

    Large files are streamed. Small ones go through a temporary cache, since a stream's hold-out may then be empty.
    """
    if all(options.get(key) is None for key in ("data_files", "data_dir")):
        return {}
    # Not a stream, since making one imports torch, which takes longer than a small job does.
    with recording():
        options = {**preset_named(name).shape_class.text_only_options, **options}
        splits = load_dataset_builder(NAME, name, **options).own.splits
    places = {file.location for files in splits.values() for file in files}
    small = all(map(os.path.isfile, places)) and sum(map(os.path.getsize, places)) <= SMALL_FILES_BYTES
    return {"cache_dir": temporary} if small else {"streaming": True}


def _is_pretrained(choice: TokenizerChoice) -> bool:
    """Whether a model may depend on this tokenizer as it is."""
    return choice is not None and not (isinstance(choice, str) and choice in ("train", *shipped_names()))


def _load(name: str, options: Mapping[str, Any]) -> tuple[Preset, dict[str, Any]]:
    if "split" in options:
        raise ValueError("All splits are loaded here, so split= is not accepted.")
    kind = preset_named(name)
    splits = dict(load_dataset(NAME, name, **options))
    return kind({key: options[key] for key in kind.option_names() if key in options}), splits


def _splits_of(source: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    splits = {str(name): rows for name, rows in source.items()} if isinstance(source, Mapping) else {"train": source}
    if not splits or not any(
        all(isinstance(rows, kind) for rows in splits.values()) for kind in (Dataset, IterableDataset)
    ):
        raise TypeError(f"Expected a config's name, a Dataset, a DatasetDict or a stream, not {type(source).__name__}.")
    if unknown := options.keys() - {"columns", "languages", "on_error"}:
        raise ValueError(
            f"{min(unknown)}= is not an option of the task. A dataset takes only columns=, languages= and on_error=."
        )
    if names := renamed_paths(schema_of(next(iter(splits.values()))), options):
        return dict(apply(as_splits(splits), RenameColumns(names)))
    return splits
