"""The options of every command that makes a job."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_textcorpora.cli.cleaning_options import CLEANING_OPTIONS, as_cleaning_keywords
from hf_textcorpora.cli.loading_options import TokenizerChoice, option, with_options
from hf_textcorpora.tasks import TASKS

JOB_OPTIONS = {
    "model": option(str | None, "A Hub id or folder. It sets the tokenizer, the task and the length.", "Rows"),
    "tokenizer": TokenizerChoice,
    "task": option(str | None, f"One of {', '.join(TASKS)}.", "Rows"),
    "max_length": option(int | None, "The maximum number of tokens per row.", "Rows"),
    "pack": option(bool | None, "Pack several examples into each row (best-fit packing).", "Rows"),
    "validation": option(float | None, "The share of train to hold out for validation. By default 0.02.", "Rows"),
    "prefix": option(str | None, "Text to put before each source. By default the model's task prefix.", "Translation"),
    "language_codes": option(str | None, "The tokenizer's two codes, as in eng_Latn,fra_Latn.", "Translation"),
    "max_length_ratio": option(float | None, "Drop training pairs whose length ratio is above this.", "Translation"),
    "label_column": option(str | None, "The column with the labels. By default 'label'.", "Classification"),
    "label_names": option(list[str] | None, "The classes in order. Repeat it for each.", "Classification"),
    "train_on": option(str | None, "Which tokens are targets: assistant, last or all.", "Chat"),
    "chat_template": option(Path | None, "A Jinja file to use in place of the tokenizer's template.", "Chat"),
    "template_options": option(
        list[str] | None, "NAME=VALUE, as in enable_thinking=false. Repeat it for more.", "Chat"
    ),
    "date": option(str | None, "The date for templates that print one, as in 2026-03-01. By default today.", "Chat"),
    "stop_tokens": option(list[str] | None, "A token at which generation stops. Repeat it for more.", "Chat"),
    **CLEANING_OPTIONS,
}


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options, gathered in its `settings` argument as keywords of `prepare`."""
    return with_options(command, "settings", JOB_OPTIONS, _as_keywords)


def _as_keywords(options: dict[str, Any]) -> dict[str, Any]:
    if "language_codes" in options:
        options["language_codes"] = [code.strip() for code in options["language_codes"].split(",")]
    if "chat_template" in options:
        options["chat_template"] = options["chat_template"].read_text(encoding="utf-8-sig")
    if "template_options" in options:
        options["template_options"] = dict(map(_variable, options["template_options"]))
    return as_cleaning_keywords(options)


def _variable(entry: str) -> tuple[str, Any]:
    name, equals, value = entry.partition("=")
    if not equals:
        raise ValueError(f"--template-options takes NAME=VALUE, and not {entry!r}.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
