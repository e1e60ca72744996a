"""Defines what decides how an operation goes: its random draws, and its problem if it has one."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import NamedTuple


class Draws(NamedTuple):
    """The random quantiles that fix each duration of one cluster or pool."""

    create: float = 0.5
    failure: float = 0.5
    evidence: float = 0.5
    visibility: float = 0.5
    delete: float = 0.5
    other: float = 0.5
    first_vm: float = 0.5


MEDIANS = Draws()


def draw(seed: str) -> Draws:
    # Each create has its own generator, so that creates elsewhere do not change its durations.
    generator = random.Random(seed)
    return Draws(*(generator.random() for _ in Draws._fields))


@dataclass(frozen=True)
class Problem:
    """Why an operation fails."""

    message: str
    code: str = "INTERNAL"  # The canonical status name.
    condition: str | None = None  # GKE's own code, for the few causes that have one.
