"""The events of a run, as its log and its listeners get them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from provisioner.errors import ErrorClass
from provisioner.state.records import (
    ClusterState,
)

EventKind = Literal[
    "started",
    "notice",
    "warning",
    "attempt_started",
    "attempt_suspected",
    "attempt_failed",
    "attempt_won",
    "cluster",
    "pool",
    "resource",
    "progress",
    "heartbeat",
    "ready",
    "failed",
]


@dataclass(frozen=True)
class Event:
    """One thing that happened. `message` says it in full; the other fields are for programs."""

    kind: EventKind
    message: str
    time: float
    run_id: str | None = None
    profile: str | None = None
    location: str | None = None
    cluster: str | None = None
    state: ClusterState | None = None
    error_class: ErrorClass | None = None

    def __str__(self) -> str:
        return self.message
