"""Finds clusters and visiting pools by their labels, and rebuilds runs whose ledger is lost."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.world import World
from provisioner.gke import labels
from provisioner.gke.classification import with_advice
from provisioner.gke.client import CallError
from provisioner.gke.resources import GkeCluster, Listing
from provisioner.policy.deletes import LONGEST_SHORT_PAUSE, WaitUntil
from provisioner.policy.names import context_of
from provisioner.resources.cluster.kind import placement_of
from provisioner.resources.existing.by_label import VisitingPool, records_of, visiting_pools
from provisioner.spec import Timing
from provisioner.state.ledger import Ledger
from provisioner.state.records import (
    ClusterRecord,
    LeftoverChoice,
    ProfileRecord,
    RunRecord,
    TimingRecord,
)

# What carries a run's id, a token and an expiry.
Labelled = GkeCluster | VisitingPool

_LISTING_TRIES = 4
_CHOICES: dict[str, LeftoverChoice] = {choice: choice for choice in get_args(LeftoverChoice)}


@dataclass(frozen=True)
class SearchLimits:
    """The timing of a search by label, where no ledger gives any."""

    poll: float = Timing().poll
    # No listing is repeated after the first of these times, or waited for after the second.
    retry_until: float = math.inf
    deadline: float = math.inf

    @classmethod
    def of(cls, poll: float | None, now: float, deadline: float, until: WaitUntil) -> SearchLimits:
        retry_until = deadline if until == "gone" else min(deadline, now + LONGEST_SHORT_PAUSE)
        return cls(poll or cls.poll, retry_until, deadline)


@dataclass
class SearchResult:
    ledgers: list[Ledger] = field(default_factory=list)
    # Why there may be more than was found.
    problems: list[str] = field(default_factory=list)


def find_run(
    world: World,
    run_id: str,
    projects: Mapping[str, tuple[str, ...]],
    limits: SearchLimits,
) -> tuple[Ledger, list[str]]:
    """Return the run as its labels show it, and the reasons why that may not be all of it.

    Anybody may choose the same id, so `projects` gives each project the endings of the run's own
    tokens. Where it gives none, anything with the id counts.
    """
    ours, problems = [], []
    for project, token_endings in projects.items():
        listing, found_problems = list_project(world, project, limits)
        problems += found_problems
        named = [o for o in with_visiting_pools(listing) if o.labels.get(labels.RUN) == run_id]
        # A run never visits its own cluster, so such a one is another run's with the same id.
        visited = {one.cluster.address for one in named if isinstance(one, VisitingPool)}
        for one in named:
            if isinstance(one, GkeCluster) and one.address in visited:
                continue
            name, token = one.address.name, one.labels.get(labels.TOKEN)
            if not token:
                problems.append(f"{name} has no {labels.TOKEN} label.")
            elif token.endswith(token_endings or ""):
                ours.append(one)
            else:
                flags = f"--run-id {run_id} --project {project}"
                why = f"another run with this id made it. {flags} reaches it."
                world.say("warning", f"{name} is left alone: {why}")
    return rebuild_run(world, run_id, ours, limits.poll), problems


def find_expired(
    world: World, project: str, limits: SearchLimits, recorded: Container[str]
) -> SearchResult:
    """Return the runs of what has expired and whose token is not `recorded` in any ledger."""
    listing, problems = list_project(world, project, limits)
    everything = with_visiting_pools(listing)
    unrecorded = [one for one in everything if one.labels.get(labels.TOKEN) not in recorded]
    for one in unrecorded:
        if not is_labelled(one) and any(key.startswith(labels.PREFIX) for key in one.labels):
            where = f"{one.address.name} in {one.address.location}"
            why = "a provision label is missing or malformed"
            world.say("warning", f"{where} is left alone: {why}")
    expired = expired_by_run(unrecorded, world.runtime.now())
    ledgers = [rebuild_run(world, run_id, ours, limits.poll) for run_id, ours in expired.items()]
    return SearchResult(ledgers, problems)


def with_visiting_pools(clusters: Sequence[GkeCluster]) -> list[Labelled]:
    return [*clusters, *visiting_pools(clusters)]


def expired_by_run(listed: Iterable[Labelled], now: float) -> dict[str, list[Labelled]]:
    """Return those that have all our labels and whose expiry has passed, by run id."""
    expired = defaultdict(list)
    for one in filter(is_labelled, listed):
        if (labels.expiry(one.labels) or 0) <= now:
            expired[one.labels[labels.RUN]].append(one)
    return dict(expired)


def is_labelled(listed: Labelled) -> bool:
    found = listed.labels
    return labels.expiry(found) is not None and all(map(found.get, (labels.RUN, labels.TOKEN)))


def list_project(
    world: World, project: str, limits: SearchLimits
) -> tuple[Sequence[GkeCluster], list[str]]:
    def fetch() -> Listing:
        gke = world.gke(limits.poll)
        return gke.retry(partial(gke.clusters, project), _LISTING_TRIES, limits.retry_until)

    try:
        listing = call_by(world, limits.deadline, "GKE", fetch)
    except CallError as error:
        return (), [f"Cannot list {project}: {with_advice(error.failure)}"]
    except NoAnswerError as error:
        return (), [f"Cannot list {project}: {error}"]
    missing = ", ".join(listing.missing_zones)
    return listing.clusters, [f"The listing of {project} lacks {missing}."] if missing else []


def rebuild_run(world: World, run_id: str, found: Sequence[Labelled], poll: float) -> Ledger:
    """Return a ledger, in memory only, with what these labels tell of their run."""
    now, defaults = world.runtime.now(), Timing()
    own = [_record(one, now) for one in found if isinstance(one, GkeCluster)]
    # Labels do not say which of two racing clusters won, so neither gets the stable context.
    rivals = Counter(record.context for record in own if record.running)
    own = [replace(r, context=r.name) if rivals[r.context] > 1 else r for r in own]
    records = [*own, *records_of([one for one in found if isinstance(one, VisitingPool)], now)]
    profiles = {r.profile: ProfileRecord(r.profile, r.project, ()) for r in records}
    soonest = min((labels.expiry(one.labels) or 0 for one in found), default=math.inf)
    run = RunRecord(
        id=run_id,
        endpoint=world.endpoint,
        spec_digest="",
        started_at=min((record.sent_at or now for record in records), default=now),
        expires_at=None if soonest == math.inf else int(soonest),
        timing=TimingRecord(poll, defaults.settle, defaults.cleanup_grace),
        state="ready",
        profiles=tuple(profiles.values()),
        attempts=(),
        resources=tuple(records),
    )
    return Ledger.from_labels(run)


def _record(cluster: GkeCluster, now: float) -> ClusterRecord:
    project, location, name = cluster.address
    token = cluster.labels[labels.TOKEN]
    context = context_of(name, token)
    record = ClusterRecord(
        profile=re.sub(r"-\d{1,2}$", "", context),
        context=context,
        project=project,
        location=location,
        name=name,
        token=token,
        sent_at=cluster.created_at,
        ended_at=None if cluster.status == "PROVISIONING" else now,
        id=cluster.id,
        status=cluster.status,
        version=cluster.version,
        placement=placement_of(cluster),
        deleting=cluster.status == "STOPPING",
        leftovers=_CHOICES.get(cluster.labels.get(labels.LEFTOVERS, "")),
    )
    return replace(record, ready_at=now) if record.running else record
