"""Commands that describe and share corpora."""

import json
from pathlib import Path
from typing import Annotated, Any

import rich
import typer

import hf_textcorpora as htc
from hf_textcorpora.cli.cleaning_options import with_cleaning_options
from hf_textcorpora.cli.loading_options import Name, TokenizerChoice, with_loading_options
from hf_textcorpora.core.strings import printable
from hf_textcorpora.jobs.corpus import Corpus, as_splits

app = typer.Typer()


@app.command()
@with_loading_options
def report(
    name: Name,
    tokenizer: TokenizerChoice = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON and not a table.")] = False,
    near: Annotated[bool, typer.Option(help="Also count near-duplicates and overlap with train.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Save a plot of the lengths in this file.")] = None,
    *,
    loading: Any,
) -> None:
    """Count rows, tokens, lengths, unknown tokens and duplicates."""
    from hf_textcorpora.publishing import figures

    corpus = Corpus.of(name, **loading)
    found = htc.report(
        corpus.as_text(as_splits(corpus.splits)),
        corpus.tokenizer(tokenizer),
        columns=corpus.shape.text_columns,
        near=near,
    )
    if plot is not None:
        figures.plot(found, plot)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        rich.print(figures.for_terminal(found))


@app.command()
@with_loading_options
@with_cleaning_options
def export(
    folder: Path,
    names: list[str],
    tokenizer: TokenizerChoice = None,
    tokenized: Annotated[bool, typer.Option(help="Add a config of token ids for each corpus.")] = False,
    config_name: Annotated[str | None, typer.Option(help="Export one corpus under this name.")] = None,
    title: Annotated[str | None, typer.Option(rich_help_panel="Card")] = None,
    description: Annotated[str | None, typer.Option(rich_help_panel="Card")] = None,
    license: Annotated[
        str | None, typer.Option("--license", "--licence", help="As in cc-by-4.0.", rich_help_panel="Card")
    ] = None,
    source: Annotated[str | None, typer.Option(help="Where the text came from.", rich_help_panel="Card")] = None,
    citation: Annotated[str | None, typer.Option(rich_help_panel="Card")] = None,
    *,
    cleaning: Any,
    loading: Any,
) -> None:
    """Write Parquet, tokenizers and a card that stock `datasets` reads."""
    card: Any = {"title": title, "description": description, "license": license, "origin": source, "citation": citation}
    htc.export(
        folder, names, tokenizer=tokenizer, tokenized=tokenized, config_name=config_name, **card, **cleaning, **loading
    )
    print(f"Exported {config_name or ', '.join(names)} to {printable(str(folder))}")


@app.command()
def push(
    folder: Path,
    repo_id: str,
    public: Annotated[bool, typer.Option("--public", help="Make a public repository, or write to one.")] = False,
    rights: Annotated[bool, typer.Option("--i-have-the-rights", help="Share a corpus with no open licence.")] = False,
) -> None:
    """Upload an export to the Hub."""
    from hf_textcorpora.publishing import pushing

    print(pushing.push(folder, repo_id, public=public, have_the_rights=rights))
