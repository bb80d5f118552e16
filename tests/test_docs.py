"""The manual's programs run and print what it shows, its commands parse, and its links lead somewhere."""

import re
import shlex

import pytest
import typer.main
from support import ROOT

from hf_textcorpora.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAM = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def pages_with(text):
    found = [page for page in PAGES if text in page.read_text(encoding="utf-8")]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("```python")
def test_programs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = []
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)) + "\n")}
    for code, shown in PROGRAM.findall(page.read_text(encoding="utf-8")):
        printed.clear()
        exec(code, names)
        assert "".join(printed) == shown


@pages_with("\nhf-textcorpora ")
def test_commands(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^hf-textcorpora (.*)", page.read_text(encoding="utf-8"), re.MULTILINE):
        name, *words = shlex.split(line)
        assert commands[name].make_context(name, words).args == []


@pages_with("](")
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
