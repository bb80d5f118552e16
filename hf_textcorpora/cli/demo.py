"""What `hf-textcorpora demo` does: Penn Treebank, from its files to a falling loss."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from transformers import set_seed

from hf_textcorpora.jobs.models import small_model
from hf_textcorpora.jobs.preparing import prepare
from hf_textcorpora.jobs.training_run import quiet_trainer, training_arguments

BLOCK, BATCH, STEPS = 32, 16, 60


def demo(full: bool) -> Iterator[str]:
    """Lines to print, as the work goes on."""
    job = prepare("ptb", sample=not full, max_length=BLOCK)
    train = job.dataset["train"]
    yield f"Loaded {len(job.texts['train']):,} lines of {'Penn Treebank' if full else 'the sample'}."
    yield f"Tokenized and packed them into {len(train):,} blocks of {BLOCK} tokens. A batch of two:"
    for ids in job.collator([train[0], train[1]])["input_ids"]:
        yield f"  {job.tokenizer.decode(ids)}"
    set_seed(0)
    model = small_model(job, width=64)
    yield f"Validation loss before training: {job.evaluate(model)['loss']:.2f}"
    with tempfile.TemporaryDirectory() as folder:
        settings = {"per_device_train_batch_size": BATCH, "learning_rate": 5e-3, "save_strategy": "no"}
        quiet_trainer(job, model, training_arguments(Path(folder), max_steps=STEPS, **settings)).train()
    yield f"Validation loss after {STEPS} steps: {job.evaluate(model)['loss']:.2f}"
