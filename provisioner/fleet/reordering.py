"""Finds the profiles in which a later location has failed less often than an earlier one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from provisioner.fleet.tally import Tally
from provisioner.fleet.visits import Need

_FEWEST_ATTEMPTS = 5
# The normal quantile for 95% confidence.
_Z = 1.96


class FailureRate(NamedTuple):
    """Of a location's attempts that showed whether it had room, how many found none."""

    location: str
    failed: int
    attempts: int

    def bounds(self) -> tuple[float, float]:
        """Return Wilson's interval for the rate of failure."""
        n, rate = self.attempts, self.failed / self.attempts
        middle = rate + _Z**2 / (2 * n)
        spread = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
        return (middle - spread) / (1 + _Z**2 / n), (middle + spread) / (1 + _Z**2 / n)


@dataclass(frozen=True)
class Reordering:
    need: Need
    # `better` comes after `worse` in these profiles' latest runs.
    better: FailureRate
    worse: FailureRate
    profiles: list[str]


def reorderings(tally: Tally) -> list[Reordering]:
    found: dict[tuple[Need, FailureRate, FailureRate], list[str]] = {}
    for (profile, need), (_, route) in sorted(tally.routes.items()):
        visited = ((one, tally.room.get((need, one))) for one in dict.fromkeys(route))
        rates = [FailureRate(one, room[False], room.total()) for one, room in visited if room]
        enough = [rate for rate in rates if rate.attempts >= _FEWEST_ATTEMPTS]
        if pair := next(_out_of_order(enough), None):
            found.setdefault((need, *pair), []).append(profile)
    return [Reordering(*key, profiles) for key, profiles in found.items()]


def _out_of_order(rates: list[FailureRate]) -> Iterator[tuple[FailureRate, FailureRate]]:
    """Yield a later location and an earlier one, where chance does not explain the difference."""
    for position, earlier in enumerate(rates[:-1]):
        best = min(rates[position + 1 :], key=lambda rate: rate.bounds()[1])
        if best.bounds()[1] < earlier.bounds()[0]:
            yield best, earlier
