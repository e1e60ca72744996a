"""Plans how a create fails, in the words that GKE has been seen to use."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from provisioner.emulator.gke.records import Cluster, Pool, Problem
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.model import CreateFailure, Durations, FailureKind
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


@dataclass(frozen=True)
class _Kind:
    duration: str  # A field of Durations.
    code: str
    message: str
    condition: str | None = None
    instance_error: tuple[str, str] | None = None
    http_status: int = 400
    refusal: str | None = None  # Replaces `message` when the create is refused at once.
    usually_refused: bool = False
    starves: bool = True  # Otherwise the VMs run, and something else is wrong.


_GROUP = (
    "Not all instances running in IGM after {elapsed}. "
    "Expected {nodes}, running {running}, transitioning {missing}. Current errors: "
)
_INSTANCE = "Instance '{instance}' creation failed: "
_NO_MACHINES = (
    _INSTANCE + "The zone 'projects/{project}/zones/{zone}' does not have enough resources "
    "available to fulfill the request.  Try a different zone, or try again later."
)
_NO_ADDRESSES = (
    _INSTANCE + "IP space of 'projects/{project}/regions/{region}/subnetworks/{subnetwork}' "
    "is exhausted."
)
_NO_QUOTA = _INSTANCE + "Quota '{resource}' exceeded.  Limit: {limit}.0 {where}."
_TRY_ELSEWHERE = (
    "Try a different location, or try again later: Google Compute Engine does not have enough "
    "resources available to fulfill request: {zone}."
)
_TRY_THESE_ZONES = (
    _INSTANCE + "A {machine_type} VM instance is currently unavailable in the {zone} zone. "
    "Consider trying your request in the {suggested} zone(s), which currently has capacity to "
    "accommodate your request."
)
_BROUGHT_UP = "All cluster resources were brought up, but: "
_EXHAUSTED = ("ZONE_RESOURCE_POOL_EXHAUSTED", _NO_MACHINES)
_SLOW_STOCKOUT = _Kind(
    "slow_stockout",
    "RESOURCE_EXHAUSTED",
    f"Google Compute Engine: {_GROUP}[GCE_STOCKOUT]: {_NO_MACHINES}",
    condition="GCE_STOCKOUT",
    instance_error=_EXHAUSTED,
    http_status=429,
    refusal=_TRY_ELSEWHERE,
)
_KINDS: dict[FailureKind, _Kind] = {
    # A stockout has been reported with this code, which elsewhere means "try again".
    "stockout": replace(
        _SLOW_STOCKOUT, duration="fast_stockout", code="UNAVAILABLE", message=_TRY_ELSEWHERE
    ),
    "slow_stockout": _SLOW_STOCKOUT,
    "silent_stockout": _Kind("slow_stockout", "DEADLINE_EXCEEDED", f"Deploy error: {_GROUP}."),
    "late_capacity": replace(_SLOW_STOCKOUT, duration="late_capacity"),
    "apiserver_unhealthy": _Kind(
        "failed_bringup",
        "DEADLINE_EXCEEDED",
        _BROUGHT_UP + 'component "kube-apiserver" from endpoint "gke-{id}" is unhealthy.',
        starves=False,
    ),
    "nodes_not_registered": _Kind(
        "failed_bringup",
        "DEADLINE_EXCEEDED",
        _BROUGHT_UP + "only 0 nodes out of {nodes} have registered; cluster may be unhealthy.",
        starves=False,
    ),
    "quota": _Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",
        f"Insufficient quota to satisfy the request: {_GROUP}[GCE_QUOTA_EXCEEDED]: {_NO_QUOTA}",
        condition="GCE_QUOTA_EXCEEDED",
        instance_error=("QUOTA_EXCEEDED", _NO_QUOTA),
        http_status=403,
        refusal='Insufficient {scope} quota to satisfy request: resource "{resource}": request '
        "requires '{needed}.0' and is short '{short}.0'. project has a quota of '{limit}.0' with "
        "'{available}.0' available.",
        usually_refused=True,
    ),
    "ip_space": _Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",
        f"Requested resource is exhausted: {_GROUP}[IP_SPACE_EXHAUSTED]: {_NO_ADDRESSES}",
        instance_error=("IP_SPACE_EXHAUSTED", _NO_ADDRESSES),
        refusal='The network "{network}" does not have available private IP space in 10.0.0.0/8 '
        "to reserve a /14 block for pods.",
    ),
    "permission": _Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",  # GKE too gives this misleading code.
        f"Google Compute Engine: {_GROUP}[PERMISSIONS_ERROR]",
        http_status=403,
        refusal='Required "container.clusters.{verb}" permission(s) for "projects/{number}".',
        usually_refused=True,
    ),
    "unsupported_machine_type": _Kind(
        "other_failure",
        "INVALID_ARGUMENT",
        'Invalid machine type "{machine_type}" in zone "{zone}": GCE_NOT_FOUND',
        usually_refused=True,
    ),
    "internal": _Kind(
        "other_failure",
        "INTERNAL",
        "Failed to create {target}",
        http_status=500,
        refusal="Internal error encountered.",
        starves=False,
    ),
    "custom": _Kind("other_failure", "UNKNOWN", "", starves=False),
}
# Autopilot has no pools of the user's, but it can run out of machines all the same.
_AUTOPILOT_POOL = Pool("default-pool", (), 1, "e2-small", (), False, 32, {})


def affected_pools(
    rule: CreateFailure, cluster: Cluster, alone: Pool | None = None
) -> list[tuple[Pool, str]]:
    """Return each pool and zone to which the rule applies, of the cluster or of a pool `alone`."""
    creating = "pools" if alone else "clusters"
    if not cluster.name.startswith(rule.name_prefix) or rule.only not in (None, creating):
        return []
    needs_nodes = _KINDS[rule.kind].instance_error or rule.kind == "silent_stockout"
    pools = [alone] if alone else cluster.pools or [replace(_AUTOPILOT_POOL, zones=cluster.zones)]
    return [
        (pool, zone)
        for pool in pools
        if not needs_nodes or pool.nodes_per_zone > (rule.machines or 0)
        for zone in pool.zones_matching(rule)
    ]


def plan_failure(
    rule: CreateFailure,
    cluster: Cluster,
    alone: Pool | None,
    durations: Durations,
    **figures: object,
) -> PlannedFailure:
    """Return how the create will fail, or raise if it is refused. `figures` go into the text."""
    kind, draws = _KINDS[rule.kind], (alone or cluster).draws
    if rule.zones_with_capacity and kind.instance_error == _EXHAUSTED:
        figures["suggested"] = ", ".join(rule.zones_with_capacity)
        kind = replace(
            kind,
            message=f"Google Compute Engine: {_GROUP}[GCE_STOCKOUT]: {_TRY_THESE_ZONES}",
            refusal=None,
            instance_error=("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", _TRY_THESE_ZONES),
        )
    takes = (rule.after or getattr(durations, kind.duration)).at(draws.failure)
    places = affected_pools(rule, cluster, alone)

    def fill(template: str, pool: Pool, zone: str) -> str:
        fields = _template_fields(cluster, alone, pool, zone, takes)
        running = min(rule.machines or 0, pool.nodes_per_zone)
        counts = {"running": running, "missing": pool.nodes_per_zone - running}
        return template.format_map(fields | counts | figures)

    if kind.usually_refused if rule.refused is None else rule.refused:
        text = rule.message or fill(kind.refusal or kind.message, *places[0])
        raise ApiError(kind.http_status, text)
    # With `compute_shows`, a failure that is not Compute's shows a stockout as its cause.
    shown = kind.instance_error or (_EXHAUSTED if rule.compute_shows else None)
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
