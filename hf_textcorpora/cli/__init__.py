"""The `hf-textcorpora` command. Each subcommand is a few lines over the Python interface."""

import gc
import io
import shlex
import sys

import typer

from hf_textcorpora.cli import corpora, publishing, training
from hf_textcorpora.cli.job_options import JOB_OPTIONS
from hf_textcorpora.cli.loading_options import OPTIONS
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import PathAsName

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
    # The collector would otherwise walk the objects of every imported library, during the command and at exit.
    gc.freeze()
    try:
        app()
    except PathAsName as error:
        sys.exit(
            printable(f"Error: {error.path} is a path, but a config name is expected there. Try: {_mended(error)}")
        )
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {printable(' '.join(str(error).splitlines()))}{_flags_named(str(error))}")
    finally:
        gc.freeze()


def _mended(error: PathAsName) -> str:
    """The command as it was typed, with the likeliest config and with the path as an option."""
    words = sys.argv[1:]
    place = words.index(error.path)
    words[place : place + 1] = [error.config, f"--{error.argument.replace('_', '-')}", error.path]
    return shlex.join(["hf-textcorpora", *words])


def _flags_named(message: str) -> str:
    """Messages name the keywords of the Python interface."""
    names = [name for name in (*OPTIONS, *JOB_OPTIONS) if f" {name}=" in message]
    return (
        f" On the command line, use {' and '.join('--' + name.replace('_', '-') for name in names)}." if names else ""
    )
