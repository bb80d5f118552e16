"""Which contents a template may treat in a way of their own, read from its syntax tree. All others it only copies."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.tokenization.chat.template import ChatTemplate
from hf_textcorpora.tokenization.encoder import rows_holding

# What `str.strip` takes off.
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Their arguments are not looked for in a text.
HARMLESS = {"get", "default", "d", "join", "tojson", "map", "sort", "dictsort", "strftime", "format"}
MESSAGE_KEYS = {"role", "content", "tool_calls", "reasoning_content", "thinking", "name"}
LONGEST = 1 << 16


class Guards:
    def __init__(self, template: ChatTemplate) -> None:
        from jinja2 import nodes

        tree = template.compiled[0].environment.parse(template.sources[0])
        self._nodes, self._variables = nodes, template.variables
        self._sources: dict[str, list[Any]] = defaultdict(list)
        for node in tree.find_all((nodes.Assign, nodes.For)):
            self._sources[getattr(node.target, "name", "")].append(node.iter if type(node) is nodes.For else node.node)
        calls = list(tree.find_all(nodes.Call))
        for macro in tree.find_all(nodes.Macro):
            for call in (call for call in calls if getattr(call.node, "name", None) == macro.name):
                for name, value in zip(macro.args, call.args, strict=False):
                    self._sources[name.name].append(value)
        keys = {node.attr for node in tree.find_all(nodes.Getattr)} | MESSAGE_KEYS
        keys |= {key for node in tree.find_all(nodes.Getitem) for key in self._strings(node.arg)}
        held, whole = set(template.specials), set()
        reached = list(self._reached(tree, {macro.name: macro for macro in tree.find_all(nodes.Macro)}))
        for node in (node for node in reached if type(node) is nodes.Compare):
            for operand in node.ops:
                whole |= {*self._strings(node.expr), *self._strings(operand.expr)}
                # `'content' in message` asks for a key.
                held |= {*self._strings(node.expr)} - keys if operand.op in ("in", "notin") else set()
        for node in (node for node in reached if type(node) in (nodes.Call, nodes.Filter, nodes.Test)):
            name = getattr(node.node, "attr", "get") if type(node) is nodes.Call else node.name
            found = {text for value in node.args[: 1 if name == "replace" else None] for text in self._strings(value)}
            if name in ("strip", "lstrip", "rstrip", "trim"):
                held |= {*"".join(found)} - {*WHITE_SPACE}
            elif name.endswith("attr") or type(node) is nodes.Test:
                whole |= found
            elif name not in HARMLESS:
                held |= found
        self._held, self._whole = sorted(held - {""}), pa.array(sorted(whole), pa.string())
        self._trims = any(word in template.sources[0] for word in ("trim", "strip", "split", "isspace", "word"))
        self._folds_case = any(word in template.sources[0] for word in ("lower", "upper"))

    def _reached(self, node: Any, macros: dict[str, Any]) -> Iterator[Any]:
        """All but what runs only for tools and their calls. A macro leaves `macros` where it is first named."""
        nodes = self._nodes
        children = [child for child in node.iter_child_nodes() if type(child) is not nodes.Macro]
        if type(node) is nodes.Name and node.name in macros:
            children.append(macros.pop(node.name))
        elif type(node) is nodes.For and type(items := node.iter) in (nodes.Name, nodes.Getattr, nodes.Getitem):
            key = getattr(items.arg, "value", None) if type(items) is nodes.Getitem else getattr(items, "attr", None)
            children = node.else_ if getattr(items, "name", key) in ("tools", "tool_calls") else children
        yield node
        for child in children:
            yield from self._reached(child, macros)

    def _strings(self, node: Any, seen: frozenset[str] = frozenset()) -> Iterator[str]:
        """The constants that an expression may be, or be made of."""
        nodes = self._nodes
        if type(node) is nodes.Const:
            yield from [node.value] * isinstance(node.value, str)
        elif type(node) is nodes.Name and node.name not in seen:
            given = self._variables.get(node.name)
            yield from (text for text in (given if isinstance(given, list) else [given]) if isinstance(text, str))
            for source in self._sources.get(node.name, ()):
                # A sum in an assignment builds output, and a sum in a test builds a needle.
                if type(source) not in (nodes.Add, nodes.Concat):
                    yield from self._strings(source, seen | {node.name})
        elif type(node) is nodes.CondExpr:
            yield from (text for side in (node.expr1, node.expr2) for text in self._strings(side, seen))
        elif type(node) in (nodes.List, nodes.Tuple, nodes.Add, nodes.Concat):
            yield from (text for child in node.iter_child_nodes() for text in self._strings(child, seen))

    def are_copied(self, contents: pa.Array) -> np.ndarray:
        sizes = utf8_bytes(contents).lengths
        copied = (sizes > 0) & (sizes <= LONGEST)
        if self._trims:
            copied &= utf8_bytes(pc.utf8_trim(contents, WHITE_SPACE)).lengths == sizes
        copied &= ~np.asarray(pc.is_in(contents, self._whole))
        for texts in (contents, *([pc.utf8_lower(contents)] if self._folds_case else [])):
            if (holding := rows_holding(texts, self._held)) is not None:
                copied &= ~holding
        return copied
