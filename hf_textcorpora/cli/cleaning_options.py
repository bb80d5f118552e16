"""The options that clean train, in every command that prepares or exports it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_textcorpora.cli.loading_options import option, with_options

CLEANING_OPTIONS = {
    "deduplicate": option(bool | None, "Drop rows that repeat an earlier one.", "Cleaning"),
    "near": option(bool | None, "Drop near-duplicates too. It implies --deduplicate.", "Cleaning"),
    "decontaminate": option(
        bool | None, "Drop rows that share 13 consecutive words with validation or test.", "Cleaning"
    ),
    "decontaminate_against": option(
        list[str] | None, "A file with one evaluation text per line. Can be repeated.", "Cleaning"
    ),
    "min_characters": option(int | None, "Drop shorter texts.", "Cleaning"),
    "max_characters": option(int | None, "Drop longer texts.", "Cleaning"),
    "dropped": option(
        Path | None, "A folder in which to save each dropped row with the row that it matched.", "Cleaning"
    ),
}


def with_cleaning_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options, gathered in its `cleaning` argument as keywords of `prepare` and `export`."""
    return with_options(command, "cleaning", CLEANING_OPTIONS, as_cleaning_keywords)


def as_cleaning_keywords(options: dict[str, Any]) -> dict[str, Any]:
    if options.pop("near", False):
        options["deduplicate"] = "near"
    return options
