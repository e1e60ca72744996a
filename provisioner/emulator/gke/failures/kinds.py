"""Lists the kinds of failure, in the words that GKE has been seen to use."""

from __future__ import annotations

from dataclasses import dataclass, replace

from provisioner.emulator.scenario.model import FailureKind


@dataclass(frozen=True)
class Kind:
    duration: str  # A field of Durations.
    code: str
    message: str
    condition: str | None = None
    instance_error: tuple[str, str] | None = None
    http_status: int = 400
    refusal: str | None = None  # Replaces `message` when the create is refused at once.
    usually_refused: bool = False
    starves: bool = True  # Otherwise the VMs run, and something else is wrong.


GROUP = (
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
TRY_THESE_ZONES = (
    _INSTANCE + "A {machine_type} VM instance is currently unavailable in the {zone} zone. "
    "Consider trying your request in the {suggested} zone(s), which currently has capacity to "
    "accommodate your request."
)
_RESERVATION = "Reservation does not have enough resources for the request: "
_NONE_RESERVED = (
    _INSTANCE + "Specified reservation '{reservation}' does not have available resources for the "
    "request."
)
QUEUED = (
    " be created asynchronously once capacity is available. You can either wait for the nodes to "
    "be up, or delete the node pool and try re-creating it again later."
)
HOSTS_QUEUED = "{missing} nodes cannot be created due to lack of capacity. The missing nodes will"
SLICE_QUEUED = (
    "The nodes (managed by {group}) cannot be created now due to lack of capacity. They will"
)
_BROUGHT_UP = "All cluster resources were brought up, but: "
EXHAUSTED = ("ZONE_RESOURCE_POOL_EXHAUSTED", _NO_MACHINES)
_SLOW_STOCKOUT = Kind(
    "slow_stockout",
    "RESOURCE_EXHAUSTED",
    f"Google Compute Engine: {GROUP}[GCE_STOCKOUT]: {_NO_MACHINES}",
    condition="GCE_STOCKOUT",
    instance_error=EXHAUSTED,
    http_status=429,
    refusal=_TRY_ELSEWHERE,
)
KINDS: dict[FailureKind, Kind] = {
    # A stockout has been reported with this code, which elsewhere means "try again".
    "stockout": replace(
        _SLOW_STOCKOUT, duration="fast_stockout", code="UNAVAILABLE", message=_TRY_ELSEWHERE
    ),
    "slow_stockout": _SLOW_STOCKOUT,
    "silent_stockout": Kind("slow_stockout", "DEADLINE_EXCEEDED", f"Deploy error: {GROUP}."),
    "late_capacity": replace(_SLOW_STOCKOUT, duration="late_capacity"),
    "full_reservation": Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",
        _RESERVATION + "waiting on IG: instance {instance} is still CREATING. Last attempt error: "
        f"[CONDITION_NOT_MET] {_NONE_RESERVED}",
        instance_error=("CONDITION_NOT_MET", _NONE_RESERVED),
        http_status=429,
        refusal=_RESERVATION + 'specific reservation "{reservation}" is insufficient for node pool '
        '"{pool}" at zone "{zone}": required {nodes} and short of {lacks} VM count of machine '
        "type {machine_type}.",
        usually_refused=True,
    ),
    "apiserver_unhealthy": Kind(
        "failed_bringup",
        "DEADLINE_EXCEEDED",
        _BROUGHT_UP + 'component "kube-apiserver" from endpoint "gke-{id}" is unhealthy.',
        starves=False,
    ),
    "nodes_not_registered": Kind(
        "failed_bringup",
        "DEADLINE_EXCEEDED",
        _BROUGHT_UP + "only 0 nodes out of {nodes} have registered; cluster may be unhealthy.",
        starves=False,
    ),
    "quota": Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",
        f"Insufficient quota to satisfy the request: {GROUP}[GCE_QUOTA_EXCEEDED]: {_NO_QUOTA}",
        condition="GCE_QUOTA_EXCEEDED",
        instance_error=("QUOTA_EXCEEDED", _NO_QUOTA),
        http_status=403,
        refusal='Insufficient {scope} quota to satisfy request: resource "{resource}": request '
        "requires '{needed}.0' and is short '{short}.0'. project has a quota of '{limit}.0' with "
        "'{available}.0' available.",
        usually_refused=True,
    ),
    "ip_space": Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",
        f"Requested resource is exhausted: {GROUP}[IP_SPACE_EXHAUSTED]: {_NO_ADDRESSES}",
        instance_error=("IP_SPACE_EXHAUSTED", _NO_ADDRESSES),
        refusal='The network "{network}" does not have available private IP space in 10.0.0.0/8 '
        "to reserve a /14 block for pods.",
    ),
    "permission": Kind(
        "other_failure",
        "RESOURCE_EXHAUSTED",  # GKE too gives this misleading code.
        f"Google Compute Engine: {GROUP}[PERMISSIONS_ERROR]",
        http_status=403,
        refusal='Required "container.clusters.{verb}" permission(s) for "projects/{number}".',
        usually_refused=True,
    ),
    "unsupported_machine_type": Kind(
        "other_failure",
        "INVALID_ARGUMENT",
        'Invalid machine type "{machine_type}" in zone "{zone}": GCE_NOT_FOUND',
        usually_refused=True,
    ),
    "internal": Kind(
        "other_failure",
        "INTERNAL",
        "Failed to create {target}",
        http_status=500,
        refusal="Internal error encountered.",
        starves=False,
    ),
    "custom": Kind("other_failure", "UNKNOWN", "", starves=False),
}
