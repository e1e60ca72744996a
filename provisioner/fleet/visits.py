"""Says whether each location of a spec had room for all that a run asked of it.

Advice on the order of locations needs this view. A spec's one list orders the cluster together with
its further pools, and with every zone that `any` stands for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from provisioner.fleet.tries import attempt_error, machines_of, pool_error, tries_during_up
from provisioner.state.records import AttemptRecord, RunRecord

# A missing role or a broken bring-up would have failed anywhere, so those do not count.
_LOCATION_ERRORS = ("stockout", "quota_location", "unsupported_location", "custom")


class Need(NamedTuple):
    """What was asked of a location. Visits are compared only with others of the same need."""

    machines: str
    # Set if pools are created on their own, since a ledger has only the choices that they tried.
    profile_with_pools: str = ""


class Visit(NamedTuple):
    profile: str
    need: Need
    location: str
    # None if the run did not find out.
    had_room: bool | None


def visits(run: RunRecord, attempts: Sequence[AttemptRecord]) -> Iterator[Visit]:
    by_location: dict[object, list[AttemptRecord]] = defaultdict(list)
    for attempt in attempts:
        entry = run.entry_of(attempt)
        # Fallbacks follow the same list, which should be ordered for the machine that comes first.
        if not entry.variant:
            together = attempt.group, entry.spec_index, entry.location
            by_location[together if entry.zone else attempt.number].append(attempt)
    for made in by_location.values():
        first = made[0]
        is_new = all(cluster.ours for cluster in run.clusters_of(first))
        machines = machines_of(first) if is_new else "an existing cluster"
        need = Need(machines, first.profile if run.entry_of(first).pools else "")
        yield Visit(first.profile, need, first.location, _had_room(run, made))


def _had_room(run: RunRecord, made: Sequence[AttemptRecord]) -> bool | None:
    if any(attempt.outcome == "won" for attempt in made):
        return True
    first = run.entry_of(made[0])
    zones = {
        entry.zone
        for entry in run.profile(made[0].profile).route
        if (entry.spec_index, entry.location) == (first.spec_index, first.location)
    }
    empty = {run.entry_of(one).zone for one in made if _found_no_room(run, one)}
    return False if zones <= empty else None


def _found_no_room(run: RunRecord, attempt: AttemptRecord) -> bool:
    return attempt_error(run, attempt) in _LOCATION_ERRORS or has_a_starved_pool(run, attempt)


def has_a_starved_pool(run: RunRecord, attempt: AttemptRecord) -> bool:
    """An attempt is abandoned without a failure if its pool's last creates are still stuck."""
    for cluster in run.clusters_of(attempt):
        for route in run.entry_of(attempt).pools:
            tries = (one for one in tries_during_up(run, cluster) if one.pool == route.pool)
            empty = {one.route_index for one in tries if pool_error(run, one) in _LOCATION_ERRORS}
            if len(empty) == len(route.entries):
                return True
    return False
