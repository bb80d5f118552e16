"""What `hf-textcorpora train` does: train or resume in a folder, and leave there a model, its metrics and a plot."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, ProgressCallback, TrainingArguments, set_seed

from hf_textcorpora.batching.shards import Shards
from hf_textcorpora.core.folders import Manifest
from hf_textcorpora.core.installation import require
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.models import pretrained_model, samples, save_for_inference, small_model
from hf_textcorpora.jobs.scoring import unigram_perplexity

NEW_MODEL_RATE, PRETRAINED_RATE = 2e-3, 5e-5


@dataclass(frozen=True)
class Schedule:
    model: str | None
    steps: int
    batch_size: int
    learning_rate: float | None
    save_every: int
    seed: int


def quiet_trainer(job: Job, model: Any, folder: Path, **settings: Any) -> Any:
    """With a progress bar, and no line for each logged loss."""
    args = TrainingArguments(str(folder), dataloader_pin_memory=torch.cuda.is_available(), **settings)
    trainer = job.trainer(model, args)
    for noisy in (PrinterCallback, ProgressCallback):
        trainer.remove_callback(noisy)
    trainer.add_callback(_LossInBar())
    return trainer


class _LossInBar(ProgressCallback):
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix(loss=f"{float(logs['loss']):.3f}")


def train(job: Job, folder: Path, schedule: Schedule, *, resume: bool) -> dict[str, Any]:
    figure = require("matplotlib.figure").Figure(figsize=(7, 4), layout="constrained")
    run = {name: value for name, value in asdict(schedule).items() if name not in ("steps", "save_every")}
    run |= {"task": job.task, "data": _summary(job), "fixed_options": job.setup.fixed_options or None}
    checkpoint = _checkpoint(folder, run, resume)
    set_seed(schedule.seed)
    model = pretrained_model(job, schedule.model) if schedule.model else small_model(job)
    trainer = quiet_trainer(
        job,
        model,
        folder,
        max_steps=schedule.steps,
        per_device_train_batch_size=schedule.batch_size,
        learning_rate=schedule.learning_rate or (PRETRAINED_RATE if schedule.model else NEW_MODEL_RATE),
        warmup_steps=schedule.steps // 20,
        logging_steps=max(schedule.steps // 100, 1),
        save_steps=schedule.save_every,
        save_total_limit=2,
        seed=schedule.seed,
    )
    if trainer.is_world_process_zero():
        folder.mkdir(parents=True, exist_ok=True)
        Manifest("train", details=run).write(folder)
    trainer.train(resume_from_checkpoint=checkpoint)
    if not trainer.is_world_process_zero():
        return {}
    split = "validation" if "validation" in job.dataset else "train"
    baseline = unigram_perplexity(job.dataset["train"], job.dataset[split], trainer.data_collator, job.setup.vocab_size)
    metrics = job.evaluate(model, split) | {"unigram_perplexity": baseline}
    save_for_inference(model, job, folder)
    results = {"split": split, "metrics": metrics, "samples": samples(model, job, split)}
    (folder / "results.json").write_text(json.dumps(results, indent=2, ensure_ascii=False), encoding="utf-8")
    _plot(figure, trainer.state.log_history, results).savefig(folder / "loss.png", dpi=120)
    return results


def fixed_options(folder: Path) -> dict[str, Any]:
    """What the run in a folder settled when it began, such as the date in a chat template."""
    earlier = Manifest.read(folder, "train")
    return dict((earlier and earlier.details.get("fixed_options")) or {})


def _summary(job: Job) -> str:
    shards = Shards(job.dataset["train"].to_iterable_dataset())
    return f"{len(job.dataset['train'])} {shards.checksum(0)}"


def _checkpoint(folder: Path, run: dict[str, Any], resume: bool) -> str | None:
    """The last whole checkpoint to go on from. Refuses a folder that holds anything but this very run."""
    if (earlier := Manifest.read(folder, "train")) is None:
        return None
    # Trainer writes this file last, so a checkpoint that was cut short has none.
    states = sorted(folder.glob("checkpoint-*/trainer_state.json"), key=lambda path: int(path.parent.name[11:]))
    if states and not resume:
        raise FileExistsError(f"{folder} holds an earlier run. Pass --resume to go on with it, or name a new folder.")
    if states and (changed := [name for name in run if earlier.details.get(name) != run[name]]):
        raise ValueError(f"The run in {folder} had another {changed[0].replace('_', ' ')}, so it cannot be resumed.")
    return str(states[-1].parent) if states else None


def _plot(figure: Any, history: list[dict[str, Any]], results: dict[str, Any]) -> Any:
    logged = [entry for entry in history if "loss" in entry]
    axes, metrics = figure.subplots(), results["metrics"]
    axes.plot([entry["step"] for entry in logged], [entry["loss"] for entry in logged], label="training batches")
    axes.axhline(metrics["loss"], color="tab:green", label=f"{results['split']} split, at the end")
    axes.axhline(math.log(metrics["unigram_perplexity"]), color="gray", linestyle="--", label="unigram baseline")
    axes.set(xlabel="step", ylabel="loss (nats a token)")
    axes.legend(frameon=False)
    return figure
