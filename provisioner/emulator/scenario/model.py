"""Defines the keys of a scenario. Durations are emulated time unless marked as clock time."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from provisioner.emulator.scenario.base import (
    CallPattern,
    ClusterRule,
    Count,
    Location,
    Model,
    Place,
    Rule,
    Seconds,
    Span,
    Throttle,
)
from provisioner.emulator.scenario.compute import Compute, Leftovers, Quota, ZoneOffer
from provisioner.emulator.scenario.pools import MachineRule, Pools, Reservation

FailureKind = Literal[
    "stockout",
    "slow_stockout",
    "silent_stockout",
    "late_capacity",
    "full_reservation",
    "apiserver_unhealthy",
    "nodes_not_registered",
    "quota",
    "ip_space",
    "permission",
    "unsupported_machine_type",
    "internal",
    "custom",
]
MaintenanceKind = Literal["repair", "upgrade"]


Version = Annotated[str, Field(pattern=r"^\d+\.\d+\.\d+-gke\.\d+$")]


class Durations(Model):
    create: Span = Span(min=150, median=330, max=540)
    delete: Span = Span(min=180, max=240)
    relabel: Span = Span(min=2, max=5)
    fast_stockout: Span = Span(min=15, max=56)
    slow_stockout: Span = Span(min=2100, max=2400)
    late_capacity: Span = Span(min=600, max=1800)
    failed_bringup: Span = Span(min=660, max=1800)
    other_failure: Span = Span(min=14, max=73)
    compute_shows: Span = Span(min=120, max=240)
    first_vm: Span = Span(min=28, median=54, max=84)
    first_vm_peered: Span = Span(min=149, median=155, max=249)
    next_vm: Span = Span(min=0, max=0)
    node_boot: Span = Span(min=30, max=60)
    devices: Span = Span(min=45, max=75)
    pool_create: Span = Span(min=90, max=150)
    empty_pool_create: Span = Span(min=9, max=20)
    pool_delete: Span = Span(min=11, max=154)
    pool_resize: Span = Span(min=60, max=120)
    pool_update: Span = Span(min=5, max=20)
    pool_recreate: Span = Span(min=180, max=360)
    pool_cancel: Span = Span(min=75, max=75)
    network_create: Span = Span(min=22, max=23)
    network_delete: Span = Span(min=11, max=21)
    subnet_create: Span = Span(min=12, max=21)
    subnet_delete: Span = Span(min=12, max=21)
    router_create: Span = Span(min=11, max=11)
    compute_other: Span = Span(min=3, max=11)


class CreateFailure(MachineRule):
    kind: FailureKind = "stockout"
    message: str | None = None
    refused: bool | None = None  # At once, and not through the operation. The default is by kind.
    after: Span | None = None
    only: Literal["clusters", "pools"] | None = None  # By default, creates of both.
    machines: Count | None = None  # How many VMs each starved group gets all the same.
    machines_after: Span | None = None  # When it gets the rest, though its operation fails.
    compute_shows: bool | None = None  # By default, where the kind is one of Compute's errors.
    conditions_show: bool = False
    zones_with_capacity: tuple[Location, ...] = ()  # The text of a stockout suggests them.

    @model_validator(mode="after")
    def _check_kind(self) -> CreateFailure:
        if self.kind == "custom" and not self.message:
            raise ValueError("A custom failure needs a message.")
        if self.kind == "late_capacity" and self.refused:
            raise ValueError("A create that finally gets its machines cannot be refused.")
        return self


class DeleteFailure(ClusterRule):
    pool: str | None = None  # It fails the deletes of pools with this prefix, not of clusters.
    message: str | None = None


class Maintenance(ClusterRule):
    kind: MaintenanceKind = "repair"
    after: Seconds = 0  # Counted from when the cluster is ready.
    duration: Seconds = 300
    control_plane_away: bool = False


class Fault(Rule):
    """Makes requests fail or stall. Its times are clock time, like a client's timeouts."""

    call: CallPattern
    path_contains: str = ""
    kind: Literal["error", "drop", "garbage", "delay", "hang", "drip"] = "error"
    when: Literal["before", "after"] = "before"  # Before or after the request takes effect.
    status: int = Field(default=503, ge=400, le=599)
    message: str | None = None
    reason: str | None = None  # Compute tells its errors apart by this.
    retry_after: Seconds | None = None
    delay: Seconds | None = None

    @model_validator(mode="after")
    def _check_delay(self) -> Fault:
        if self.kind == "delay" and self.delay is None:
            raise ValueError("A fault of kind delay needs `delay`, such as 5s.")
        return self


