"""A job as a folder: its ids, its tokenizer, its task and statistics, and the text that metrics need."""

import glob
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset, Features, List, Value

from hf_textcorpora.batching.sampler import row_lengths
from hf_textcorpora.batching.token_dataset import TokenDataset
from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.counts import logger, recording, tallying
from hf_textcorpora.core.dataset_files import with_features, write_dataset
from hf_textcorpora.core.folders import MANIFEST, Manifest
from hf_textcorpora.core.sequences import EDGES, is_ids, is_labels
from hf_textcorpora.corpora.own_files import check_split_name
from hf_textcorpora.corpora.presets import PRESETS
from hf_textcorpora.corpora.shapes.dialogs import Dialogs
from hf_textcorpora.corpora.shapes.lines import Lines
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.jobs.indexed_files import read_indexed, refuse_lost_columns, write_indexed
from hf_textcorpora.jobs.statistics import Statistics, rows_in_of, split_statistics
from hf_textcorpora.tasks import TASKS, task_of_rows
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.loading import load_tokenizer

KIND, JOB_FILE, JOB_FORMAT, TEXTS = "prepare", "job.json", 1, "evaluation-texts"
FORMATS = ("datasets", "bin")


class Stored(NamedTuple):
    splits: dict[str, Dataset]
    task: Task
    corpus: Corpus
    # None where the folder has none.
    statistics: Statistics | None


def write_job(job: Any, folder: Path, format: str) -> Statistics:
    """Each split is read once, so that its statistics come from what was written."""
    task, statistics, rows_in, texts = job.setup, {}, {}, {}
    if format == "bin":
        refuse_lost_columns(with_features(job.dataset.get("train", next(iter(job.dataset.values()))))[1], task.name)
    for split, rows in job.dataset.items():
        check_split_name(split)
        with recording() as streamed, tallying() as rows_read:
            tables, features = with_features(rows)
            if format == "bin":
                # Evaluation blocks start with the last token of the one before, which a flat array must not repeat.
                overlap = split != "train" and task.shape.continuous and task.shifts_labels
                write_indexed(tables, folder / split, task.vocab_size, overlap=int(overlap))
            else:
                write_dataset(tables, _narrowed(features, task), folder / split)
        if rows_read and split in job.corpus.loaded and split in job.corpus.splits:
            rows_in[split] = rows_read[0]
        written = _open(folder / split) if format != "bin" else read_indexed(folder / split)
        statistics[split] = split_statistics(
            written, task, job.collator, sum(streamed.values(), Counter(job.counts[split]))
        )
        if split != "train" and split in job.texts and format != "bin":
            with recording():
                write_dataset(*with_features(job.texts[split]), folder / TEXTS / split)
            texts[split] = len(_open(folder / TEXTS / split))
    rows_in |= {split: count for split, count in texts.items() if split not in job.corpus.loaded}
    earlier = {split: figures["rows_in"] for split, figures in vars(job).get("statistics", {}).items()}
    rows_in = earlier or rows_in_of(job.corpus, rows_in)
    statistics = {split: {"rows_in": rows_in.get(split, 0)} | figures for split, figures in statistics.items()}
    if format != "bin":
        (folder / "dataset_dict.json").write_text(json.dumps({"splits": list(job.dataset)}), encoding="utf-8")
    write_settings(job, folder, format, statistics)
    return statistics


def _narrowed(features: Features, task: Task) -> Features:
    """Two bytes a token where they hold every value. Labels need a sign for -100."""

    def narrow_type(name: str) -> str | None:
        if name in ("position_ids", EDGES):
            return "uint16" if (task.max_length or 1 << 16) < 1 << 16 else None
        if is_ids(name):
            return "uint16" if task.vocab_size <= 1 << 16 else None
        return "int16" if is_labels(name) and task.vocab_size <= 1 << 15 else None

    wide = (List(Value("int32")), List(Value("int64")))
    return Features(
        {
            name: List(Value(kind)) if feature in wide and (kind := narrow_type(name)) else feature
            for name, feature in features.items()
        }
    )


