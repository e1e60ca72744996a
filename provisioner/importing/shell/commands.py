"""Finds every command of a pasted script, with the words that a shell would give it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from provisioner.errors import UsageError
from provisioner.importing.shell import gcloud_properties
from provisioner.importing.shell.builtins import Word, follow, sets_unknown_variables
from provisioner.importing.shell.expansion import fields_of, value_of
from provisioner.importing.shell.syntax import SIMPLE_COMMANDS, Script
from provisioner.importing.shell.variables import (
    ASSIGNMENT,
    Block,
    Change,
    LastChanges,
    Place,
    Variables,
)

_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
# These may not run, or run in a shell of their own.
_BRANCHES = (
    *("elif_clause", "else_clause", "case_item", "do_group"),
    *("subshell", "command_substitution", "process_substitution"),
)
# Redirections after one of these belong to its last command.
_CHAINS = ("list", "pipeline", "negated_command", "redirected_statement")
_POOL_CREATE = re.compile(rb"node-pools\W+create")

_Blocks = tuple[Block, ...]


@dataclass(frozen=True)
class Command:
    """A command's words, without redirections. A word that cannot be told is as it was written."""

    words: list[str]
    # Why a word's value cannot be told. That matters only if the command is one to import.
    problem: str | None = None
    # What the script has told gcloud by then, as gcloud's variables.
    properties: Mapping[str, str] = field(default_factory=dict)
    # It may set variables or call gcloud in a way that only running it would show.
    opaque: bool = False
    # It stands under a condition or in a loop, so the script may not run it exactly once.
    conditional: bool = False


def commands_in(text: str, env: Mapping[str, str]) -> list[Command]:
    """Return each command but the assignments, which count for later lines."""
    script = Script(text)
    try:
        changes = _Reader(script, env, {}).variables.last_changes
        return _Reader(script, env, changes).commands
    except RecursionError:
        raise UsageError("The script nests too deeply. Give only its create.") from None


def _is_conditional(node: Node) -> bool:
    while parent := node.parent:
        before = node.prev_sibling
        if parent.type in (*_LOOPS, "if_statement", "case_item") or (
            before and before.type == "||"
        ):
            return True
        node = parent
    return False


