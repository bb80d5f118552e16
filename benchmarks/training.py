"""The whole way from a file to the last batch of an epoch, and real tokens a second through `Trainer`."""

import copy
import tempfile
import time

import recipes
from harness import against, check_equal, compare, heading, scratch
from texts import label, lines, size_of, write_lines
from torch.utils.data import DataLoader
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

ROWS, BATCH = 1024, 32


def whole_job(folder):
    texts, gpt2 = lines("English", 30_000_000), htc.load_tokenizer("openai-community/gpt2")
    path, size = write_lines(folder / "lines.txt", texts), size_of(texts)
    gpt2.model_max_length = 1 << 30
    gpt2.backend_tokenizer.save(file := str(folder / "tokenizer.json"))

    def ours(tokenizer, cache):
        settings = {"max_length": recipes.BLOCK, "validation": 0, "cache_dir": cache}
        job = htc.prepare("ptb", data_files=path, tokenizer=tokenizer, **settings)
        blocks = job.dataset["train"]
        loader = DataLoader(blocks.as_columns(), recipes.BATCH, shuffle=True, collate_fn=job.collator)
        return blocks, recipes.total_of_batches(loader)

    peers = [
        ("gigatoken script", lambda _: recipes.script_batches(path, file, gpt2.eos_token_id, folder), 1.2),
        ("tuned stock", lambda given: recipes.tuned_batches(path, *given), 25),
        ("documented recipe", lambda given: recipes.documented_batches(path, *given), None),
    ]
    for peer, theirs, target in peers:
        against(
            f"file to the last batch, GPT-2, {label(size)}",
            lambda given: ours(*given),
            peer,
            theirs,
            target,
            size,
            prepare=lambda: (copy.deepcopy(gpt2), tempfile.mkdtemp(dir=folder)),
            view=lambda result: (recipes.flat_ids(result[0]), result[1]),
        )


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
    for strategy, peer, target in [
        ("group_by_length", "stock with `group_by_length`", 1),
        ("random", "documented recipe", None),
    ]:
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
