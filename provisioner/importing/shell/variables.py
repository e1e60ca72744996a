"""Follows the assignments of a pasted script, and knows which values only a shell could tell."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from provisioner.errors import UsageError

ASSIGNMENT = re.compile(
    r"(?P<name>[A-Za-z_]\w*)(?P<index>\[[^=]*\])?(?P<append>\+?)=(?P<value>.*)", re.DOTALL
)
_IN_ARITHMETIC = re.compile(
    r"\b(\w+)\s*(?:\+\+|--|(?:[-+*/%^|&]|<<|>>)?=(?!=))|(?:\+\+|--)\s*(\w+)"
)
_BLANKS = " \t\n"


@dataclass(frozen=True)
class Block:
    """Lines that may not run, or may run again. Its position in the text tells it from others."""

    at: int
    kind: Literal["branch", "loop", "function"] = "branch"


@dataclass(frozen=True)
class Place:
    """A position in the text, and the blocks around it from the outside in."""

    at: int
    blocks: tuple[Block, ...]

    @property
    def function(self) -> Block | None:
        return next((one for one in reversed(self.blocks) if one.kind == "function"), None)

    @property
    def loops(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "loop"]

    def always_runs_before(self, later: Place) -> bool:
        return later.blocks[: len(self.blocks)] == self.blocks


@dataclass(frozen=True)
class Change:
    place: Place
    # None if only a shell could tell it. `problem` may then say why.
    value: str | None
    problem: str | None = None


@dataclass
class LastChanges:
    """The position of one variable's last change in each loop, and in each function or none."""

    by_function: dict[Block | None, int] = field(default_factory=dict)
    by_loop: dict[Block, int] = field(default_factory=dict)
    # Every character of the known values that it is given, which matters for IFS.
    characters: set[str] = field(default_factory=set)
    # The shell changes what is assigned to it, as after `declare -i`.
    distrusted: bool = False


class Variables:
    """The values at one point of a script. An unknown value is an error only where it is used.

    A loop or a function can run after later lines, so `whole` has the `last_changes` of the whole
    script, from an earlier reading of it.
    """

    def __init__(self, env: Mapping[str, str], whole: Mapping[str, LastChanges]) -> None:
        self._env, self._whole = env, whole
        self.last_changes: defaultdict[str, LastChanges] = defaultdict(LastChanges)
        self._latest: dict[str, Change] = {}
        self._locals: set[tuple[Block | None, str]] = set()
        self._exported, self._exports_all = set(env), False

    def get(self, name: str, here: Place, if_uncertain: str | None = None) -> str | None:
        last = self._latest.get(name)
        settled = not last or (last.value is not None and last.place.always_runs_before(here))
        if settled and not self._may_change_out_of_turn(name, here):
            return last.value if last else self._env.get(name)
        raise UsageError(
            (last and last.problem)
            or if_uncertain
            or f"${name} depends on how the script runs, and import runs nothing. "
            "Write its value in its place."
        )

    def is_changed_by_the_script(self, name: str) -> bool:
        return name in self._whole

    def is_exported(self, name: str) -> bool:
        return self._exports_all or name in self._exported

    def assign(self, name: str, change: Change) -> None:
        self._latest[name], last, here = change, self.last_changes[name], change.place
        last.by_function[here.function] = here.at
        last.by_loop |= dict.fromkeys(here.loops, here.at)
        last.characters.update(change.value or "")

    def follow_arithmetic(self, text: str, here: Place) -> None:
        for name in map("".join, _IN_ARITHMETIC.findall(text)):
            self.assign(name, Change(here, None))

    def make_local(self, name: str, here: Place) -> None:
        self._locals.add((here.function, name))

    def export(self, name: str) -> None:
        self._exported.add(name)

    def export_all(self) -> None:
        self._exports_all = True

    def distrust(self, name: str) -> None:
        self.last_changes[name].distrusted = True

    def separators(self, value: str, here: Place) -> str:
        """Return the blanks at which a shell splits this value outside quotes."""
        ever = self._whole["IFS"].characters if "IFS" in self._whole else None
        if ever is None or not set(value) & {*ever, *_BLANKS}:
            return _BLANKS
        why = f"How {value[:30]!r} is split depends on $IFS. Write the words in its place."
        now = self.get("IFS", here, why)
        if now is not None and set(value) & set(now) - set(_BLANKS):
            raise UsageError(why)
        return _BLANKS if now is None else now

    def _may_change_out_of_turn(self, name: str, here: Place) -> bool:
        last = self._whole.get(name) or LastChanges()
        if last.distrusted or any(last.by_loop.get(loop, -1) >= here.at for loop in here.loops):
            return True
        return (here.function, name) not in self._locals and any(
            function != here.function and (function or at >= here.at)
            for function, at in last.by_function.items()
        )