class _Reader:
    """Walks a script's tree once, in the order of the text."""

    def __init__(
        self, script: Script, env: Mapping[str, str], changes: Mapping[str, LastChanges]
    ) -> None:
        self.commands: list[Command] = []
        self.variables = Variables(env, changes)
        self._script = script
        # The arguments that stand after a command's redirections, by its node's id.
        self._late_words: dict[int, list[list[Node]]] = {}
        # The positions of the words `node-pools` that are a command's own.
        self._pools: set[int] = set()
        self._visit(script.root, ())
        # Quoted, in an array or in a program's input, such a command may be run all the same.
        for at in (found.start() for found in _POOL_CREATE.finditer(script.source)):
            if at not in self._pools and script.node_at(at).type != "comment":
                self.commands.append(Command([script.line_at(at)], opaque=True))

    def _visit(self, node: Node, blocks: _Blocks) -> bool:
        """Say whether the node is a command that is expected to succeed."""
        kind, at, children = node.type, node.start_byte, node.children
        if kind in SIMPLE_COMMANDS:
            return self._command(node, blocks)
        if kind == "list":
            left, operator, right = (child for child in children if child.type != "comment")
            if self._visit(left, blocks) and operator.type == "&&":
                return self._visit(right, blocks)
            self._visit(right, (*blocks, Block(operator.start_byte)))
            return False
        if kind == "redirected_statement":
            self._note_late_words(node)
            succeeds, *_ = (self._visit(child, blocks) for child in children)
            return succeeds
        if kind in _LOOPS:
            blocks += (Block(at, "loop"),)
        elif kind == "function_definition":
            blocks += (Block(at, "function"),)
        elif kind in _BRANCHES:
            blocks += (Block(at),)
        self._follow_changes(node, Place(at, blocks))
        inner = blocks
        for child, after in zip(children, [*children[1:], None], strict=False):
            if child.type == "then":
                inner = (*blocks, Block(child.start_byte))
            apart = kind in ("pipeline", "heredoc_redirect", "expansion")
            if apart or (after and after.type == "&"):
                self._visit(child, (*inner, Block(child.start_byte)))
            else:
                self._visit(
                    child, blocks if child.type in ("elif_clause", "else_clause") else inner
                )
        if kind == "heredoc_redirect" and any(map(self._names_gcloud, children)):
            name = next(child for child in children if child.type == "heredoc_start")
            self.commands.append(Command(["<<", self._script.text(name)], opaque=True))
        return False

    def _names_gcloud(self, node: Node) -> bool:
        if node.type != "heredoc_body" or "gcloud" not in self._script.text(node):
            return False
        found = _POOL_CREATE.finditer(self._script.source, node.start_byte, node.end_byte)
        self._pools.update(one.start() for one in found)
        return True

    def _follow_changes(self, node: Node, here: Place) -> None:
        """Apply what a loop, arithmetic or `${NAME:=VALUE}` assigns."""
        script, variables = self._script, self.variables
        opener = node.children[0].type if node.child_count else ""
        if node.type == "c_style_for_statement":
            variables.follow_arithmetic(script.text(node).partition("))")[0], here)
        elif opener == "((" or node.type in ("arithmetic_expansion", "subscript"):
            variables.follow_arithmetic(script.text(node), here)
        elif node.type == "for_statement":
            variables.assign(script.text(node.children[1]), Change(here, None))
        elif node.type == "expansion" and (found := re.match(r"\$\{(\w+):?=", script.text(node))):
            quoted = node.parent is not None and node.parent.type == "string"
            word = self._assigned(f'"{script.text(node)}"' if quoted else script.text(node), here)
            variables.assign(found[1], Change(here, word.value, word.problem))

    def _note_late_words(self, statement: Node) -> None:
        last = statement.children[0]
        while last.type in _CHAINS:
            last = last.children[0 if last.type == "redirected_statement" else -1]
        for redirect in statement.children[1:]:
            targets = self._script.words(redirect.children_by_field_name("destination"))
            closes = any(child.type in (">&-", "<&-") for child in redirect.children)
            late = self._late_words.setdefault(last.id, [])
            late += targets if closes else targets[1:]
            late += self._script.words(redirect.children_by_field_name("argument"))
            # A here-document holds the redirections that follow it.
            for inner in redirect.children_by_field_name("redirect"):
                late += self._script.words(inner.children_by_field_name("destination"))[1:]

    def _command(self, node: Node, blocks: _Blocks) -> bool:
        script, here = self._script, Place(node.end_byte, blocks)
        parts = [node] if node.type == "variable_assignment" else node.children
        written = script.words(parts) + self._late_words.get(node.id, [])
        texts = [script.text(nodes[0], nodes[-1]) for nodes in written]
        only_assigns, words = all(map(ASSIGNMENT.match, texts)), []
        may_assign = True
        for nodes, text in zip(written, texts, strict=True):
            for part in nodes:
                for inner in part.children if part.type == "variable_assignment" else [part]:
                    self._visit(inner, blocks)
            if nodes[0].type.endswith("_redirect") or script.is_descriptor(nodes):
                continue
            if text == "node-pools":
                self._pools.add(nodes[0].start_byte)
            assignment = ASSIGNMENT.match(text) if may_assign else None
            may_assign = bool(assignment) or node.type == "declaration_command"
            if not assignment:
                words += self._arguments(text, here)
                continue
            value = self._assigned(assignment["value"], here)
            words.append(Word(text[: assignment.start("value")] + value.text, value.problem))
            if only_assigns:
                follow(self.variables, words[-1:], here)
        if only_assigns:
            return not any(word.problem for word in words)
        return bool(words) and self._keep(words, here, _is_conditional(node))

    def _keep(self, words: Sequence[Word], here: Place, conditional: bool) -> bool:
        texts, properties = [word.text for word in words], {}
        own_problem = problem = next(filter(None, (word.problem for word in words)), None)
        try:
            properties = gcloud_properties.given_by_the_script(self.variables, texts, here)
        except UsageError as error:
            problem = problem or str(error)
        gcloud_properties.follow(self.variables, texts, here, own_problem)
        opaque = sets_unknown_variables(words)
        if follow(self.variables, words, here) and not opaque:
            return True
        self.commands.append(Command(texts, problem, properties, opaque, conditional))
        return gcloud_properties.sets_gcloud_up(texts)

    def _arguments(self, text: str, here: Place) -> list[Word]:
        try:
            return [Word(one) for one in fields_of(text, self.variables, here)]
        except UsageError as error:
            return [Word(text, str(error))]

    def _assigned(self, text: str, here: Place) -> Word:
        if text.startswith("("):
            return Word(text, "An array needs a shell. Write its values in its place.")
        try:
            return Word(value_of(text, self.variables, here))
        except UsageError as error:
            return Word(text, str(error))
