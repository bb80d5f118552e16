"""The model of a run: a small new one or a pretrained one, and what makes it usable without this package."""

import os
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import normalizers

from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.core.installation import require
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.tasks.running import evaluating
from hf_textcorpora.tokenization.specials import Specials

SAMPLES, NEW_TOKENS, FINE_TUNED_NEW_TOKENS = 3, 48, 256


def small_model(job: Job, width: int = 128) -> Any:
    config = job.setup.small_config(width)
    config.update(job.setup.model_settings)
    model = getattr(transformers, str(job.setup.auto_class)).from_config(config)
    model.config.pad_token_id = padding = Specials.of(job.setup.labels_tokenizer).padding
    if model.can_generate():
        model.generation_config.pad_token_id = padding
    return model


def pretrained_model(job: Job, name: str, dtype: str = "float32") -> Any:
    """With a new head, if the task's has another size than the one that was saved."""
    settings = job.setup.model_settings
    return _loaded(job, name, dtype=dtype, ignore_mismatched_sizes=bool(settings), **settings)


def trained_model(job: Job, name: str) -> Any:
    """As it was saved, on a GPU if there is one."""
    model, found = _loaded(
        job, name, dtype="auto" if torch.accelerator.is_available() else "float32", output_loading_info=True
    )
    if found["missing_keys"]:
        raise ValueError(f"{name} was not trained for {job.task}: it has no weights for {min(found['missing_keys'])}.")
    return model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def _loaded(job: Job, name: str, **settings: Any) -> Any:
    auto = getattr(transformers, str(job.setup.auto_class))
    return auto.from_pretrained(os.path.expanduser(name), trust_remote_code=False, **settings)


def with_lora(model: Any, job: Job, rank: int) -> Any:
    peft = require("peft")
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type=job.setup.peft_task)
    return peft.get_peft_model(model, config)


def set_up_generation(model: Any, job: Job, *, pretrained: bool) -> None:
    if model.can_generate():
        config, length = model.generation_config, job.setup.max_length or NEW_TOKENS
        config.pad_token_id = Specials.of(job.setup.labels_tokenizer).padding
        job.setup.set_up_generation(config)
        most = FINE_TUNED_NEW_TOKENS if pretrained else NEW_TOKENS
        config.max_new_tokens = config.max_new_tokens or min(most, length // 2)


def save_tokenizers(job: Job, folder: Path) -> None:
    """In the form that suits prompts."""
    tokenizer, preset = job.setup.tokenizer_for_prompts(), job.corpus.preset
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend and preset and preset.word_separator != " " and not (backend.normalizer or backend.pre_tokenizer):
        backend.normalizer = normalizers.Replace(" ", preset.word_separator)
    tokenizer.save_pretrained(folder)
    job.setup.save_other_tokenizers(folder)


def samples(model: Any, job: Job, split: str) -> list[dict[str, str]]:
    """What the model was given and what it made of it."""
    collator = at_epoch(job.collator, 0)
    torch.manual_seed(0)
    with evaluating(model):
        return [job.setup.sample(model, collator([row])) for row in islice(job.dataset[split].shuffle(seed=0), SAMPLES)]