def write_settings(job: Any, folder: Path, format: str, statistics: Statistics | None) -> None:
    task, preset = job.setup, job.corpus.preset
    settings = {
        "format": JOB_FORMAT,
        "files": format,
        "splits": list(job.dataset),
        "config": preset and preset.name,
        "shape": task.shape.description(),
        "task": task.name,
        "settings": {"max_length": task.max_length, "pack": task.pack, **task.saved_options()},
        "statistics": statistics,
    }
    (folder / JOB_FILE).write_text(json.dumps(settings, indent=1, default=_as_json), encoding="utf-8")
    task.tokenizer.save_pretrained(folder)
    task.save_other_tokenizers(folder)


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist") or isinstance(value, Mapping):
        return dict(value) if isinstance(value, Mapping) else value.tolist()
    raise ValueError(f"A job's options are saved as JSON, which cannot hold {type(value).__name__}.")


def is_prepared(path: str) -> bool:
    """A config's name wins over a folder of that name."""
    marker = Path(path, MANIFEST).expanduser()
    return path not in PRESETS and marker.is_file() and json.loads(marker.read_bytes()).get("kind") == KIND


def _open(folder: Path) -> Dataset:
    if (folder / "state.json").exists():
        return Dataset.load_from_disk(str(folder), keep_in_memory=False)
    return Dataset.from_parquet([glob.escape(str(path)) for path in sorted(folder.glob("*.parquet"))])


def read_job(folder: Path, task: str | type[Task] | None) -> Stored:
    if not (folder / MANIFEST).exists() and not (folder / JOB_FILE).exists():
        raise FileNotFoundError(f"{folder} is not a folder that Job.save or `hf-textcorpora prepare` wrote.")
    if not (folder / JOB_FILE).exists():
        return _read_first_release(folder, task)
    stored = json.loads((folder / JOB_FILE).read_bytes())
    if stored["format"] != JOB_FORMAT:
        raise ValueError(f"{folder} was written by a later hf_textcorpora. Upgrade to use it.")
    if stored["files"] == "bin":
        raise ValueError(f'{folder} has the format "bin", which is for other trainers. Save the job as "datasets".')
    kind = task if isinstance(task, type) else TASKS.get(task or stored["task"])
    if kind is None or kind.name != stored["task"]:
        raise ValueError(
            f"{folder} holds rows for the task {stored['task']!r}. If that is your own, pass its class as task=."
        )
    shape, names = Shape.described(stored["shape"]), stored["splits"]
    texts = {split: _open(folder / TEXTS / split) for split in names if (folder / TEXTS / split).is_dir()}
    preset = PRESETS[stored["config"]](stored["shape"]["options"]) if stored["config"] in PRESETS else None
    setup = kind.from_folder(folder, shape=shape, tokenizer=load_tokenizer(folder), **stored["settings"])
    splits = {split: TokenDataset.of(_open(folder / split)) for split in names}
    return Stored(splits, setup, Corpus(shape, texts, texts, preset), stored["statistics"])


def _read_first_release(folder: Path, task: str | type[Task] | None) -> Stored:
    """0.1.0 saved the ids and the tokenizer, and nothing else."""
    manifest = Manifest.read(folder, KIND)
    names = sorted(
        {name.partition("/")[0] for name in manifest.files if "/" in name} if manifest else (),
        key=lambda name: name != "train",
    )
    if not names or any(name.endswith(JOB_FILE) for name in (manifest.files if manifest else ())):
        raise FileNotFoundError(f"{folder} is incomplete. Prepare it again.")
    splits, tokenizer = {split: TokenDataset.of(_open(folder / split)) for split in names}, load_tokenizer(folder)
    first = splits[names[0]]
    if task is None:
        task = task_of_rows(first.select(range(min(len(first), 100))).to_list(), tokenizer).name
        logger.warning(
            "%s is from 0.1.0 and does not name its task. It looks like %s. To choose another task, pass task=.",
            folder,
            task,
        )
    check_choice("task", getattr(task, "name", task), list(TASKS))
    shape = Dialogs() if "labels" in first.column_names else Lines()
    length = max(int(row_lengths(rows).max(initial=2)) for rows in splits.values())
    kind = task if isinstance(task, type) else TASKS[task]
    setup = kind(shape=shape, tokenizer=tokenizer, max_length=length, pack="position_ids" in first.column_names)
    return Stored(splits, setup, Corpus(shape, {}, {}), None)
