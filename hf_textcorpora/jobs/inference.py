"""A trained model made ready for use without this package, and a few samples of what it does."""

import copy
from itertools import islice
from typing import Any

import torch
from tokenizers import normalizers, processors

from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.scoring import evaluating, logits_of
from hf_textcorpora.steps.padding import IGNORED
from hf_textcorpora.tokenization.specials import Specials

SAMPLES, PROMPT_TOKENS, NEW_TOKENS = 3, 12, 48


def tokenizer_for_prompts(job: Job) -> Any:
    """In a prompt the mask string is a mask, and no end token follows the text that a model is to continue."""
    tokenizer, specials = copy.deepcopy(job.tokenizer), Specials.of(job.tokenizer)
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = False
    backend = tokenizer.backend_tokenizer
    if job.task == "causal_lm" and specials.suffix:
        prefix = [(backend.id_to_token(number), number) for number in specials.prefix]
        single = [*(token for token, _ in prefix), "$A"]
        backend.post_processor = processors.TemplateProcessing(single, [*single, "$B"], prefix)
    if (separator := job.plan.family.word_separator) != " " and not (backend.normalizer or backend.pre_tokenizer):
        backend.normalizer = normalizers.Replace(" ", separator)
    return tokenizer


def set_generation_defaults(model: Any, job: Job) -> None:
    if model.can_generate():
        config = model.generation_config
        config.pad_token_id = Specials.of(job.tokenizer).padding
        config.max_new_tokens = config.max_new_tokens or min(NEW_TOKENS, (job.plan.max_length or NEW_TOKENS) // 2)


def samples(model: Any, job: Job, split: str) -> list[dict[str, str]]:
    """What the model was given and what it made of it."""
    collator, decode = at_epoch(job.collator, 0), job.tokenizer.decode
    torch.manual_seed(0)
    with evaluating(model):
        rows = islice(job.dataset[split].shuffle(seed=0), SAMPLES)
        pairs = [_given_and_made(model, collator([row]), job.task, "labels" in row) for row in rows]
    plain = job.task != "span_corruption"
    return [{"input": decode(given), "output": decode(made, skip_special_tokens=plain)} for given, made in pairs]


def _given_and_made(model: Any, batch: dict[str, Any], task: str, has_response: bool) -> tuple[Any, Any]:
    ids, scored = batch["input_ids"][0], batch["labels"][0] != IGNORED
    if task == "masked_lm":
        return ids, torch.where(scored, logits_of(model, batch)[0].argmax(-1).cpu(), ids)
    if task != "causal_lm":
        return ids, _generated(model, ids, do_sample=False)
    prompt = ids[: int(scored.int().argmax()) if has_response else min(PROMPT_TOKENS, len(ids) // 2 + 1)]
    return prompt, _generated(model, prompt, do_sample=True)[len(prompt) :]


def _generated(model: Any, ids: Any, do_sample: bool) -> Any:
    prompt = ids[None].to(model.device)
    return model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=do_sample)[0]
