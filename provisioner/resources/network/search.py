"""Lists the network parts in some projects that have a description of ours."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.world import World
from provisioner.gke import labels
from provisioner.gke.classification import with_advice
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute, path_of
from provisioner.gke.resources import GkeCluster, epoch_seconds
from provisioner.gke.transport import Json
from provisioner.policy.names import PART_PREFIX, node_tag
from provisioner.resources.by_label import SearchLimits
from provisioner.resources.network.description import Ownership, ownership_of
from provisioner.resources.network.request import COLLECTIONS
from provisioner.state.records import GLOBAL, SHARED, NetworkPart, NetworkRecord, RunRecord

# The clusters' deletes wait for this search, so it gets no more than these seconds, and no more
# than this share of the time that is left.
_LONGEST_SEARCH, _SHARE_OF_TIME = 30.0, 1 / 3


@dataclass(frozen=True)
class FoundPart:
    """A part as a listing showed it, with the record that it would have had."""

    record: NetworkRecord
    ownership: Ownership
    # The path of the network that it is, or is in.
    network: str
    # The tags that a cluster's own rule targets.
    tags: frozenset[str]

    def is_used_by(self, cluster: GkeCluster) -> bool:
        if not self.tags:
            return is_in(cluster, self.network)
        own = node_tag(cluster.labels.get(labels.TOKEN, ""))
        return not self.tags.isdisjoint({own, *cluster.node_tags})


def is_in(cluster: GkeCluster, own_network: str) -> bool:
    """Only the names are compared. Ours is random, and a project has both an id and a number."""
    return cluster.network_path.rpartition("/")[2] == own_network.rpartition("/")[2]


def search(
    world: World,
    projects: Iterable[str],
    limits: SearchLimits,
    runs: Iterable[RunRecord],
    all_must_go: bool,
) -> tuple[list[FoundPart], list[str]]:
    """Return the parts that have a description of ours, and why there may be more."""
    now, parts, problems = world.runtime.now(), [], []
    until = now + min(_LONGEST_SEARCH, (limits.deadline - now) * _SHARE_OF_TIME)
    networks = (one.placement.network or "" for run in runs for one in run.clusters)
    has_own_network = any(name.startswith(PART_PREFIX) for name in networks)
    for project in projects:
        listed: list[FoundPart] = []
        forbidden = False
        fetch = partial(_list_parts, world, project, limits.poll, listed)
        try:
            missing = call_by(world, until, "Compute", fetch)
            why = f"The listing lacks {', '.join(missing)}." if missing else ""
        except CallError as error:
            why, forbidden = with_advice(error.failure), error.error_class == "permission"
        except NoAnswerError as error:
            why = str(error)
        message = f"Networks and firewall rules in {project} were not looked for: {why}"
        if not why:
            parts += listed
        elif has_own_network or listed or (all_must_go and not forbidden):
            problems.append(message)
        else:
            # Nothing shows that any was ever made, and many callers may not read Compute.
            world.say("notice", message)
    return parts, problems


def _list_parts(world: World, project: str, poll: float, parts: list[FoundPart]) -> list[str]:
    """Add to `parts` what each list shows, and return the regions that did not answer."""
    compute = Compute(world.gke(poll))
    missing: list[str] = []
    for part, collection in COLLECTIONS.items():
        regional = part in ("subnet", "router")
        if regional and not parts:
            continue  # These exist only inside a network of ours.
        path = f"projects/{project}/{'aggregated' if regional else GLOBAL}/{collection}"
        listing = compute.list(path, filter=f"name eq {PART_PREFIX}{part}-.*")
        missing += listing.missing
        parts += _ours(compute, listing.items, part, project, world.runtime.now())
    return sorted(set(missing))


def _ours(
    compute: Compute, resources: Iterable[Json], part: NetworkPart, project: str, now: float
) -> Iterator[FoundPart]:
    for resource in resources:
        if (ownership := ownership_of(compute, project, resource)) is None:
            continue
        path = path_of(resource["selfLink"])
        where = re.fullmatch(r"projects/[^/]+/(?:global|regions/([\w-]+))/\w+/([\w-]+)", path)
        if where is None:
            continue
        record = NetworkRecord(
            part=part,
            profile=SHARED,
            project=project,
            location=where[1] or GLOBAL,
            name=where[2],
            token=ownership.token,
            sent_at=epoch_seconds(str(resource.get("creationTimestamp"))),
            ended_at=now,
            id=str(resource["id"]) if resource.get("id") else None,
            status="RUNNING",
        )
        network = path_of(str(resource.get("network", path)))
        tags = frozenset(map(str, resource.get("targetTags", ())))
        yield FoundPart(record, ownership, network, tags)
