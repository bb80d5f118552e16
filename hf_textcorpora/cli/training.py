"""Commands that make tokenizers, prepared data and models."""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import rich
import typer

import hf_textcorpora as htc
from hf_textcorpora.cli.job_options import with_job_options
from hf_textcorpora.cli.loading_options import Name, with_loading_options
from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.folders import Manifest, staged
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.strings import printable
from hf_textcorpora.jobs.corpus import Corpus, without_cache
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.prepared import FORMATS, KIND, is_prepared
from hf_textcorpora.jobs.statistics import statistics_lines

app = typer.Typer()
Out = Annotated[Path, typer.Option(help="A new folder, or one that this command wrote.")]
Source = Annotated[str, typer.Argument(help="A config, or a folder from `prepare`.", show_default=False)]
LORA_RANK = 16


@app.command()
def demo(full: Annotated[bool, typer.Option(help="Use the real corpus and not the sample.")] = False) -> None:
    """Load, tokenize and pack Penn Treebank, and train a tiny model for a few seconds."""
    require("accelerate")
    from hf_textcorpora.cli.demo import demo as lines

    for line in lines(full):
        print(line, flush=True)


@app.command("train-tokenizer")
@with_loading_options
def train_tokenizer(
    name: Name,
    out: Out,
    kind: Annotated[
        str | None, typer.Option(help="char, word, bpe, wordpiece or unigram. By default the config's.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(help="Train on this column. By default, all of the text.")] = None,
    vocab_size: int | None = None,
    min_frequency: int | None = None,
    *,
    loading: Any,
) -> None:
    """Train a tokenizer on a corpus's train split."""
    with staged(out, "train-tokenizer") as staging:
        corpus = Corpus.of(name, **loading)
        given = {
            "columns": column or corpus.shape.text_columns,
            "vocab_size": vocab_size,
            "min_frequency": min_frequency,
        }
        settings: Any = {key: value for key, value in given.items() if value is not None}
        if kind is None:
            tokenizer = corpus.trained_tokenizer(**settings)
        else:
            tokenizer = htc.train_tokenizer(corpus.as_text(corpus.train), **settings | {"kind": kind})
        tokenizer.save_pretrained(staging.path)
    print(f"Saved a tokenizer of {len(tokenizer):,} ids in {printable(str(out))}")


def _job(name: str, settings: dict[str, Any], loading: dict[str, Any]) -> Job:
    """Of a config, or of a prepared folder, whose rows are settled."""
    if not is_prepared(name):
        return htc.prepare(name, **settings, **loading)
    if given := [option for option in (*loading, *settings) if option not in ("model", "task")]:
        raise ValueError(f"{name} is already prepared, so --{given[0].replace('_', '-')} cannot change it.")
    return Job.load(name, task=settings.get("task"))


@app.command()
@with_loading_options
@with_job_options
def preview(
    name: Source,
    rows: Annotated[int, typer.Option(min=1, help="The number of rows to show.")] = 3,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Show the first rows as the model gets them, and the statistics."""
    rich.get_console().print(_job(name, settings, loading).preview(rows), soft_wrap=True)


@app.command()
@with_loading_options
@with_job_options
def prepare(
    name: Name,
    out: Out,
    save_as: Annotated[str, typer.Option(help="datasets, or bin for Megatron and nanoGPT.")] = "datasets",
    spark: Annotated[str | None, typer.Option(metavar="MASTER", help="Work on Spark, and write Parquet.")] = None,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Save token ids, ready for training, with their tokenizer."""
    # No input file has these formats, so `--format` may name them too.
    form: Any = loading.pop("format") if loading.get("format") in FORMATS else save_as
    check_choice("--save-as", form, FORMATS[:1] if spark else FORMATS)
    Manifest.read(out.expanduser(), KIND)
    if spark is None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            job = htc.prepare(name, **settings, **loading, **without_cache(name, loading, cache))
            job.save(out, form)
        print(*statistics_lines(job.statistics), sep="\n")
    else:
        from hf_textcorpora.spark import write_parquet

        with staged(out, KIND, as_one=True) as staging:
            write_parquet(job := htc.prepare(name, **settings, **loading, streaming=True), staging.path, spark)
    opening = " Open it with Job.load, or pass it to `train`." * (form != "bin")
    print(f"Saved {', '.join(job.dataset)} in {printable(str(out))}.{opening}")


@app.command()
@with_loading_options
@with_job_options
def train(
    name: Source,
    out: Annotated[Path | None, typer.Option(help="A new folder. By default NAME-model.")] = None,
    steps: Annotated[
        int | None, typer.Option("--steps", "--max-steps", min=1, help="By default 1,000 for a new model.")
    ] = None,
    epochs: Annotated[float | None, typer.Option(help="In place of --steps. By default 3 with --model.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Per device. By default 8 with --model, otherwise it depends on the task.")
    ] = None,
    gradient_accumulation: Annotated[
        int,
        typer.Option(
            "--gradient-accumulation", "--gradient-accumulation-steps", min=1, help="Batches per optimizer step."
        ),
    ] = 1,
    learning_rate: Annotated[
        float | None, typer.Option(help="By default 5e-5 with --model, and 2e-4 with --lora.")
    ] = None,
    precision: Annotated[str, typer.Option(help="fp32, bf16 or fp16. auto is bf16 where the GPU has it.")] = "auto",
    gradient_checkpointing: Annotated[bool, typer.Option(help="Use less memory at the cost of more time.")] = False,
    lora: Annotated[bool, typer.Option(help="Train a LoRA adapter on every linear layer.")] = False,
    lora_rank: Annotated[int | None, typer.Option(min=1, help="By default 16. It implies --lora.")] = None,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between checkpoints.")] = 200,
    seed: int = 0,
    resume: Annotated[bool, typer.Option(help="Continue from the last complete checkpoint in the folder.")] = False,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Train a small new model or fine-tune --model, and save it ready for `transformers`."""
    require("accelerate")
    from hf_textcorpora.jobs import run_folder, training_run

    schedule = training_run.Schedule(
        model=settings.get("model"),
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        accumulation=gradient_accumulation,
        learning_rate=learning_rate,
        precision=precision,
        checkpointing=gradient_checkpointing,
        lora_rank=lora_rank or (LORA_RANK if lora else None),
        save_every=save_every,
        seed=seed,
    )
    folder = (out or Path(f"{Path(name).resolve().name if is_prepared(name) else name}-model")).expanduser()
    earlier = run_folder.fixed_options(folder) if resume and not is_prepared(name) else {}
    job = _job(name, earlier | settings, loading)
    if os.environ.get("RANK", "0") == "0":
        print(*statistics_lines(job.statistics), sep="\n", flush=True)
    if results := training_run.train(job, folder, schedule, resume=resume):
        _print_metrics(results["split"], results["metrics"])
        for sample in results["samples"]:
            print(f"\n  in:  {printable(sample['input'])}\n  out: {printable(sample['output'])}")
        print(f"\nSaved the model, results.json and loss.png in {printable(str(folder))}")


@app.command()
@with_loading_options
@with_job_options
def evaluate(
    name: Source,
    split: Annotated[str | None, typer.Option(help="By default validation, or else test.")] = None,
    generate: Annotated[bool, typer.Option(help="Translate the split, and report BLEU and chrF.")] = False,
    num_beams: Annotated[int | None, typer.Option(min=1, help="It implies --generate. By default 1.")] = None,
    stride: Annotated[
        int | None, typer.Option(min=1, help="Move a window of --max-length by this many tokens.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1)] = 16,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON and not a table.")] = False,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Score --model on a split, in the task's own metrics."""
    require("torch")
    from hf_textcorpora.jobs.models import trained_model

    if "model" not in settings:
        raise ValueError("Pass the model to score, as in --model openai-community/gpt2.")
    wanted = [split] if split else ["validation", "test"]
    job = _job(name, settings if is_prepared(name) else settings | {"splits": wanted}, loading)
    split = next((split for split in wanted if split in job.dataset), wanted[0])
    search = {"num_beams": num_beams} if num_beams else {}
    model = trained_model(job, settings["model"])
    metrics = job.evaluate(
        model, split, generate=generate or bool(search), stride=stride, batch_size=batch_size, **search
    )
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        _print_metrics(split, metrics)


def _print_metrics(split: str, metrics: dict[str, Any]) -> None:
    print(f"On the {printable(split)} split:")
    for metric, value in metrics.items():
        shown = printable(value) if isinstance(value, str) else f"{round(value, 4):,}"
        print(f"  {metric.replace('_', ' ')}: {shown}")
