"""Describes the things that keep a cluster from being ready."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from provisioner.health.redaction import one_line


class Outlook(IntEnum):
    """How bad a problem is. The worst is reported first, as the likeliest cause of the rest."""

    STARTING = 0
    FAILING = 1
    # The wait ends early if such a problem lasts.
    STUCK = 2
    # The wait ends at once.
    HOPELESS = 3


class Ref(NamedTuple):
    kind: str
    name: str
    namespace: str = ""

    def __str__(self) -> str:
        name = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return one_line(f"{self.kind.lower()} {name}")


class Container(NamedTuple):
    """A container whose log may explain a problem."""

    pod: str
    name: str
    restarts: int


@dataclass(frozen=True)
class Problem:
    """What is wrong with one object. Only `headline` and `lines` are scrubbed and safe to show."""

    ref: Ref
    reason: str
    outlook: Outlook = Outlook.STARTING
    details: tuple[str, ...] = ()
    containers: tuple[Container, ...] = ()
    # The cluster differs from its spec, which another location would not change.
    mismatch: bool = False
    # These values from the pod's spec may be secrets, and are masked in whatever is shown of it.
    literals: tuple[str, ...] = field(default=(), repr=False)

    @property
    def headline(self) -> str:
        return f"{self.ref}: {one_line(self.reason, self.literals)}"

    @property
    def lines(self) -> list[str]:
        return [one_line(detail, self.literals) for detail in self.details]
