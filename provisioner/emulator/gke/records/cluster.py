"""What the emulated GKE remembers about clusters and operations. Times are clock times."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, field

from provisioner.emulator.gke.identity import Identity
from provisioner.emulator.gke.records.outcomes import MEDIANS, Draws, Problem
from provisioner.emulator.gke.records.pool import InstanceError, Pool
from provisioner.emulator.locations import covers
from provisioner.emulator.scenario.base import ClusterRule
from provisioner.emulator.wire import Json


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
    draws: Draws = field(default=MEDIANS, repr=False)
    operation: Operation | None = field(default=None, repr=False)  # The cluster-wide one.
    pool_operations: dict[str, Operation] = field(default_factory=dict, repr=False)  # By pool.
    pool_history: list[Pool] = field(default_factory=list, repr=False)  # Gone ones too.
    problem: Problem | None = field(default=None, repr=False)
    control_plane_away: bool = field(default=False, repr=False)
    rendered: Json | None = field(default=None, repr=False)  # Cached until a change.

    @property
    def path(self) -> str:
        return f"projects/{self.project}/zones/{self.location}/clusters/{self.name}"

    @property
    def busy(self) -> bool:
        return bool(self.operation or self.pool_operations)

    @property
    def instance_errors(self) -> dict[str, InstanceError]:
        """What Compute lists or will list for the pools of its own create, by instance group."""
        groups = (one for pool in self.pools if not pool.serial for one in pool.groups.values())
        return {group.path: group.error for group in groups if group.error}

    @property
    def autopilot(self) -> bool:
        return bool(self.body.get("autopilot", {}).get("enabled"))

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

    def changed(self) -> None:
        self.rendered = None

    def pool(self, name: str) -> Pool | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    def etag(self, pool: Pool) -> str:
        return f"{self.id[:8]}-{pool.serial:04x}-{pool.updates:04x}-{pool.nodes_per_zone:04x}"

    def matches(self, rule: ClusterRule) -> bool:
        return covers(rule.location, self.location) and self.name.startswith(rule.name_prefix)

    def range_name(self, use: str) -> str:
        """Return the name of the secondary range that GKE makes for pods or services."""
        return f"gke-{self.name}-{use}-{self.id[:8]}"

    def node_prefix(self, pool: Pool, zone: str) -> str:
        """Return the stem that a pool's instance group and nodes share in one zone."""
        unique = zlib.crc32(f"{self.id}/{pool.name}/{zone}".encode(), pool.serial)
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
    pool: Pool | None = None
    cancelled: bool = False
    ended_at: float | None = None
    problem: Problem | None = None  # Before the end, it shows only in conditions.
    rendered: Json | None = None

    @property
    def under_way(self) -> bool:
        return self.ended_at is None and not self.cancelled
