"""Decodes text, lays it out, and makes what comes from outside harmless in logs and XML."""

from __future__ import annotations

import json
import re
import textwrap

WIDTH = 80
_ESCAPES = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Runners obey `::name` at the start of a line, and `##[name]` or `##vso[name]` anywhere in it.
_COMMANDS = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\w*\[)", re.MULTILINE)


def decoded(data: bytes, errors: str = "strict") -> str:
    """Return the text of a user's file or standard input, which PowerShell writes as UTF-16."""
    return data.decode(json.detect_encoding(data), errors)


def without_escapes(text: str) -> str:
    """Remove the sequences that colour a terminal, move its cursor or set its title."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    text = _CONTROLS.sub(" ", without_escapes(text.replace("\r\n", "\n")))
    return _COMMANDS.sub(r"\1\2 ", text)


def single_line(text: str) -> str:
    return " ".join(printable(text).split())


def wrapped(text: str, prefix: str = "") -> list[str]:
    """Return printable lines of at most WIDTH columns. The first has `prefix`, the rest spaces."""
    # A command in backticks stays on one line where it fits, so that it can be copied.
    room = WIDTH - len(prefix) - 3
    text = re.sub(
        "`[^`]*`",
        lambda m: m[0].replace(" ", "\0") if len(m[0]) < room else m[0],
        single_line(text),
    )
    lines = textwrap.wrap(
        text,
        # The spare column is for the space that defuses a `::` which wrapping puts first in a line.
        WIDTH - 1,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
    )
    # This also turns the placeholders back into spaces.
    return [printable(line) for line in lines]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
