"""The `hf-textcorpora` command. Each subcommand is a few lines over the Python interface."""

import io
import sys

import typer

from hf_textcorpora.cli import corpora, publishing, training
from hf_textcorpora.strings import printable

app = typer.Typer(
    help="From text files to correct training batches.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (corpora, training, publishing):
    app.add_typer(commands.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Not every terminal can show Arabic or Chinese.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {printable(' '.join(str(error).splitlines()))}")
