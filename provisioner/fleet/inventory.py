"""Says what runs in a project, from one listing of its clusters and their labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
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
from provisioner.resources.existing.by_label import VisitingPool, visiting_pools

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
class ListedPool(ListedCluster):
    """A run's pool in an existing cluster, whose own figures leave this pool's out."""

    cluster: str


@dataclass(frozen=True)
class Inventory:
    project: str
    clusters: list[ListedCluster]
    # With any of these, clusters may be missing from the list.
    missing_zones: tuple[str, ...]
    pools: Sequence[ListedPool] = ()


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
    visiting = (one for one in visiting_pools(listing.clusters) if one.labels.get(labels.RUN))
    pools = [describe_pool(one, now) for one in visiting]
    pools.sort(key=lambda one: (-(one.age or 0), one.name))
    return Inventory(project, clusters, listing.missing_zones, pools)


def describe(cluster: GkeCluster, now: float) -> ListedCluster:
    found, created_at = cluster.labels, cluster.created_at
    ours = bool(found.get(labels.RUN) and found.get(labels.TOKEN))
    expires_at = labels.expiry(found) if ours else None
    age = None if created_at is None else max(now - created_at, 0)
    autopilot = bool(dig(cluster.json, "autopilot", "enabled"))
    first = [] if autopilot else pools_of(cluster.json, cluster.address.location)
    present = None if autopilot else _present_pools(cluster, first)
    if present:
        visitors = {one.pool.name for one in visiting_pools([cluster])}
        present = [p for p in present if p.name not in visitors or _may_differ_from_first_size(p)]
    machines = Counter[str]()
    for pool in first if present is None else present:
        machines[pool.choice.machine] += pool.nodes
    why_no_cost = _why_no_cost(cluster, present)
    vcpu_hours = cost = None
    if age is not None and present is not None:
        used = [(pool, pool.nodes * _hours(pool, age, now)) for pool in present if pool.nodes]
        vcpu_hours = _total((pool.choice.vcpus, hours) for pool, hours in used)
        parts = [(CLUSTER_FEE, age / 3600), *((node_price(pool), hours) for pool, hours in used)]
        cost = None if why_no_cost else _total(parts)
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
        vcpu_hours=vcpu_hours,
        estimated_cost=cost,
        why_no_cost=why_no_cost,
    )


def describe_pool(found: VisitingPool, now: float) -> ListedPool:
    marks, pool = found.labels, found.asked
    created_at, expires_at = labels.created_at(marks), labels.expiry(marks)
    age = None if created_at is None else max(now - created_at, 0)
    vcpu_hours = cost = None
    why_no_cost: str | None = "GKE does not say how many nodes it has now"
    if not _may_differ_from_first_size(pool):
        why_no_cost = f"no price for {pool.choice.supply}" if node_price(pool) is None else None
        if age is not None:
            hours = pool.nodes * age / 3600
            vcpu_hours = _total([(pool.choice.vcpus, hours)])
            cost = _total([(node_price(pool), hours)])
    return ListedPool(
        name=pool.name,
        location=found.address.location,
        state=found.pool.status,
        ours=True,
        run_id=marks[labels.RUN],
        owner=marks.get(labels.OWNER),
        spare=False,
        autopilot=False,
        machines={pool.choice.machine: pool.nodes} if pool.nodes else {},
        age=age,
        time_left=None if expires_at is None else expires_at - now,
        vcpu_hours=vcpu_hours,
        estimated_cost=cost,
        why_no_cost=why_no_cost,
        cluster=found.cluster.address.name,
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


def _why_no_cost(cluster: GkeCluster, pools: list[Pool] | None) -> str | None:
    if dig(cluster.json, "autopilot", "enabled"):
        return "Autopilot bills by the Pod"
    if dig(cluster.json, "releaseChannel", "channel") == "EXTENDED":
        return "the extended channel's fee depends on the version"
    if pools is None:
        return "GKE does not say how many nodes each pool has now"
    unpriced = (pool for pool in pools if pool.nodes and node_price(pool) is None)
    return next((f"no price for {pool.choice.supply}" for pool in unpriced), None)


def _hours(pool: Pool, cluster_age: float, now: float) -> float:
    """A pool that was created on its own may be hours younger than its cluster, as on a spare."""
    created_at = labels.created_at(pool.config.get("resourceLabels", {}))
    age = cluster_age if created_at is None else min(max(now - created_at, 0), cluster_age)
    return age / 3600


def _total(parts: Iterable[tuple[float | None, float]]) -> float | None:
    """Add up rates times hours. One unknown rate makes the total unknown."""
    total = 0.0
    for rate, hours in parts:
        if rate is None:
            return None
        total += rate * hours
    return total
