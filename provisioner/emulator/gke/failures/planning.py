"""Plans how a create fails: when, in which words, and what becomes of its machines."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from provisioner.emulator.gke.failures.kinds import (
    EXHAUSTED,
    GROUP,
    HOSTS_QUEUED,
    KINDS,
    QUEUED,
    SLICE_QUEUED,
    TRY_THESE_ZONES,
)
from provisioner.emulator.gke.records import Cluster, Pool, Problem
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.model import CreateFailure, Durations
from provisioner.emulator.wire import ApiError, project_number


@dataclass(frozen=True)
class PlannedFailure:
    """How one create will fail. Its times are emulated seconds from the start."""

    takes: float
    problem: Problem
    recovers: bool = False
    shows_after: float = 0
    conditions_show: bool = False
    # The instance groups that lack machines, each with the code and message that it will list.
    starved: dict[str, tuple[str, str] | None] = field(default_factory=dict)
    machines: int = 0  # How many each of those gets all the same.
    machines_after: float | None = None  # When they get the rest.
    nodes_register: bool = True


# Autopilot has no pools of the user's, but it can run out of machines all the same.
_AUTOPILOT_POOL = Pool("default-pool", (), 1, "e2-small", (), False, 32, {})


def affected_pools(
    rule: CreateFailure, cluster: Cluster, alone: Pool | None = None
) -> list[tuple[Pool, str]]:
    """Return each pool and zone to which the rule applies, of the cluster or of a pool `alone`."""
    creating = "pools" if alone else "clusters"
    if not cluster.name.startswith(rule.name_prefix) or rule.only not in (None, creating):
        return []
    needs_nodes = KINDS[rule.kind].instance_error or rule.kind == "silent_stockout"
    pools = [alone] if alone else cluster.pools or [replace(_AUTOPILOT_POOL, zones=cluster.zones)]
    return [
        (pool, zone)
        for pool in pools
        if not needs_nodes or pool.nodes_per_zone > (rule.machines or 0)
        if _concerns(rule, pool)
        for zone in pool.zones_matching(rule)
    ]


def _concerns(rule: CreateFailure, pool: Pool) -> bool:
    """Tell whether this kind of failure can strike the pool. A stockout spares reserved VMs."""
    if rule.kind == "full_reservation":
        return pool.reservation is not None
    stockout = rule.kind.endswith("stockout") or rule.kind == "late_capacity"
    return not (stockout and pool.reservation) or rule.purchase == "reservation"


def plan_failure(
    rule: CreateFailure,
    cluster: Cluster,
    alone: Pool | None,
    durations: Durations,
    **figures: object,
) -> PlannedFailure:
    """Return how the create will fail, or raise if it is refused. `figures` go into the text."""
    kind, draws = KINDS[rule.kind], (alone or cluster).draws
    if rule.zones_with_capacity and kind.instance_error == EXHAUSTED:
        figures["suggested"] = ", ".join(rule.zones_with_capacity)
        kind = replace(
            kind,
            message=f"Google Compute Engine: {GROUP}[GCE_STOCKOUT]: {TRY_THESE_ZONES}",
            refusal=None,
            instance_error=("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", TRY_THESE_ZONES),
        )
    takes = (rule.after or getattr(durations, kind.duration)).at(draws.failure)
    places = affected_pools(rule, cluster, alone)
    first = places[0][0]
    if first.tpus and rule.kind in ("slow_stockout", "late_capacity"):
        # A request for TPUs waits in a queue, which is not known to list errors.
        words = (SLICE_QUEUED if first.topology else HOSTS_QUEUED) + QUEUED
        kind = replace(kind, message=words, condition=None, instance_error=None)

    def fill(template: str, pool: Pool, zone: str) -> str:
        fields = _template_fields(cluster, alone, pool, zone, takes)
        running = min(rule.machines or 0, pool.nodes_per_zone)
        counts = {"running": running, "missing": pool.nodes_per_zone - running}
        return template.format_map(fields | counts | figures)

    if kind.usually_refused if rule.refused is None else rule.refused:
        text = rule.message or fill(kind.refusal or kind.message, *places[0])
        raise ApiError(kind.http_status, text)
    # With `compute_shows`, a failure that is not Compute's shows a stockout as its cause.
    shown = kind.instance_error or (EXHAUSTED if rule.compute_shows else None)
    shown = None if rule.compute_shows is False else shown
    starves = kind.starves or shown or rule.machines is not None
    return PlannedFailure(
        takes=takes,
        problem=Problem(rule.message or fill(kind.message, *places[0]), kind.code, kind.condition),
        recovers=rule.kind == "late_capacity",
        shows_after=min(takes, durations.compute_shows.at(draws.evidence)),
        conditions_show=rule.conditions_show,
        starved={
            cluster.instance_group(pool, zone): shown and (shown[0], fill(shown[1], pool, zone))
            for pool, zone in places
            if starves
        },
        machines=rule.machines or 0,
        machines_after=rule.machines_after.at(draws.other) if rule.machines_after else None,
        nodes_register=bool(starves),
    )


def _template_fields(
    cluster: Cluster, alone: Pool | None, pool: Pool, zone: str, elapsed: float
) -> dict[str, object]:
    cpus = sum(one.node_cpus * one.nodes for one in ([alone] if alone else cluster.pools))
    minutes, seconds = divmod(elapsed, 60)
    return {
        "target": "node pool" if alone else "cluster",
        "verb": "update" if alone else "create",
        "project": cluster.project,
        "number": project_number(cluster.project),
        "id": cluster.id[:20],
        "zone": zone,
        "region": region_of(zone),
        "network": cluster.network,
        "subnetwork": cluster.subnetwork,
        "pool": pool.name,
        "group": f"{cluster.node_prefix(pool, zone)}-grp",
        "reservation": pool.reservation,
        "lacks": pool.nodes_per_zone,
        "machine_type": pool.machine_type,
        "nodes": pool.nodes_per_zone,
        "instance": f"{cluster.node_prefix(pool, zone)}-0000",
        "elapsed": f"{minutes:.0f}m{seconds:.3f}s".removeprefix("0m"),
        "scope": "regional",
        "where": f"in region {region_of(zone)}",
        "resource": "CPUS",
        "needed": cpus,
        "short": cpus,
        "limit": 0,
        "available": 0,
    }
