"""Imports point one way."""

import ast
from graphlib import TopologicalSorter

from support import ROOT

PACKAGE = ROOT / "hf_textcorpora"
LAYERS = ["core", "corpora", "tokenization", "batching", "steps", "tasks", "jobs", "publishing", "spark", "public"]
LAYERS += ["__init__", "cli", "__main__"]


def imports():
    """For each module, those of ours that it imports, at its top or inside a function."""
    names = {path: ".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in PACKAGE.rglob("*.py")}
    known = {name.removesuffix(".__init__"): name for name in names.values()} | {"": "__init__"}
    graph = {}
    for path, name in names.items():
        graph[name] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
                target = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if target.split(".")[0] == "hf_textcorpora":
                    target = target.partition(".")[2]
                    graph[name].add(known.get(target) or known[target.rpartition(".")[0]])
    return graph


def layer(module):
    return LAYERS.index(module.split(".")[0])


def test_no_module_imports_a_higher_layer():
    assert [(name, other) for name, others in imports().items() for other in others if layer(other) > layer(name)] == []


def test_there_is_no_cycle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 50
