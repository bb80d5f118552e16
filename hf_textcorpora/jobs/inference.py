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
    if job.plan.family.name == "ptb_char" and not (backend.normalizer or backend.pre_tokenizer):
        backend.normalizer = normalizers.Replace(" ", "_")
    return tokenizer


def set_generation_defaults(model: Any, job: Job) -> None:
    if model.can_generate():
        config = model.generation_config
        config.pad_token_id = Specials.of(job.tokenizer).padding
        config.max_new_tokens = config.max_new_tokens or min(NEW_TOKENS, (job.plan.max_length or NEW_TOKENS) // 2)


def samples(model: Any, job: Job, split: str) -> list[dict[str, str]]:
    """What the model was given and what it made of it."""
    collator, decode = at_epoch(job.collator, 0), job.tokenizer.decode
    rows = job.dataset[split]
    found = []
    torch.manual_seed(0)
    with evaluating(model):
        for row in islice(rows.shuffle(seed=0), SAMPLES):
            batch = collator([row])
            ids, hidden = batch["input_ids"][0], batch["labels"][0] != IGNORED
            if job.task == "masked_lm":
                made = torch.where(hidden, logits_of(model, batch)[0].argmax(-1).cpu(), ids)
            else:
                causal = job.task == "causal_lm"
                if causal:
                    ids = ids[
                        : int(hidden.int().argmax()) if "labels" in row else min(PROMPT_TOKENS, len(ids) // 2 + 1)
                    ]
                prompt = ids[None].to(model.device)
                made = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=causal)[0]
                made = made[len(ids) * causal :]
            found.append(
                {"input": decode(ids), "output": decode(made, skip_special_tokens=job.task != "span_corruption")}
            )
    return found