class Versions(Model):
    location: Place = "*"
    channel: Annotated[
        Literal["NONE", "RAPID", "REGULAR", "STABLE", "EXTENDED"] | None,
        BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
    ] = None  # By default, every channel and none.
    available: tuple[Version, ...] = Field(min_length=1)
    default: Version | None = None

    @model_validator(mode="after")
    def _check_default(self) -> Versions:
        if self.default and self.default not in self.available:
            raise ValueError(f"The default, {self.default}, is not among the available versions.")
        return self


class Channels(Model):
    """Settles what is not known about release channels, or differs between customers."""

    rapid_only_build: Literal["refuse", "enroll"] = "refuse"  # When the create names no channel.
    auto_repair_off: Literal["accept", "refuse"] = "accept"  # In a channel.
    allow_none: bool = True  # Only existing customers may make a cluster outside a channel.


class ExistingCluster(Model):
    project: str
    location: Location
    name: str
    labels: dict[str, str] = Field(default_factory=dict)
    pools: tuple[dict[str, Any], ...] = ()  # Further pools, as the API takes them.


class Storage(Model):
    write_limit: bool = True
    missing_buckets: tuple[str, ...] = ()


class Boskos(Model):
    projects: dict[str, tuple[str, ...]] = Field(  # By type.
        default_factory=lambda: {"gke-project": tuple(f"leased-{number}" for number in (1, 2, 3))}
    )
    reap_after: Seconds = 1800  # Clock time, like a client's heartbeats.
    clean_after: Seconds | None = None  # By default a dirty project stays dirty, and as it was.


class Health(Model):
    nodes_ready: bool = True
    crash_loop: bool = False
    max_pods: Count | None = None
    refuse_connections: bool = False


class Kubernetes(Model):
    locations: dict[Place, Health] = Field(default_factory=dict)
    endpoint: Annotated[str, Field(pattern=r"^[^/\s]+:\d+$")] | None = None
    ca_file: Path | None = None
    # Off by default: clients check a DNS endpoint against public CAs, which loopback cannot pass.
    dns_endpoint: bool = False

    @model_validator(mode="after")
    def _check_real_server(self) -> Kubernetes:
        if (self.endpoint is None) != (self.ca_file is None):
            raise ValueError("Give both endpoint and ca_file, or neither.")
        if self.ca_file and not self.ca_file.is_file():
            raise ValueError(f"ca_file {self.ca_file} is not a file.")
        return self


class Scenario(Model):
    """How the emulated cloud behaves. The default is a cloud where everything works."""

    speed: float | None = Field(default=None, gt=0)  # By default 1 in Cloud and 240 in Emulator.
    seed: int = 0
    durations: Durations = Durations()
    failures: tuple[CreateFailure, ...] = ()
    delete_failures: tuple[DeleteFailure, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    faults: tuple[Fault, ...] = ()
    quota: Quota = Quota()
    throttle: Throttle | None = None
    late_visibility: Span | None = None
    missing_zones: tuple[Location, ...] = ()
    instance_groups_while_provisioning: bool = True
    instance_groups_after: Span | None = None
    pools: Pools = Pools()
    reservations: tuple[Reservation, ...] = ()
    missing_devices: tuple[MachineRule, ...] = ()  # Their GPUs or TPUs are never allocatable.
    remove_error_clusters_after: Span | None = None
    compute_forbidden: bool = False
    project_numbers: dict[str, int] = Field(default_factory=dict)  # By id. Calls may use either.
    forbidden_projects: tuple[str, ...] = ()
    api_disabled: bool = False
    disabled_services: tuple[Annotated[str, Field(pattern=r"\.googleapis\.com$")], ...] = ()
    missing_permissions: tuple[str, ...] = ()  # Names or patterns.
    versions: tuple[Versions, ...] = ()
    channels: Channels = Channels()
    zones: dict[Place, ZoneOffer] = Field(default_factory=dict)
    ai_zones: tuple[Location, ...] = ("us-central1-ai1a",)
    subnet_busy: Span | None = None  # After a create, others on its subnet fail for this long.
    racing_relabels: Literal["accept", "refuse"] = "accept"
    clusters: tuple[ExistingCluster, ...] = ()
    compute: Compute = Compute()
    leftovers: tuple[Leftovers, ...] = ()
    boskos: Boskos = Boskos()
    storage: Storage = Storage()
    kubernetes: Kubernetes = Kubernetes()
