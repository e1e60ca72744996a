"""Frozen views of the stocks and their spares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

SpareState = Literal[
    "reserved", "creating", "stockout", "ready", "busy", "failed", "too_old", "claimed", "deleting"
]


@dataclass(frozen=True)
class Spare:
    """A spec's clusters, ordered before the job that gets them."""

    id: str
    state: SpareState
    clusters: tuple[str, ...]
    locations: tuple[str, ...]
    ordered_at: float
    # When it reaches its stock's `max_age`.
    kept_until: float
    claimed_by: str | None


@dataclass(frozen=True)
class Stock:
    """The spares of one spec. Durations are in seconds."""

    id: str
    profiles: tuple[str, ...]
    count: int
    max_age: float
    ttl: float | None
    spares: tuple[Spare, ...]


@dataclass(frozen=True)
class Stocks:
    """The stocks in a state store."""

    stocks: tuple[Stock, ...]
    # Records and projects that could not be read, so that what they hold is unknown.
    problems: tuple[str, ...]
