"""Parses pasted text with tree-sitter, once the slips of copying have been mended."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from provisioner.errors import UsageError

SIMPLE_COMMANDS = (
    *("command", "declaration_command", "unset_command"),
    *("variable_assignment", "variable_assignments"),
)
_ON_ONE_LINE = (*SIMPLE_COMMANDS, "concatenation", "file_redirect", "redirected_statement")
_TEXT = ("string", "raw_string", "ansi_c_string", "heredoc_body")
_ROUNDS = 50
_FENCE = re.compile(rb"^[ \t]*```[-\w]*[ \t]*$", re.MULTILINE)
# The grammar loses an escaped blank and a lone dash, and knows no expression of GitHub's. So it is
# shown plain text of the same length, while words are always read from the source.
_PART_OF_A_WORD = re.compile(rb"(\\\\)|\\[ \t]|(?<=\s)-(?=\s+\d[<>])|\$\{\{.*?\}\}")
_SLIPS = (
    # These are prompts. Before a file's name, `>` is a redirection.
    (rb"(?m)^[ \t]*(?:[$%] |> (?=\s*(?:-|gcloud|kubetest2)))", b""),
    # PowerShell and cmd join lines with ` and ^.
    (rb"\\[ \t]+\n|(?<=[ \t])[`^][ \t]*\n", b" \\\n"),
    # These are a backslash from a joined line, a comment inside a command, and a no-break space.
    (rb"(?<=\s)(?:\\(?=[ \t])|`#[^`\n]*`)|\xc2\xa0", b" "),
)

# The bytes from one position to another, and what replaces them.
_Edit = tuple[int, int, bytes]


class Script:
    """A script's tree. Text that the grammar does not take whole is refused."""

    def __init__(self, text: str) -> None:
        # The second newline ends the command even if its last line ends in a backslash.
        source = text.replace("\r\n", "\n").encode(errors="replace") + b"\n\n"
        self._parse(_FENCE.sub(b"", source))
        for slip, mended in _SLIPS:
            found = re.finditer(slip, self.source)
            self._apply((*one.span(), mended) for one in found if not self._in_text(one.start()))
        for _ in range(_ROUNDS):
            if not self._apply(self._wrong_line_ends()):
                break
        if wrong := next(self._wrong_line_ends(), None):
            raise self._unreadable(wrong[0])
        if self.root.has_error:
            errors = (node for node in _nodes(self.root) if node.is_error or node.is_missing)
            least = min(errors, key=lambda one: one.end_byte - one.start_byte, default=self.root)
            raise self._unreadable(least.start_byte)

    def text(self, first: Node, last: Node | None = None) -> str:
        return self.source[first.start_byte : (last or first).end_byte].decode(errors="replace")

    def node_at(self, position: int) -> Node:
        return self.root.descendant_for_byte_range(position, position + 1) or self.root

    def line_at(self, position: int) -> str:
        start, end = self.source.rfind(b"\n", 0, position) + 1, self.source.find(b"\n", position)
        return self.source[start:end].decode(errors="replace").strip()

    def words(self, nodes: Iterable[Node]) -> list[list[Node]]:
        """Group nodes into words. The grammar splits some, as in `$A-$B-c`."""
        words: list[list[Node]] = []
        for node in nodes:
            gap = self.source[words[-1][-1].end_byte : node.start_byte] if words else b" "
            if re.fullmatch(rb"(?s)(\\.)*", gap) and not node.type.endswith("_redirect"):
                words[-1].append(node)
            elif gap.replace(b"\\\n", b"").strip():
                raise self._unreadable(node.start_byte)
            else:
                words.append([node])
        return words

    def is_descriptor(self, word: list[Node]) -> bool:
        """The grammar may take the 2 of `2>FILE` for an argument."""
        return bool(
            re.fullmatch(rb"\d+[<>]", self.source[word[0].start_byte : word[-1].end_byte + 1])
        )

    def _parse(self, source: bytes) -> None:
        plain = _PART_OF_A_WORD.sub(lambda found: found[1] or b"_" * len(found[0]), source)
        self.source = source
        self.root = Parser(Language(tree_sitter_bash.language())).parse(plain).root_node

    def _apply(self, edits: Iterable[_Edit]) -> bool:
        parts, position = [], 0
        for start, end, new in sorted(set(edits)):
            parts += [self.source[position:start], new]
            position = end
        if parts:
            self._parse(b"".join([*parts, self.source[position:]]))
        return bool(parts)

    def _in_text(self, position: int) -> bool:
        node = self.node_at(position)
        around = node, node.parent, node.parent and node.parent.parent
        return any(one and one.type in _TEXT for one in around)

    def _wrong_line_ends(self) -> Iterator[_Edit]:
        end = 0
        for node in _nodes(self.root):
            # No command starts with a flag, so the line before it has lost its backslash.
            is_flag = node.type in SIMPLE_COMMANDS and self.source.startswith(
                b"--", node.start_byte
            )
            if is_flag and end and b"\n" in self.source[end : node.start_byte]:
                yield end, node.start_byte, b" "
            if not node.child_count and node.type != "comment":
                end = node.end_byte
            # The grammar may read past a line's end, as it does after a pipeline of three.
            parts = node.children if node.type in _ON_ONE_LINE else []
            for left, right in pairwise(part for part in parts if part.type != "comment"):
                gap = self.source[left.end_byte : right.start_byte + 1]
                if re.match(rb"(?:[ \t]|\\\n)*[#\n]", gap) and b"\n" in gap and not left.has_error:
                    yield left.end_byte, left.end_byte, b";"
                    # What follows was misread, so it has to be parsed again first.
                    return

    def _unreadable(self, position: int) -> UsageError:
        return UsageError(
            f"Import cannot read the script at {self.line_at(position)[:60]!r}. If a quote or a "
            "block is never closed, close it. Otherwise give only the create."
        )


def _nodes(root: Node) -> Iterator[Node]:
    """Yield every node in the order of the text."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)
