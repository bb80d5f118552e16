"""What `hf-textcorpora train` does: train or resume in a folder, and leave there a model, its metrics and a plot."""

import json
import math
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, ProgressCallback, TrainingArguments, set_seed
from transformers.utils import is_torch_bf16_gpu_available

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.installation import require
from hf_textcorpora.jobs import models
from hf_textcorpora.jobs.checkpoints import last_whole_checkpoint
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.run_folder import RESULTS, claimed

NEW_MODEL_RATE, PRETRAINED_RATE, LORA_RATE = 2e-3, 5e-5, 2e-4
NEW_MODEL_STEPS, PRETRAINED_EPOCHS, PRETRAINED_BATCH_SIZE = 1000, 3, 8
PRECISIONS = ("auto", "fp32", "bf16", "fp16")
ADAPTER = "adapter"


@dataclass(frozen=True)
class Schedule:
    """None is the default for a new model, or for fine-tuning if `model` is set."""

    model: str | None = None
    steps: int | None = None
    epochs: float | None = None
    batch_size: int | None = None
    accumulation: int = 1
    learning_rate: float | None = None
    precision: str = "auto"
    checkpointing: bool = False
    lora_rank: int | None = None
    save_every: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("--precision", self.precision, PRECISIONS)
        if self.steps is not None and self.epochs is not None:
            raise ValueError("Pass either --steps or --epochs, not both.")
        if self.epochs is not None and not self.epochs > 0:
            raise ValueError(f"--epochs must be above 0, not {self.epochs}.")
        if self.precision == "fp16" and not torch.accelerator.is_available():
            raise ValueError("--precision fp16 needs a GPU. On a CPU, use fp32 or bf16.")
        if self.lora_rank and not self.model:
            raise ValueError("--lora adapts a pretrained model. Pass one with --model.")
        if self.lora_rank:
            require("peft")

    def arguments(self, job: Job) -> dict[str, Any]:
        steps = self.steps or (-1 if self.epochs or self.model else NEW_MODEL_STEPS)
        usual_rate = LORA_RATE if self.lora_rank else PRETRAINED_RATE if self.model else NEW_MODEL_RATE
        usual_size = PRETRAINED_BATCH_SIZE if self.model else job.setup.batch_size
        # GPUs before Ampere only emulate bf16, slowly.
        emulated = torch.cuda.is_available() and not torch.cuda.is_bf16_supported(including_emulation=False)
        has_bf16 = torch.accelerator.is_available() and is_torch_bf16_gpu_available() and not emulated
        return {
            "max_steps": steps,
            "num_train_epochs": self.epochs or PRETRAINED_EPOCHS,
            "per_device_train_batch_size": self.batch_size or usual_size,
            "gradient_accumulation_steps": self.accumulation,
            "learning_rate": self.learning_rate or usual_rate,
            "bf16": self.precision == "bf16" or (self.precision == "auto" and has_bf16),
            "fp16": self.precision == "fp16",
            **({"gradient_checkpointing": True} if self.checkpointing else {}),
            # Below 1, these are shares of all steps.
            "warmup_steps": steps // 20 if steps > 0 else 0.05,
            "logging_steps": max(steps // 100, 1) if steps > 0 else 0.01,
            "save_steps": self.save_every,
            "save_total_limit": 2,
            "seed": self.seed,
        }


def training_arguments(folder: Path, **settings: Any) -> Any:
    # Without `use_cpu`, the ranks of torchrun on a machine with no GPU would each train alone.
    has_gpu = torch.accelerator.is_available()
    return TrainingArguments(
        str(folder), use_cpu=not has_gpu, dataloader_pin_memory=torch.cuda.is_available(), **settings
    )


def quiet_trainer(job: Job, model: Any, args: Any) -> Any:
    """With a progress bar, and no line for each logged loss."""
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
    """Returns the results on the first rank, and nothing on the others."""
    figure = require("matplotlib.figure").Figure(figsize=(7, 4), layout="constrained")
    if "train" not in job.dataset:
        raise ValueError(
            f"There is no train split, only {', '.join(job.dataset)}. To score a model on those, use `evaluate`."
        )
    args = training_arguments(folder, **schedule.arguments(job))
    run = {name: getattr(schedule, name) for name in ("model", "learning_rate", "seed", "accumulation", "lora_rank")}
    run |= {"batch_size": args.train_batch_size, "ranks": args.world_size, "task": job.task}
    run |= {"fixed_options": job.setup.fixed_options or None}
    is_first = args.process_index == 0
    with claimed(folder, run, job.dataset["train"], resume=resume) if is_first else nullcontext():
        args.distributed_state.wait_for_everyone()
        checkpoint = last_whole_checkpoint(folder)
        trainer = quiet_trainer(job, _model(job, schedule, args), args)
        trainer.train(resume_from_checkpoint=checkpoint)
        # Every rank takes part in these, since each may hold only a shard of the model.
        trainer.save_model(str(folder / ADAPTER if schedule.lora_rank else folder))
        results = _results(job, trainer)
        if not is_first:
            return {}
        if schedule.lora_rank:
            _save_merged(job, str(schedule.model), folder)
        models.save_tokenizers(job, folder)
        _plot(figure, trainer.state.log_history, results).savefig(folder / "loss.png", dpi=120)
        (folder / RESULTS).write_text(json.dumps(results, indent=2, ensure_ascii=False), encoding="utf-8")
    return results


def _model(job: Job, schedule: Schedule, args: Any) -> Any:
    set_seed(schedule.seed)
    if not schedule.model:
        model = models.small_model(job)
    else:
        # Weights that are trained stay in fp32, where small updates are not rounded away. LoRA's base is frozen.
        model = models.pretrained_model(
            job, schedule.model, "bfloat16" if schedule.lora_rank and args.bf16 else "float32"
        )
    models.set_up_generation(model, job, pretrained=bool(schedule.model))
    return models.with_lora(model, job, schedule.lora_rank) if schedule.lora_rank else model


def _save_merged(job: Job, base: str, folder: Path) -> None:
    """So that the folder loads without peft. The adapter stays beside it."""
    model = models.pretrained_model(job, base)
    models.set_up_generation(model, job, pretrained=True)
    require("peft").PeftModel.from_pretrained(
        model, folder / ADAPTER, torch_device="cpu"
    ).merge_and_unload().save_pretrained(folder)


def _results(job: Job, trainer: Any) -> dict[str, Any]:
    split = "validation" if "validation" in job.dataset else "train"
    task, texts = job.setup, job.texts.get(split)
    baseline = task.baseline(job.dataset["train"], job.dataset[split], trainer.data_collator)
    # Generating for the whole of train could take longer than the run did.
    copying = task.generation_baseline(texts) if split != "train" and texts is not None else {}
    metrics = job.evaluate(trainer.model, split, generate=bool(copying)) | baseline | copying
    return {"split": split, "metrics": metrics, "samples": models.samples(trainer.model, job, split)}


def _plot(figure: Any, history: list[dict[str, Any]], results: dict[str, Any]) -> Any:
    logged = [entry for entry in history if "loss" in entry]
    axes, metrics = figure.subplots(), results["metrics"]
    axes.plot([entry["step"] for entry in logged], [entry["loss"] for entry in logged], label="training batches")
    axes.axhline(metrics["loss"], color="tab:green", label=f"{results['split']} split, at the end")
    if "unigram_perplexity" in metrics:
        axes.axhline(math.log(metrics["unigram_perplexity"]), color="gray", linestyle="--", label="unigram baseline")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    return figure
