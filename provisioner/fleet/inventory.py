"""Says what runs in a project, from one listing of its clusters and their labels."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from provisioner.engine.deadlines import call_by
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.fleet.prices import CLUSTER_FEE, node_price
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
    why_no_cost: str | None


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
    first = [] if autopilot else pools_of(cluster.json, cluster.address.location)
    present = None if autopilot else _present_pools(cluster, first)
    machines = Counter[str]()
    for pool in first if present is None else present:
        machines[pool.choice.machine] += pool.nodes
    hours = None if age is None else age / 3600
    price, why_no_cost = _hourly_price(cluster, present)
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
        vcpu_hours=None if present is None else _times(hours, _vcpus(present)),
        estimated_cost=_times(hours, price),
        why_no_cost=why_no_cost,
    )


def _present_pools(cluster: GkeCluster, pools: list[Pool]) -> list[Pool] | None:
    """Return the pools with the nodes that they have now, or None if that cannot be told.

    GKE gives a pool's first size, and the present size only of the cluster as a whole.
    """
    if (present := cluster.json.get("currentNodeCount")) is None:
        # A failed create may have got any number of its nodes.
        return None if cluster.status == "ERROR" else pools
    if int(present) == sum(pool.nodes for pool in pools):
        return pools
    changing = [pool for pool in pools if _may_differ_from_first_size(pool)]
    steady = [pool for pool in pools if pool not in changing]
    if (rest := int(present) - sum(pool.nodes for pool in steady)) < 0 or not changing:
        # Somebody has resized a pool, and it may be any.
        steady, changing, rest = [], pools, int(present)
    if not rest:
        return steady
    alike = len({(pool.choice.machine, node_price(pool)) for pool in changing}) == 1
    return [*steady, replace(changing[0], nodes=rest)] if alike else None


def _may_differ_from_first_size(pool: Pool) -> bool:
    autoscaled = dig(pool.json, "autoscaling", "enabled")
    return bool(autoscaled) or pool.json.get("status", "RUNNING") != "RUNNING"


def _hourly_price(cluster: GkeCluster, pools: list[Pool] | None) -> tuple[float | None, str | None]:
    """Return the price of the cluster and its nodes, or else why there is none."""
    if dig(cluster.json, "autopilot", "enabled"):
        return None, "Autopilot bills by the Pod"
    if dig(cluster.json, "releaseChannel", "channel") == "EXTENDED":
        return None, "the extended channel's fee depends on the version"
    if pools is None:
        return None, "GKE does not say how many nodes each pool has now"
    total = CLUSTER_FEE
    for pool in (pool for pool in pools if pool.nodes):
        if (price := node_price(pool)) is None:
            return None, f"no price for {pool.choice.supply}"
        total += price * pool.nodes
    return total, None


def _vcpus(pools: list[Pool]) -> int | None:
    used = [pool for pool in pools if pool.nodes]
    if any(pool.choice.vcpus is None for pool in used):
        return None
    return sum((pool.choice.vcpus or 0) * pool.nodes for pool in used)


def _times(hours: float | None, rate: float | None) -> float | None:
    return None if hours is None or rate is None else hours * rate
