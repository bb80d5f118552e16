"""The options of every command that loads a corpus."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

Name = Annotated[str, typer.Argument(help="A config name. `list` shows them.", show_default=False)]
TokenizerChoice = Annotated[
    str | None, typer.Option(help="A shipped name, a path, a Hub id, or 'train'. By default the config's own.")
]


def option(kind: Any, text: str, panel: str = "Loading") -> Any:
    return Annotated[kind, typer.Option(help=text, rich_help_panel=panel, show_default=False)]


OPTIONS = {
    "sample": option(bool | None, "Use the small built-in sample, with no network."),
    "data_files": option(list[str] | None, "Your own file, glob or URL, or SPLIT=FILE. Repeat it for more."),
    "data_dir": option(str | None, "A folder of your own files."),
    "encoding": option(str | None, "The encoding of your files, if it is not UTF-8."),
    "columns": option(list[str] | None, "EXPECTED=YOURS, as in post=question. A number is a column position, from 0."),
    "on_error": option(str | None, "'skip' skips and counts broken records."),
    "format": option(
        str | None, "text, csv, tsv, json, jsonl, parquet, xlsx or tmx, regardless of the file extension."
    ),
    "field": option(
        list[str] | None, "The JSON key or the sheet with the records, or SPLIT=FIELD. Repeat it for more."
    ),
    "sample_by": option(str | None, "text: a row is a document, a paragraph or a line."),
    "other_columns": option(str | None, "text: keep, scan or drop a table's other columns."),
    "turn_separator": option(str | None, "chat and dialogs: the separator between turns that are in one text."),
    "languages": option(
        str | None, "translation: the source and the target, as in de,en. export: the card's languages."
    ),
    "books": option(list[str] | None, "novels: only these books."),
    "train_ratio": option(float | None, "novels: train's share of each stripe."),
    "train_samples": option(int | None, "novels: the number of stripes."),
    "shards": option(int | None, "arabic: the number of train shards."),
}


def with_loading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options, gathered in its `loading` argument as keywords of `load_dataset`."""

    return with_options(command, "loading", OPTIONS, _as_keywords)


def with_options(
    command: Callable[..., None], argument: str, options: dict[str, Any], convert: Callable[[dict[str, Any]], Any]
) -> Callable[..., None]:
    @wraps(command)
    def gathering(**given: Any) -> None:
        chosen = {name: value for name in options if (value := given.pop(name)) is not None}
        command(**given, **{argument: convert(chosen)})

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != argument]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options.items()
    ]
    gathering.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return gathering


def _as_keywords(options: dict[str, Any]) -> dict[str, Any]:
    if "languages" in options:
        options["languages"] = tuple(code.strip() for code in options["languages"].split(","))
    if "columns" in options:
        pairs = [entry.partition("=")[::2] for entry in options["columns"]]
        options["columns"] = {ours: int(theirs) if theirs.isdecimal() else theirs for ours, theirs in pairs}
    for name in ("data_files", "field"):
        if any(map(_split_of, options.get(name, ()))):
            by_split: dict[str, list[str]] = {}
            for entry in options[name]:
                split = _split_of(entry)
                by_split.setdefault(split or "train", []).append(entry.partition("=")[2] if split else entry)
            options[name] = by_split
    return options


def _split_of(entry: str) -> str | None:
    split, equals, _ = entry.partition("=")
    return split if equals and split.isidentifier() and not os.path.exists(entry) else None
