"""The model of a run: a small new one or a pretrained one, and what makes it usable without this package."""

from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import normalizers

from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.tasks.models import evaluating
from hf_textcorpora.tokenization.specials import Specials

SAMPLES, NEW_TOKENS = 3, 48


def small_model(job: Job, width: int = 128) -> Any:
    config = job.setup.small_config(width)
    model = getattr(transformers, str(job.setup.auto_class)).from_config(config)
    model.config.pad_token_id = padding = Specials.of(job.setup.labels_tokenizer).padding
    if model.can_generate():
        model.generation_config.pad_token_id = padding
    return model


def pretrained_model(job: Job, name: str) -> Any:
    auto = getattr(transformers, str(job.setup.auto_class))
    return auto.from_pretrained(name, dtype="float32", trust_remote_code=False)


def save_for_inference(model: Any, job: Job, folder: Path) -> None:
    if model.can_generate():
        config = model.generation_config
        config.pad_token_id = Specials.of(job.setup.labels_tokenizer).padding
        config.max_new_tokens = config.max_new_tokens or min(NEW_TOKENS, (job.setup.max_length or NEW_TOKENS) // 2)
    model.save_pretrained(folder)
    tokenizer, preset = job.setup.tokenizer_for_prompts(), job.corpus.preset
    backend = tokenizer.backend_tokenizer
    if preset and preset.word_separator != " " and not (backend.normalizer or backend.pre_tokenizer):
        backend.normalizer = normalizers.Replace(" ", preset.word_separator)
    tokenizer.save_pretrained(folder)
    job.setup.save_other_tokenizers(folder)


def samples(model: Any, job: Job, split: str) -> list[dict[str, str]]:
    """What the model was given and what it made of it."""
    collator = at_epoch(job.collator, 0)
    torch.manual_seed(0)
    with evaluating(model):
        return [job.setup.sample(model, collator([row])) for row in islice(job.dataset[split].shuffle(seed=0), SAMPLES)]
