"""Each architecture trains and evaluates to the loss of a plain loop, or is refused with the true cause.

`make sweep` runs all of it, on a GPU if there is one. The suite runs one case of every family.
"""

import copy
import os
from functools import cache
from itertools import product

import peft
import pytest
import torch
from architectures import ALL, APART, ENCODER_DECODERS, ENCODERS, LEAKING, architecture
from datasets import Dataset
from support import arguments, letters

import hf_textcorpora as htc
from hf_textcorpora.batching.epochs import at_epoch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
QUICK = [
    ("llama", "lora", "bf16"),
    ("mixtral", "plain", "bf16"),
    ("gemma3_text", "plain", "fp32"),
    ("bloom", "lora", "fp32"),
    ("mamba", "plain", "fp32"),
    ("bert", "lora", "fp32"),
    ("t5", "lora", "bf16"),
    ("mbart", "plain", "fp32"),
]
CASES = list(product(ALL, ["plain", "lora"], ["fp32", "bf16"])) if os.environ.get("SWEEP") else QUICK
WORDS = "the tide rose over a low wall and we sat up on the roof till it fell again at dawn".split()  # noqa: SIM905


@cache
def job_for(task, pack=False):
    posts = [" ".join(WORDS[row : row + 1 + row % 3]) for row in range(12)]
    responses = [" ".join(WORDS[row + 2 : row + 3 + row * row % 5]) for row in range(12)]
    columns = {"text": responses} if task == "masked_lm" else {"post": posts, "response": responses}
    rows, length = Dataset.from_dict(columns), 16 if task == "masked_lm" else 48
    return htc.prepare(rows, task=task, tokenizer=letters(), max_length=length, pack=pack, validation=0)


def plain_loss(model, job, precision):
    """Every row on its own, with no padding or packing, by the model's own loss."""
    collator, total, targets = at_epoch(job.collator, 0), 0, 0
    for row in job.dataset["train"]:
        batch = {name: value.to(DEVICE) for name, value in collator([row]).items()}
        if "labels" in row and job.task == "translation":
            start = torch.tensor([[model.config.decoder_start_token_id]], device=DEVICE)
            batch["decoder_input_ids"] = torch.cat([start, batch["labels"][:, :-1]], 1)
        count = (batch["labels"] != -100).sum()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bf16"):
            total, targets = total + model(**batch).loss.float() * count, targets + count
    return total / targets


@pytest.mark.parametrize(("kind", "adapter", "precision"), CASES)
def test_it_trains_and_evaluates_to_the_loss_of_a_plain_loop(kind, adapter, precision, tmp_path):
    task = "masked_lm" if kind in ENCODERS else "translation" if kind in ENCODER_DECODERS else "causal_lm"
    plain, job = job_for(task), job_for(task, pack=kind in APART)
    model = architecture(kind, job.tokenizer)
    if adapter == "lora":
        targets = ["in_proj", "x_proj"] if kind in ("mamba", "jamba") else "all-linear"
        config = peft.LoraConfig(r=2, target_modules=targets, task_type=job.setup.peft_task, init_lora_weights=False)
        model = peft.get_peft_model(model, config)
    rows, rate = len(job.dataset["train"]), 0.1
    settings = {"per_device_train_batch_size": 3, "gradient_accumulation_steps": -(-rows // 3), "max_grad_norm": 0}
    settings |= {"optim": "sgd", "learning_rate": rate, "bf16": precision == "bf16", "use_cpu": DEVICE == "cpu"}
    args, twin = arguments(tmp_path, max_steps=1, **settings), copy.deepcopy(model).to(DEVICE)
    if kind in LEAKING:
        with pytest.raises(ValueError, match="lets packed rows see each other"):
            job_for(task, pack=True).trainer(copy.deepcopy(model), args)
    trainer, tolerance = job.trainer(model, args), 1e-4 if precision == "fp32" else 2e-2
    before = plain_loss(twin, plain, precision)
    before.backward()
    assert trainer.train().training_loss == pytest.approx(before.item(), rel=tolerance)
    steps = [
        (old - new, rate * old.grad)
        for old, new in zip(twin.parameters(), model.parameters(), strict=True)
        if old.grad is not None
    ]
    taken, wanted = (torch.cat([step.flatten() for step in side]) for side in zip(*steps, strict=True))
    assert (taken - wanted).norm() < 10 * tolerance * wanted.norm()
    twin.load_state_dict(model.state_dict())
    after = pytest.approx(plain_loss(twin, plain, precision).item(), rel=tolerance)
    assert trainer.evaluate(job.dataset["train"])["eval_loss"] == after
    assert job.evaluate(model, "train")["loss"] == after
