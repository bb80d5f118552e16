"""A report as a table: in the terminal, in Markdown, or as a plot. Corpus text stays plain text in each."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from hf_textcorpora.core.installation import require
from hf_textcorpora.core.strings import printable

Report = dict[str, dict[str, Any]]
BAR_WIDTH = 40


def plain_markdown(text: str) -> str:
    """With character references for anything that Markdown or HTML might read as markup or as a link."""
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", printable(text))


def plain_prose(text: str) -> str:
    """A paragraph that stays readable as it is typed. Only what Markdown or HTML would obey is escaped."""
    line = printable(" ".join(text.split()))
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<!\w)_|_(?!\w)|^[-+=]|(?<=^\d)[.)]", lambda match: f"&#{ord(match[0])};", line)


def fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence + language, *map(printable, text.splitlines()), fence])


def _rows(report: Report, plain: Callable[[str], str]) -> list[list[str]]:
    """The heading, then a row for each figure."""
    first = next(iter(report.values()))
    lines: dict[str, Callable[[dict[str, Any]], Any]] = {
        "rows": lambda split: split["rows"],
        "characters": lambda split: split["characters"],
        "tokens": lambda split: split.get("tokens"),
        **{f"{first['length_unit']} per row, {name}": _length(name) for name in first["lengths"]},
        "tokens per word": lambda split: "tokens" in split and f"{split['tokens_per_word']:.2f}",
        "bytes per token": lambda split: "tokens" in split and f"{split['bytes_per_token']:.2f}",
        "unknown tokens": lambda split: "tokens" in split and f"{split['unknown_rate']:.3%}",
        "most common unknowns": lambda split: ", ".join(
            f"{plain(text[:30])} ({count:,})" for text, count in split.get("commonest_unknowns", [])[:5]
        ),
        "duplicate rows": lambda split: split["duplicate_rows"],
        "near-duplicate rows": lambda split: split.get("near_duplicate_rows"),
        "repeated sources with a different target": lambda split: split.get("sources_with_another_target"),
        "rows also in train": lambda split: split["rows_in_train"],
        "rows whose source is in train": lambda split: split.get("sources_in_train"),
        "rows that overlap with train": lambda split: split.get("rows_overlapping_train"),
    }
    rows = [["", *map(plain, report)]]
    for label, figure in lines.items():
        cells = [f"{cell:,}" if type(cell) is int else cell or "" for cell in map(figure, report.values())]
        rows += [[label, *cells]] * any(cells)
    return rows


def _length(name: str) -> Callable[[dict[str, Any]], Any]:
    return lambda split: split["lengths"][name]


def as_markdown(report: Report) -> str:
    heading, *rows = _rows(report, plain_markdown)
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---", *["---:"] * len(report)], *rows])


def for_terminal(report: Report) -> Group:
    heading, *rows = _rows(report, printable)
    table = Table(box=None)
    for place, name in enumerate(heading):
        table.add_column(Text(name), justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    split, figures = next(iter(report.items()))
    histogram = Table(
        title=Text(f"\nRows of {printable(split)} by {figures['length_unit']}"), box=None, show_header=False
    )
    histogram.add_column(justify="right")
    histogram.add_column(justify="right")
    most = max(1, *(bar["rows"] for bar in figures["histogram"]))
    for bar in figures["histogram"]:
        histogram.add_row(_range(bar), f"{bar['rows']:,}", "█" * -(-bar["rows"] * BAR_WIDTH // most))
    return Group(table, histogram)


def _range(bar: dict[str, int]) -> str:
    return f"{bar['from']:,}" + (f" to {bar['to']:,}" if bar["to"] > bar["from"] else "")


def plot(report: Report, path: Path) -> None:
    figure = require("matplotlib.figure").Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for split, figures in report.items():
        bars = figures["histogram"]
        edges = [max(bars[0]["from"], 0.5), *(bar["to"] + 1 for bar in bars)]
        shares = [100 * bar["rows"] / max(figures["rows"], 1) for bar in bars]
        axes.stairs(shares, edges, label=printable(split).replace("$", r"\$"), linewidth=2)
        axes.set(xlabel=f"{figures['length_unit']} per row", ylabel="% of rows")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=120)
