"""Says what runs in a project, from one listing of its clusters and their labels."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from provisioner.engine.deadlines import call_by
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.fleet.prices import hourly_price
from provisioner.gke import labels
from provisioner.gke.classification import with_advice
from provisioner.gke.client import CallError
from provisioner.gke.resources import GkeCluster, Listing
from provisioner.nested import dig
from provisioner.policy.pools import Pool, pools_of

_POLL, _TRIES = 5.0, 3


@dataclass(frozen=True)
class ListedCluster:
    """A cluster as `list` shows it. None means that the listing does not say."""

    name: str
    location: str
    state: str
    ours: bool
    run_id: str | None
    owner: str | None
    spare: bool
    autopilot: bool
    # The number of nodes of each kind of machine.
    machines: dict[str, int]
    # Both are in seconds. The time left is negative after the expiry, and infinite without one.
    age: float | None
    time_left: float | None
    vcpu_hours: float | None
    estimated_cost: float | None


@dataclass(frozen=True)
class Inventory:
    project: str
    clusters: list[ListedCluster]
    # With any of these, clusters may be missing from the list.
    missing_zones: tuple[str, ...]


def take_inventory(world: World, project: str, timeout: float) -> Inventory:
    """Return every cluster of the project, ours first and then the oldest first."""

    def read() -> Listing:
        gke = world.gke(_POLL)
        return gke.retry(partial(gke.clusters, project), _TRIES)

    try:
        listing = call_by(world, world.runtime.now() + timeout, "GKE", read)
    except CallError as error:
        message = f"Cannot list the clusters of {project}: {with_advice(error.failure)}"
        raise ProvisionError(message, error.error_class) from None
    now = world.runtime.clock.google_now()
    clusters = [describe(cluster, now) for cluster in listing.clusters]
    clusters.sort(key=lambda one: (not one.ours, -(one.age or 0), one.name))
    return Inventory(project, clusters, listing.missing_zones)


def describe(cluster: GkeCluster, now: float) -> ListedCluster:
    found, created_at = cluster.labels, cluster.created_at
    ours = bool(found.get(labels.RUN) and found.get(labels.TOKEN))
    expires_at = labels.expiry(found) if ours else None
    age = None if created_at is None else max(now - created_at, 0)
    autopilot = bool(dig(cluster.json, "autopilot", "enabled"))
    pools = [] if autopilot else _present_pools(cluster)
    machines = Counter[str]()
    for pool in pools:
        machines[pool.choice.machine] += pool.nodes

    # A failed create may have got any number of its nodes, and Autopilot bills by the pod.
    nodes_unknown = autopilot or (
        cluster.status == "ERROR" and "currentNodeCount" not in cluster.json
    )
    hours = None if age is None or nodes_unknown else age / 3600
    # The fee in this channel depends on whether the version has left standard support.
    extended = dig(cluster.json, "releaseChannel", "channel") == "EXTENDED"
    return ListedCluster(
        name=cluster.address.name,
        location=cluster.address.location,
        state=cluster.status,
        ours=ours,
        run_id=found[labels.RUN] if ours else None,
        owner=found.get(labels.OWNER) if ours else None,
        spare=ours and labels.is_spare(found[labels.RUN]),
        autopilot=autopilot,
        machines=dict(+machines),
        age=age,
        time_left=None if expires_at is None else expires_at - now,
        vcpu_hours=_times(hours, _vcpus(pools)),
        estimated_cost=_times(hours, None if extended else hourly_price(pools)),
    )


def _present_pools(cluster: GkeCluster) -> list[Pool]:
    """GKE gives a pool's first size, and the present size only of the cluster as a whole."""
    pools = pools_of(cluster.json, cluster.address.location)
    present = cluster.json.get("currentNodeCount")
    if present is not None and len({pool.choice.machine for pool in pools}) == 1:
        return [replace(pools[0], nodes=int(present))]
    return pools


def _vcpus(pools: list[Pool]) -> int | None:
    used = [pool for pool in pools if pool.nodes]
    if any(pool.choice.vcpus is None for pool in used):
        return None
    return sum((pool.choice.vcpus or 0) * pool.nodes for pool in used)


def _times(hours: float | None, rate: float | None) -> float | None:
    return None if hours is None or rate is None else hours * rate
