"""The branches, loops and functions of a pasted script that a command stands in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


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
