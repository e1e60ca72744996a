"""Holds a spec before validation, as values that know where they were written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

from provisioner.errors import SpecError

T = TypeVar("T")
MAX_FAULTS = 100

# This replaces a value whose fault is already reported, so that it causes no second one.
BROKEN = object()


class EmptyMapping(dict[str, Any]):
    """A mapping that was written empty, and so replaces the one in the layer below.

    One that is empty only because its variables are does not.
    """


@dataclass(frozen=True)
class Where:
    """A position in a spec. One that was built in Python has only a path."""

    file: str = ""
    line: int = 0
    path: str = ""

    def key(self, key: str, line: int = 0) -> Where:
        key = key if key.isprintable() and 0 < len(key) <= 80 else quote(key)
        return Where(self.file, line or self.line, f"{self.path}.{key}" if self.path else key)

    def item(self, index: int, line: int = 0) -> Where:
        return Where(self.file, line or self.line, f"{self.path}[{index}]")

    def say(self, message: str) -> str:
        position = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (position, self.path, message) if part)

    def stop(self, problem: str) -> NoReturn:
        """Raise a fault after which nothing more of the spec can be read."""
        raise SpecError([Where(self.file, self.line).say(problem)]) from None


Faults = Iterator[tuple[Where, str]]


@dataclass(frozen=True)
class Node:
    """A scalar, a list of nodes or a dict of nodes.

    A file's scalars are all text, so that the key decides what `1.30` or `no` means.
    """

    value: Any
    where: Where
    report: Report
    # The scalar as the spec has it, where that differs from its value.
    written: str | None = None
    # A mapping's keys that came through `<<`. Another spelling of such a key overrides it.
    merged: frozenset[str] = frozenset()
    # A mapping's keys that an empty variable left out. They are still checked for typos.
    unset: tuple[tuple[str, Where], ...] = ()
    # How many of a list's items an empty variable left out.
    unset_items: int = 0

    def __str__(self) -> str:
        """Name the value in a message. A variable may hold a secret, so it appears unexpanded."""
        if isinstance(self.value, dict | list):
            return "a mapping" if isinstance(self.value, dict) else "a list"
        if self.value is None:
            return "an empty value"
        if self.written is not None:
            return f"the value of {quote(self.written)}"
        if isinstance(self.value, str):
            return quote(self.value)
        if isinstance(self.value, int | float):
            return repr(self.value) if abs(self.value) < 1e30 else "a huge number"
        return f"a {type(self.value).__name__}"

    @property
    def word(self) -> str:
        """The scalar, trimmed and in lower case, or "" for any other value."""
        return str(self.value).strip().lower() if self._is_scalar() else ""

    def text(self, problem: str = "") -> str:
        """Return the scalar as a file would have it, and refuse any other value."""
        if not self._is_scalar():
            self.refuse(problem or f"expected text, but found {self}.")
        return self.word if isinstance(self.value, bool) else str(self.value)

    def _is_scalar(self) -> bool:
        value = self.value
        return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e30)

    def mark_if_empty(self, read: Any) -> Any:
        """Return what was read from this node, or an `EmptyMapping` if it was written as one."""
        written_empty = read == {} and not (self.value or self.unset or self.unset_items)
        return EmptyMapping() if written_empty else read

    def with_value(self, value: object) -> Node:
        return replace(self, value=value)

    def items(self, *, commas: bool = False) -> list[Node]:
        """Return a list's items, or a lone value as one. With `commas`, text is split at them."""
        if isinstance(self.value, list):
            return [part for item in self.value for part in item._split(commas)]
        return self._split(commas)

    def _split(self, commas: bool) -> list[Node]:
        if not (commas and isinstance(self.value, str)):
            return [self]
        return [self.with_value(x.strip()) for x in re.split(r"[,\n]", self.value) if x.strip()]

    def fault(self, message: str) -> None:
        self.report.fault(self.where, message)

    def refuse(self, message: str) -> NoReturn:
        """Report a fault in this value, and abandon it."""
        if self.value is not BROKEN:
            self.fault(message)
        raise Unreadable


class Unreadable(Exception):
    """Abandons one value. Its fault is in the report."""


def read_each(read: Callable[[T], Any], parts: Iterable[T]) -> list[Any]:
    """Return what `read` makes of each part, going on past those that it refuses."""
    values = []
    for part in parts:
        with suppress(Unreadable):
            values.append(read(part))
    return values


@dataclass
class Report:
    """Gathers faults, so that one pass shows them all, and notices of what was made valid."""

    faults: list[tuple[Where, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def fault(self, where: Where, message: str) -> None:
        self.faults.append((where, message))
        if len(self.faults) > 10 * MAX_FAULTS:
            self.raise_faults()

    def raise_faults(self) -> None:
        in_order = sorted(self.faults, key=lambda fault: fault[0].line)
        lines = list(dict.fromkeys(where.say(message) for where, message in in_order))
        if len(lines) > MAX_FAULTS:
            lines[MAX_FAULTS:] = [f"Stopped after {MAX_FAULTS} faults."]
        if lines:
            raise SpecError(lines)


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
