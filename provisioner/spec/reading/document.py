"""Builds a tree of nodes from YAML or Python data, expanding variables and enforcing limits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from provisioner.spec.reading import syntax, variables
from provisioner.spec.reading.tree import BROKEN, Node, Report, Where

_PLAIN_TAGS = {
    syntax.TAG + kind
    for kind in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map", "merge", "value")
}
# These top-level keys hold anchors, as in Compose and GitLab CI, or an editor's schema.
_SKIPPED = ("x-", ".", "$schema")

# The line and the value of each key.
_Entries = dict[str, tuple[int, object]]


@dataclass
class TreeBuilder:
    """Builds one tree. Without `env`, text is taken as it stands."""

    env: Mapping[str, str] | None = None
    report: Report = field(default_factory=Report)
    values: int = 0
    characters: int = 0

    def from_text(self, text: str, file: str) -> Node:
        root = syntax.compose(variables.mask(text), file)
        return self.from_data(root, Where(file, syntax.line_of(root)))

    def from_data(self, data: object, where: Where) -> Node:
        return self._node(data, where, 0) or Node(None, where, self.report)

    def _node(self, data: object, where: Where, depth: int) -> Node | None:
        """Convert a YAML node or a Python value. An empty variable gives None, and is left out."""
        self._count(where, depth)
        if isinstance(data, yaml.Node) and data.tag not in _PLAIN_TAGS:
            self.report.fault(where, "YAML tags are not supported. Quote text that starts with !.")
            return Node(BROKEN, where, self.report)
        if isinstance(data, yaml.MappingNode):
            return self._mapping(*self._entries(data, where, depth), where, depth)
        if isinstance(data, Mapping):
            return self._mapping({str(k): (0, v) for k, v in data.items()}, {}, where, depth)
        if isinstance(data, yaml.ScalarNode):
            if data.tag == f"{syntax.TAG}null":
                return Node(None, where, self.report, data.value)
            return self._scalar(variables.unmask(data.value), where)
        data = data.value if isinstance(data, yaml.SequenceNode) else data
        if isinstance(data, list | tuple | set | frozenset):
            ordered = enumerate(data if isinstance(data, list | tuple) else sorted(data, key=str))
            items = (self._node(x, where.item(i, syntax.line_of(x)), depth + 1) for i, x in ordered)
            kept = [item for item in items if item]
            return Node(kept, where, self.report, unset_items=len(data) - len(kept))
        if isinstance(data, str):
            return self._scalar(data, where)
        data = os.fsdecode(data) if isinstance(data, os.PathLike) else data
        return Node(data, where, self.report)

    def _mapping(self, own: _Entries, merged: _Entries, where: Where, depth: int) -> Node:
        nodes, unset = {}, []
        for key, (line, value) in (own | merged).items():
            if depth or not key.startswith(_SKIPPED):
                if node := self._node(value, where.key(key, line), depth + 1):
                    nodes[key] = node
                else:
                    unset.append((key, where.key(key, line)))
        return Node(nodes, where, self.report, merged=frozenset(merged), unset=tuple(unset))

    def _entries(
        self, mapping: yaml.MappingNode, where: Where, depth: int
    ) -> tuple[_Entries, _Entries]:
        """Return the mapping's own entries, and the others that its merge keys bring."""
        own: _Entries = {}
        merged: _Entries = {}
        for key, value in mapping.value:
            self._count(where, depth)
            line = syntax.line_of(key)
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be text. If this is a template, render it first."
                self.report.fault(Where(where.file, line, where.path), problem)
            elif key.tag == f"{syntax.TAG}merge":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._merge(other, merged, where.key("<<", line), depth + 1)
            elif (name := variables.unmask(key.value)) in own:
                problem = f"duplicate key, first given on line {own[name][0]}. Keep one."
                self.report.fault(where.key(name, line), problem)
            else:
                own[name] = (line, value)
        return own, {key: entry for key, entry in merged.items() if key not in own}

    def _merge(self, source: yaml.Node, into: _Entries, where: Where, depth: int) -> None:
        self._count(where, depth)
        if not isinstance(source, yaml.MappingNode):
            self.report.fault(where, "only a mapping can be merged.")
            return
        own, merged = self._entries(source, where, depth)
        for key, entry in (own | merged).items():
            into.setdefault(key, entry)

    def _scalar(self, text: str, where: Where) -> Node | None:
        faults: list[str] = []
        value = text if self.env is None else variables.expand(text, self.env, faults)
        self.characters += max(len(text), len(value))
        for fault in faults:
            self.report.fault(where, fault)
        if faults or value == text:
            return Node(BROKEN if faults else text, where, self.report)
        return Node(value, where, self.report, text) if value.strip() else None

    def _count(self, where: Where, depth: int) -> None:
        self.values += 1
        if depth > syntax.MAX_DEPTH:
            where.stop(syntax.TOO_DEEP)
        if self.values > syntax.MAX_VALUES or self.characters > syntax.MAX_CHARACTERS:
            where.stop(syntax.TOO_LARGE)
