"""Commands that make tokenizers, prepared data and models."""

from pathlib import Path
from typing import Annotated, Any

import rich
import typer

import hf_textcorpora as htc
from hf_textcorpora.cli.job_options import with_job_options
from hf_textcorpora.cli.loading_options import Name, with_loading_options
from hf_textcorpora.core.folders import staged
from hf_textcorpora.core.installation import require
from hf_textcorpora.core.strings import printable
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.jobs.statistics import statistics_lines

app = typer.Typer()
Out = Annotated[Path, typer.Option(help="A new folder, or one that this command wrote.")]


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


@app.command()
@with_loading_options
@with_job_options
def preview(
    name: Name, rows: Annotated[int, typer.Option(min=1, help="How many to show.")] = 3, *, settings: Any, loading: Any
) -> None:
    """Show the first rows as the model gets them, and the statistics."""
    rich.get_console().print(htc.prepare(name, **settings, **loading).preview(rows), soft_wrap=True)


@app.command()
@with_loading_options
@with_job_options
def prepare(
    name: Name,
    out: Out,
    spark: Annotated[str | None, typer.Option(metavar="MASTER", help="Work on Spark, and write Parquet.")] = None,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Save token ids, ready for training, with their tokenizer."""
    with staged(out, "prepare") as staging:
        job = htc.prepare(name, **settings, **loading, streaming=spark is not None)
        if spark is None:
            print(*statistics_lines(job.statistics), sep="\n")
            job.dataset.save_to_disk(staging.path)
        else:
            from hf_textcorpora.spark import write_parquet

            write_parquet(job, staging.path, spark)
        job.tokenizer.save_pretrained(staging.path)
    opener = "load_from_disk" if spark is None else "load_dataset"
    print(f"Saved {', '.join(job.dataset)} in {printable(str(out))}. Open it with {opener} and AutoTokenizer.")


@app.command()
@with_loading_options
@with_job_options
def train(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="A new folder. By default NAME-model.")] = None,
    model: Annotated[
        str | None, typer.Option(help="A Hub id or folder to fine-tune. By default a small new model.")
    ] = None,
    steps: Annotated[int, typer.Option("--steps", "--max-steps", min=1)] = 1000,
    batch_size: Annotated[int | None, typer.Option(min=1, help="By default 16, or 64 for translation.")] = None,
    learning_rate: float | None = None,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between checkpoints.")] = 200,
    seed: int = 0,
    resume: Annotated[bool, typer.Option(help="Go on from the last checkpoint in the folder.")] = False,
    *,
    settings: Any,
    loading: Any,
) -> None:
    """Train or fine-tune a model, and save it ready for `transformers`."""
    require("accelerate")
    from hf_textcorpora.jobs import training_run

    folder = out or Path(f"{name}-model")
    earlier = training_run.fixed_options(folder) if resume else {}
    job = htc.prepare(name, **{"tokenizer": model} | earlier | settings, **loading)
    print(*statistics_lines(job.statistics), sep="\n", flush=True)
    batch_size = batch_size or job.setup.batch_size
    schedule = training_run.Schedule(model, steps, batch_size, learning_rate, save_every, seed)
    if results := training_run.train(job, folder, schedule, resume=resume):
        print(f"On the {results['split']} split:")
        for metric, value in results["metrics"].items():
            print(f"  {metric.replace('_', ' ')}: {round(value, 3):,}")
        for sample in results["samples"]:
            print(f"\n  in:  {printable(sample['input'])}\n  out: {printable(sample['output'])}")
        print(f"\nSaved the model, results.json and loss.png in {printable(str(folder))}")
