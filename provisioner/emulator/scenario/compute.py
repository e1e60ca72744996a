"""Defines the keys of a scenario that concern Compute, its quota, zones and leftovers."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from provisioner.emulator.compute_kinds import KINDS
from provisioner.emulator.scenario.base import (
    CallPattern,
    ClusterRule,
    Count,
    Location,
    Model,
    Place,
    Rule,
    Throttle,
)

CPU_FAMILIES = ("N2", "N2D", "T2D", "T2A", "C2", "C2D", "C3", "M1", "M2", "M3")
_GPU_MODELS = ("A100", "A100_80GB", "L4", "P100", "P4", "T4", "V100")
_TPU_METRICS = ("TPU_LITE_DEVICE_V5", "TPU_LITE_PODSLICE_V5", "TPU_PODSLICE_V4")
REGIONAL_METRICS = (
    *("CPUS", "PREEMPTIBLE_CPUS", "E2_CPUS", "A2_CPUS"),
    *(f"{family}_CPUS" for family in CPU_FAMILIES),
    *("INSTANCES", "IN_USE_ADDRESSES", "STATIC_ADDRESSES", "DISKS_TOTAL_GB", "SSD_TOTAL_GB"),
    *(f"{kind}NVIDIA_{model}_GPUS" for kind in ("", "PREEMPTIBLE_") for model in _GPU_MODELS),
    *(f"{kind}{metric}" for kind in ("", "PREEMPTIBLE_") for metric in _TPU_METRICS),
)
PROJECT_METRICS = (
    *("CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"),
    *("NETWORKS", "SUBNETWORKS", "FIREWALLS", "ROUTERS", "ROUTES", "SNAPSHOTS"),
)
LeftoverKind = Literal[
    "disk",
    "regional_disk",
    "retained_disk",
    "attached_disk",
    "snapshot",
    "legacy_l4",
    "legacy_internal_l4",
    "l4",
    "dual_stack_l4",
    "ingress",
    "neg",
    "gateway",
    "firewall",
    "route",
]
Lookalike = Literal[
    "same_name", "old_disk", "static_volume", "user_rule", "reserved_address", "certificate"
]
_PATH = re.compile(r"projects/[^/]+/(global|regions|zones)(?:(?<=s)/[^/]+|(?<=l))/(\w+)/[^/]+")


def _metrics_among(known: tuple[str, ...]) -> AfterValidator:
    def check(limits: dict[str, int]) -> dict[str, int]:
        if unknown := [metric for metric in limits if metric not in known]:
            raise ValueError(f"{unknown[0]} is not one of {', '.join(known)}.")
        return limits

    return AfterValidator(check)


_RegionalLimits = Annotated[dict[str, Count], _metrics_among(REGIONAL_METRICS)]
_ProjectLimits = Annotated[dict[str, Count], _metrics_among(PROJECT_METRICS)]
_EVERYWHERE = BeforeValidator(lambda value: {"*": value} if isinstance(value, int) else value)


class Quota(Model):
    regional_cpus: Annotated[dict[Place, Count], _EVERYWHERE] = Field(default_factory=dict)
    project_cpus: Count | None = None
    regional: dict[Place, _RegionalLimits] = Field(default_factory=dict)
    project: _ProjectLimits = Field(default_factory=dict)
    unreported: tuple[Place, ...] = ()  # These regions give a warning in place of their quotas.
    clusters_per_location: Count = 100
    refused: bool = True


class ZoneOffer(Model):
    """What a zone has, as names or patterns. This says nothing of what is in stock."""

    status: Literal["UP", "DOWN"] = "UP"
    machine_types: tuple[str, ...] = ("*",)
    accelerators: tuple[str, ...] = ("*",)


class OperationFailure(Rule):
    """Lets an insert, patch or delete be accepted, and then fails its operation."""

    call: CallPattern
    name_prefix: str = ""
    code: str | None = None
    message: str | None = None


class ExistingResource(Model):
    path: str
    body: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_path(self) -> ExistingResource:
        match = _PATH.fullmatch(self.path)
        if not match or match[2] not in KINDS or match[1] not in KINDS[match[2]].names:
            raise ValueError(
                f"{self.path!r} is not the path of a kind of resource that the emulator serves, "
                "such as projects/demo/zones/us-central1-a/disks/data."
            )
        return self


class Compute(Model):
    default_network: bool = True
    strict_networks: bool = False
    resources: tuple[ExistingResource, ...] = ()
    failures: tuple[OperationFailure, ...] = ()
    throttle: Throttle | None = None
    concurrent_operations: Count | None = None
    unreachable: tuple[Location, ...] = ()
    page_size: int = Field(default=500, ge=1, le=500)
    # The keys below choose a behaviour where that of the real Compute or GKE is not known.
    ids_in_paths: bool = True
    nat_in_insert: bool = True
    wait_returns_early: bool = False
    request_ids: Literal["replay", "replay_unless_failed", "forget"] = "replay"
    node_tag_name_length: int = Field(default=40, ge=1)


class Leftovers(ClusterRule):
    """Makes a cluster's controllers create resources once it is ready, which then outlive it."""

    kinds: tuple[LeftoverKind, ...] = get_args(LeftoverKind)
    lookalikes: tuple[Lookalike, ...] = get_args(Lookalike)
    # Newer clusters put their id on a disk at creation. Older ones copy labels later, or never.
    disk_labels: Literal["cluster_id", "inherited", "none"] = "cluster_id"
