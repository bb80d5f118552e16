"""What the card of an export says of one corpus: its columns, an example, its cleaning, its figures and its terms."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hf_textcorpora.core.json_cells import records_of
from hf_textcorpora.core.tables import empty_table, first_tables, schema_of
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.publishing.cards import prose_of, terms_of
from hf_textcorpora.publishing.figures import Report, as_markdown, fenced, plain_prose
from hf_textcorpora.steps.functions import FunctionStep
from hf_textcorpora.steps.step import Step

# The Hub's ids for the licences that text usually has. Any other is "other", with its name beside it.
HUB_LICENCES = re.compile(
    r"apache-2\.0|mit|bsd(-[23]-clause)?|cc0-1\.0|cc-by-(2\.[05]|[34]\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nd-4\.0"
    r"|cc-by-nc(-sa)?-[234]\.0|cdla-(sharing-1|permissive-[12])\.0|gpl(-[23]\.0)?|agpl-3\.0|lgpl(-2\.1|-3\.0)?|gfdl"
    r"|mpl-2\.0|odc-by|odbl|pddl|c-uda|openrail|unlicense|other|unknown"
)
MEANINGS = {
    "text": "The text.",
    "original": "The line before it was cleaned.",
    "post": "The first message.",
    "response": "The reply to it.",
    "label": "The label of the row.",
    "messages": "The turns of a conversation, each with its role and content.",
    "tools": "The tools that the assistant may call.",
}
CHARACTERS_SHOWN = 200


@dataclass(frozen=True)
class CardFields:
    """What the publisher says. Each is plain text."""

    title: str | None = None
    description: str | None = None
    license: str | None = None
    languages: Sequence[str] | None = None
    origin: str | None = None
    citation: str | None = None


def describe(
    corpus: Corpus, name: str, given: CardFields, figures: Report, dropped: Mapping[str, Mapping[str, int]]
) -> dict[str, Any]:
    """The manifest keeps this, so that a later export can write the card anew."""
    preset = None if corpus.own else corpus.preset
    sample = preset is not None and preset.options.sample
    if preset is None:
        about = f"{corpus.shape.name.capitalize()} supplied by the publisher of this dataset."
    elif sample:
        about = f"A small sample in the `{preset.name}` format, written for hf_textcorpora (Apache-2.0)."
    else:
        about = re.sub("(?m)^#", "##", f"{prose_of(preset)}\n\n{terms_of(preset)}".partition("\n")[2]).strip()
    paragraphs = [plain_prose(part) for part in re.split(r"\n\s*\n", given.description or "") if part.strip()]
    rows = next(iter(corpus.splits.values()))
    parts = {
        "Columns": _columns(rows),
        "Example": fenced(json.dumps(_shortened(_first_row(rows)), indent=2, ensure_ascii=False, default=str), "json"),
        "Cleaning and steps": _steps(corpus, dropped),
        "Figures": as_markdown(figures),
        "Source": given.origin and plain_prose(given.origin),
        "Licence": given.license and plain_prose(given.license),
        "Citation": given.citation and fenced(given.citation, "bibtex"),
    }
    sections = [f"### {heading}\n\n{text}" for heading, text in parts.items() if text]
    opening = paragraphs if paragraphs and preset is None else [*paragraphs, about]
    codes = given.languages or corpus.shape.languages or (preset.languages if preset else ())
    usual_licence = None if preset is None else "apache-2.0" if sample else preset.hub_licence
    return {
        "section": "\n\n".join([f"## {plain_prose(name)}", *opening, *sections]),
        "given": {field: value for field, value in vars(given).items() if value is not None},
        "languages": [base for code in codes if re.fullmatch("[a-z]{2,3}", base := re.split("[-_]", code.lower())[0])],
        **_licence(given.license or usual_licence),
        "restricted": not (preset is None or sample or preset.open_licence),
        "task": corpus.task().hub_name,
        "rows": sum(split["rows"] for split in figures.values()),
    }


def _licence(name: str | None) -> dict[str, str | None]:
    slug = name and re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-")
    return (
        {"licence": slug}
        if name is None or HUB_LICENCES.fullmatch(slug or "")
        else {"licence": "other", "licence_name": slug or None}
    )


def _columns(rows: Any) -> str:
    lines = ["| column | type | meaning |", "| --- | --- | --- |"]
    for field in empty_table(schema_of(rows)).flatten().schema:
        meaning = (
            "The sentence in this language." if field.name.startswith("translation.") else MEANINGS.get(field.name, "")
        )
        kind = "list of JSON" if "arrow.json" in str(field.type) and field.type.num_fields else str(field.type)
        lines.append(f"| {plain_prose(field.name)} | {plain_prose(kind)} | {meaning} |")
    return "\n".join(lines)


def _first_row(rows: Any) -> Any:
    return next(row for table in first_tables(rows, 1) for row in records_of(table.slice(0, 1)))


def _shortened(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {key: _shortened(value) for key, value in cell.items()}
    if isinstance(cell, list):
        return [*map(_shortened, cell[:4]), *["..."] * (len(cell) > 4)]
    return f"{cell[:CHARACTERS_SHOWN]}..." if isinstance(cell, str) and len(cell) > CHARACTERS_SHOWN else cell


def _steps(corpus: Corpus, dropped: Mapping[str, Mapping[str, int]]) -> str:
    """A user's step is only named, since its settings may hold paths or secrets."""

    def named(step: Any) -> str:
        if not isinstance(step, Step):
            return str(getattr(step, "__name__", type(step).__name__))
        if isinstance(step, FunctionStep):
            return f"{type(step).__name__}({step.name})"
        numbers = {
            name: value for name, value in vars(step).items() if isinstance(value, int | float) and step.is_cacheable
        }
        return f"{type(step).__name__}({', '.join(f'{name}={value}' for name, value in numbers.items())})"

    lines = [f"{number}. {plain_prose(named(step))}" for number, step in enumerate(corpus.steps, 1)]
    counts = [
        f"- {plain_prose(split)}: {count:,} {plain_prose(what)}"
        for split, found in dropped.items()
        for what, count in found.items()
    ]
    ran = ["These steps ran on the text, in this order.", "\n".join(lines)] if lines else []
    return "\n\n".join([*ran, *["This is what they changed.", "\n".join(counts)] * bool(lines and counts)])
