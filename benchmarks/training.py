"""The whole way from a file to the last batch of an epoch, and real tokens a second through `Trainer`."""

import copy
import time

import recipes
from harness import check_equal, clear, compare, heading, scratch, timed
from loading import write_lines
from texts import lines
from transformers import (
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Trainer,
    TrainingArguments,
    set_seed,
)

import hf_textcorpora as htc
from hf_textcorpora.jobs.models import small_model

ROWS, BATCH = 2048, 32


def whole_job(folder, size=20_000_000):
    path = write_lines(folder / "lines.txt", lines("English", size))
    for kind, name in [("GPT-2", "openai-community/gpt2"), ("words", "en_word")]:
        tokenizer = htc.load_tokenizer(name)
        (ours, total), (theirs, other) = (
            timed(
                lambda given, recipe=recipe: recipe(path, *given),
                lambda of=tokenizer: (copy.deepcopy(of), clear(folder / "cache")),
            )
            for recipe in (recipes.ours_loader, recipes.stock_loader)
        )
        check_equal(total, other, "file to batches")
        compare(f"file to the last batch, {kind}, 20 MB", ours, "stock", theirs, 10, size)


def epoch(make_trainer):
    """The seconds that one epoch takes, and the real tokens that the model saw."""
    set_seed(0)
    trainer, seen = make_trainer(), []
    trainer.remove_callback(PrinterCallback)
    trainer.model.register_forward_pre_hook(
        lambda _, __, batch: seen.append(batch["attention_mask"].sum()), with_kwargs=True
    )
    start = time.perf_counter()
    trainer.train()
    return time.perf_counter() - start, int(sum(seen))


def through_trainer(name, folder):
    job = htc.prepare(name)
    rows = job.dataset["train"].shuffle(seed=0).take(ROWS).flatten_indices()
    # The stock collator that keeps a dialog's labels is the one for seq2seq.
    collator = (DataCollatorForSeq2Seq if name == "dialogs" else DataCollatorForLanguageModeling)(job.tokenizer)

    def settings(**changes):
        quiet = {"save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False}
        args = TrainingArguments(str(folder), per_device_train_batch_size=BATCH, num_train_epochs=1, **quiet, **changes)
        return small_model(job, width=64), args

    ours, tokens = epoch(lambda: job.trainer(*settings(), train_dataset=htc.apply(rows, lambda batch: batch)))
    for strategy, peer, target in [("random", "stock", 2), ("group_by_length", "stock, grouped by length,", 1)]:
        theirs, other = epoch(lambda by=strategy: Trainer(*settings(train_sampling_strategy=by), collator, rows))
        check_equal(tokens, other, name)
        compare(f"Trainer, {name}", ours, peer, theirs, target, tokens * 1000, "k tokens/s")


def targets():
    heading("The whole job")
    with scratch() as folder:
        whole_job(folder)
        for name in ("dialogs", "arabic"):
            through_trainer(name, folder)


if __name__ == "__main__":
    targets()
