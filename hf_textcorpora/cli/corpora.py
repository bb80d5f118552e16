"""Commands that look at corpora."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_textcorpora.cli.loading_options import Name, with_loading_options
from hf_textcorpora.core.json_cells import records_of
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora import sources
from hf_textcorpora.corpora.presets import PRESETS, preset_named
from hf_textcorpora.jobs.corpus import Corpus

app = typer.Typer()
SHOWN_CHARACTERS = 200


@app.command("list")
def list_corpora() -> None:
    """List the configs, and the files that each reads."""
    for name, preset in PRESETS.items():
        licence = f" Licence: {preset.licence}" if preset.licence else ""
        print(f"{name:11} {preset.description}{licence}\n{'':11} Reads {preset.shape_class.reads}.")


@app.command()
@with_loading_options
def show(
    name: Name,
    rows: Annotated[int, typer.Option(min=0, help="The number of rows to show from each split.")] = 3,
    *,
    loading: Any,
) -> None:
    """Show a corpus's sizes and first rows."""
    for split, data in Corpus.of(name, **loading).splits.items():
        print(f"{split}: {len(data):,} rows, {data.data.nbytes / 1e6:,.2f} MB")
        for number, row in enumerate(records_of(data.data.table.slice(0, rows).flatten())):
            for place, (column, cell) in enumerate(row.items()):
                text = str(cell)[:SHOWN_CHARACTERS] + "..." * (len(str(cell)) > SHOWN_CHARACTERS)
                print(printable(f"{'' if place else number:>4}  {column}: {text}"))


@app.command()
def mirror(
    folder: Path,
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    shards: Annotated[int | None, typer.Option(help="arabic: the number of train shards.")] = None,
) -> None:
    """Download and verify the built-in corpora, for use on machines with no network."""
    pinned = []
    for kind in map(preset_named, names or [name for name, kind in PRESETS.items() if kind.citation]):
        options: Any = {"shards": shards} if shards is not None and "shards" in kind.option_names() else {}
        pinned += [source for split in kind(options).sources().values() for source in split]
    for line in sources.mirror(pinned, folder):
        print(line)
    print(f"To use it, set HF_TEXTCORPORA_MIRROR to {printable(str(folder.resolve()))}")
