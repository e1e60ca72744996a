"""Finds network parts by their descriptions, for when the ledger has been lost.

A description's expiry does not follow `extend`. So a part is taken only if a complete listing shows
no cluster that uses it, other than those that are about to be deleted with it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from provisioner.engine.world import World
from provisioner.gke import labels
from provisioner.gke.resources import GkeCluster
from provisioner.resources.by_label import (
    SearchLimits,
    SearchResult,
    list_project,
    rebuild_run,
)
from provisioner.resources.network.description import Ownership
from provisioner.resources.network.search import FoundPart, search
from provisioner.state.ledger import Ledger
from provisioner.state.records import ClusterRecord, RunRecord

# The parts of the same network that each part needs, and so must be deleted before.
_NEEDS = {
    "network": (),
    "subnet": ("network",),
    "firewall": ("network",),
    "router": ("network", "subnet"),
}


def with_parts_of_run(
    world: World,
    ledger: Ledger,
    projects: Mapping[str, tuple[str, ...]],
    limits: SearchLimits,
) -> tuple[Ledger, list[str]]:
    """Return a run that was found by label with its parts, and why those may not be all.

    `projects` is as for `find_run`.
    """
    any_endings = tuple(chain.from_iterable(projects.values()))

    def own(part: Ownership) -> bool:
        endings = projects.get(part.project, any_endings)
        return part.run_id == ledger.run.id and part.token.endswith(endings or "")

    found = add_network_parts(
        world, SearchResult([ledger]), projects, limits, own, all_must_go=True
    )
    return found.ledgers[0], found.problems


def add_network_parts(
    world: World,
    found: SearchResult,
    projects: Iterable[str],
    limits: SearchLimits,
    wanted: Callable[[Ownership], bool],
    *,
    all_must_go: bool,
) -> SearchResult:
    """Add the `wanted` parts in these projects to the runs that were found by label.

    With `all_must_go`, a part that is left because it is in use counts as a problem.
    """
    runs = {ledger.run.id: ledger.run for ledger in found.ledgers}
    parts, problems = search(world, projects, limits, runs.values(), all_must_go)
    parts = [part for part in parts if wanted(part.ownership)]
    clusters: dict[str, Sequence[GkeCluster]] = {}
    for project in dict.fromkeys(part.ownership.project for part in parts):
        listing, faults = list_project(world, project, limits)
        problems += faults
        if not faults:
            clusters[project] = listing
    users: defaultdict[str, dict[FoundPart, set[str | None]]] = defaultdict(dict)
    for part in (part for part in parts if part.ownership.project in clusters):
        run_id, run = part.ownership.run_id, runs.get(part.ownership.run_id)
        using = [one for one in clusters[part.ownership.project] if part.is_used_by(one)]
        # Clusters are told apart by id, since a project may be named in two ways.
        going = {record.id for record in run.clusters} if run else set()
        staying = [one for one in using if not one.id or one.id not in going]
        if not staying:
            users[run_id][part] = {one.id for one in using}
            continue
        message = f"{part.record.name} is left, since {staying[0].address.name} uses it."
        if all_must_go:
            problems.append(message)
        elif not any(one.labels.get(labels.RUN) == run_id for one in staying):
            world.say("warning", message)
    for run_id, own in users.items():
        run = runs.get(run_id) or rebuild_run(world, run_id, (), limits.poll).run
        runs[run_id] = _with_parts(run, own)
    ledgers = [Ledger.from_labels(run) for run in runs.values()]
    return SearchResult(ledgers, list(dict.fromkeys((*found.problems, *problems))))


def _with_parts(run: RunRecord, users: dict[FoundPart, set[str | None]]) -> RunRecord:
    """Add the parts, each with the clusters that use it, so that the deletes go in order."""

    def needs(part: FoundPart) -> tuple[str, ...]:
        return tuple(
            other.record.token
            for other in users
            if other.network == part.network and other.record.part in _NEEDS[part.record.part]
        )

    def link(cluster: ClusterRecord) -> ClusterRecord:
        own = [part.record for part, using in users.items() if cluster.id in using]
        inside = tuple(one.token for one in own if one.part in ("network", "subnet"))
        uses = tuple(one.token for one in own if one.token not in inside)
        return replace(cluster, needs=inside, uses=uses)

    expiries = [part.ownership.expires_at for part in users]
    soonest = min(*expiries, math.inf if run.expires_at is None else run.expires_at)
    run = run.with_clusters(link).adding(replace(part.record, needs=needs(part)) for part in users)
    return replace(run, expires_at=None if soonest == math.inf else int(soonest))
