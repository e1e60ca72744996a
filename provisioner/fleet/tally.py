"""Adds runs up by location and machine. Of each run it keeps only the times to ready."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from provisioner.errors import ErrorClass
from provisioner.fleet.run_summary import RunSummary
from provisioner.fleet.visits import Need

DAY = 86400


@dataclass
class LocationFigures:
    """How the attempts for one kind of machine went in one location."""

    attempts: int = 0
    times_to_ready: list[float] = field(default_factory=list)
    # For each class, the failures by day. Days are counted from the epoch, in UTC.
    failures: defaultdict[ErrorClass, Counter[int]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    @property
    def failed(self) -> int:
        return sum(days.total() for days in self.failures.values())

    @property
    def median(self) -> float | None:
        return statistics.median(self.times_to_ready) if self.times_to_ready else None

    @property
    def p95(self) -> float | None:
        """The time within which 95% were ready. It is a measured time, and not interpolated."""
        times = sorted(self.times_to_ready)
        return times[math.ceil(len(times) * 95 / 100) - 1] if times else None


@dataclass
class Tally:
    runs: int = 0
    ready: int = 0
    saved_by_failover: int = 0
    served_by_spare: int = 0
    wasted_seconds: float = 0
    earliest: float = math.inf
    # By machines and location.
    locations: defaultdict[tuple[str, str], LocationFigures] = field(
        default_factory=lambda: defaultdict(LocationFigures)
    )
    # By need and location: how many visits had room (True), and how many had none (False).
    room: defaultdict[tuple[Need, str], Counter[bool]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    # By profile and need: when the latest such run began, and its order of locations.
    routes: dict[tuple[str, Need], tuple[float, tuple[str, ...]]] = field(default_factory=dict)

    def add(self, run: RunSummary) -> None:
        self.runs += 1
        self.ready += run.ready
        self.saved_by_failover += run.saved_by_failover
        self.served_by_spare += run.ready and run.used_spare
        self.wasted_seconds += run.wasted_seconds
        self.earliest = min(self.earliest, run.started_at)
        for attempt in run.tries:
            figures = self.locations[attempt.machines, attempt.location]
            figures.attempts += 1
            if attempt.time_to_ready is not None:
                figures.times_to_ready.append(attempt.time_to_ready)
            if attempt.error_class:
                figures.failures[attempt.error_class][int(attempt.started_at // DAY)] += 1
        for visit in run.visits:
            if visit.had_room is not None:
                self.room[visit.need, visit.location][visit.had_room] += 1
            key = visit.profile, visit.need
            route = run.started_at, run.routes.get(visit.profile, ())
            self.routes[key] = max(route, self.routes.get(key, route))
