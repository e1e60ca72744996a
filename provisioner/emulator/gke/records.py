"""What the emulated GKE remembers about clusters and operations. Times are clock times."""

from __future__ import annotations

import json
import re
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from provisioner.emulator.compute.zones import cpus_of
from provisioner.emulator.gke.identity import Identity
from provisioner.emulator.locations import covers
from provisioner.emulator.scenario.base import ClusterRule
from provisioner.emulator.wire import Json


class Draws(NamedTuple):
    """The random quantiles that fix each duration of one cluster."""

    create: float
    failure: float
    evidence: float
    visibility: float
    delete: float
    other: float


@dataclass(frozen=True)
class Pool:
    name: str
    zones: tuple[str, ...]
    nodes_per_zone: int
    machine_type: str
    accelerators: tuple[str, ...]
    spot: bool
    max_pods: int
    body: Json
    version: str = ""

    @property
    def config(self) -> Json:
        config: Json = self.body.get("config", {})
        return config

    @property
    def nodes(self) -> int:
        return self.nodes_per_zone * len(self.zones)

    @property
    def node_cpus(self) -> int:
        return cpus_of(self.machine_type)

    @property
    def disk_type(self) -> str:
        """The default is Hyperdisk from the fourth generation on, as in GKE's autoscaler."""
        new = re.match(r"[a-z][4-9]|a3-ultra|ct6|tpu|.*-metal", self.machine_type)
        usual = "hyperdisk-balanced" if new else "pd-balanced"
        return str(self.config.get("diskType") or usual)


@dataclass(frozen=True)
class Problem:
    """Why an operation fails."""

    message: str
    code: str = "INTERNAL"  # The canonical status name.
    condition: str | None = None  # GKE's own code, for the few causes that have one.


@dataclass(frozen=True)
class InstanceError:
    """A failed attempt by Compute to make a node."""

    code: str
    message: str
    at: float


@dataclass
class Addresses:
    """Where a cluster is in Compute's networks. `network` and `subnet` are paths."""

    network: str = ""
    subnet: str = ""
    nodes: str = ""
    pods: str = ""
    services: str = ""
    node_tag: str = ""
    new_ranges: dict[str, str] = field(default_factory=dict)  # Those that it adds, by use.


@dataclass(eq=False)
class Cluster:
    """One cluster, and the times at which it changed. The emulator updates it in place."""

    project: str
    location: str
    name: str
    labels: dict[str, str]
    body: Json = field(repr=False)  # The `cluster` of its create request.
    version: str = field(repr=False)
    channel: str = field(repr=False)
    zones: tuple[str, ...] = field(repr=False)
    pools: tuple[Pool, ...] = field(repr=False)
    # The ranges to make, by use (pods, services, nodes or master). One may be a size, as in /14.
    requested_ranges: dict[str, str] = field(repr=False)
    addresses: Addresses = field(default_factory=Addresses, repr=False)
    # What its controllers have made, by the plural name of the kind.
    kubernetes_objects: dict[str, list[Json]] = field(default_factory=dict, repr=False)
    id: str = field(default="", repr=False)
    status: str = "PROVISIONING"
    created_at: float = 0
    ready_at: float | None = None
    delete_accepted_at: float | None = None  # The latest, where a delete failed and was repeated.
    gone_at: float | None = None
    visible_at: float = field(default=0, repr=False)
    draws: Draws = field(default=Draws(*[0.5] * 6), repr=False)
    operation: Operation | None = field(default=None, repr=False)  # The running one.
    problem: Problem | None = field(default=None, repr=False)
    control_plane_away: bool = field(default=False, repr=False)
    instance_errors: dict[str, InstanceError] = field(default_factory=dict, repr=False)  # By group.
    rendered: Json | None = field(default=None, repr=False)  # Cached until a change.

    @property
    def autopilot(self) -> bool:
        return bool(self.body.get("autopilot", {}).get("enabled"))

    @property
    def cpus(self) -> int:
        return sum(pool.node_cpus * pool.nodes for pool in self.pools)

    @property
    def network(self) -> str:
        return str(self.body.get("network") or "default").rpartition("/")[2]

    @property
    def subnetwork(self) -> str:
        if self.ip_policy.get("createSubnetwork"):
            named = self.ip_policy.get("subnetworkName")
            return str(named or f"gke-{self.name}-subnet-{self.id[:8]}")
        return str(self.body.get("subnetwork") or self.network).rpartition("/")[2]

    @property
    def ip_policy(self) -> Json:
        return dict(self.body.get("ipAllocationPolicy", {}))

    @property
    def uses_routes(self) -> bool:
        return bool(self.ip_policy.get("useRoutes"))

    @property
    def private_nodes(self) -> bool:
        return bool(
            self.body.get("privateClusterConfig", {}).get("enablePrivateNodes")
            or self.body.get("networkConfig", {}).get("defaultEnablePrivateNodes")
        )

    @property
    def identity(self) -> Identity:
        return Identity(self.id)

    @property
    def first_instance(self) -> str:
        """The path of the VM that stands for all of its nodes, as the user of disks and subnets."""
        name = f"gke-{self.name[:20]}-{self.id[:8]}-0000"
        return f"projects/{self.project}/zones/{self.zones[0]}/instances/{name}"

    @property
    def label_fingerprint(self) -> str:
        return f"{zlib.crc32(json.dumps(self.labels, sort_keys=True).encode()):08x}"

    def matches(self, rule: ClusterRule) -> bool:
        return covers(rule.location, self.location) and self.name.startswith(rule.name_prefix)

    def range_name(self, use: str) -> str:
        """Return the name of the secondary range that GKE makes for pods or services."""
        return f"gke-{self.name}-{use}-{self.id[:8]}"

    def node_prefix(self, pool: Pool, zone: str) -> str:
        """Return the stem that a pool's instance group and nodes share in one zone."""
        unique = zlib.crc32(f"{self.id}/{pool.name}/{zone}".encode())
        return f"gke-{self.name[:20]}-{pool.name[:15]}-{unique:08x}"

    def instance_group(self, pool: Pool, zone: str) -> str:
        group = f"{self.node_prefix(pool, zone)}-grp"
        return f"projects/{self.project}/zones/{zone}/instanceGroupManagers/{group}"


@dataclass(eq=False)
class Operation:
    name: str
    type: str
    cluster: Cluster
    started_at: float
    ended_at: float | None = None
    problem: Problem | None = None  # Before the end, it shows only in conditions.
    rendered: Json | None = None
