"""What the emulated GKE remembers about node pools and their instance groups."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from provisioner.emulator.compute.accelerators import TPUS, Tpus
from provisioner.emulator.compute.zones import cpus_of
from provisioner.emulator.gke.records.outcomes import MEDIANS, Draws, Problem
from provisioner.emulator.locations import covers
from provisioner.emulator.scenario.pools import MachineRule, Purchase
from provisioner.emulator.wire import Json


@dataclass(frozen=True)
class InstanceError:
    """A failed attempt by Compute to make a node."""

    code: str
    message: str
    at: float


@dataclass(eq=False)
class Group:
    """The instance group that holds a pool's VMs in one zone."""

    path: str
    created_at: float
    size: int = 0  # How many VMs it should have.
    machines: int = 0  # How many run.
    nodes: int = 0  # How many have registered with Kubernetes.
    with_devices: int = 0  # How many of those have made their GPUs or TPUs allocatable.
    first_number: int = 0  # VMs are numbered from here, so that recreated ones have new names.
    error: InstanceError | None = None

    def vm_names(self, count: int) -> list[str]:
        stem = self.path.rpartition("/")[2].removesuffix("-grp")
        return [f"{stem}-{self.first_number + index:04d}" for index in range(count)]


@dataclass(eq=False)
class Pool:
    """One node pool, and the clock times at which it changed. The emulator updates it in place."""

    name: str
    zones: tuple[str, ...]
    nodes_per_zone: int
    machine_type: str
    accelerators: tuple[str, ...]
    spot: bool
    max_pods: int = field(repr=False)
    body: Json = field(repr=False)  # The NodePool of its create request, with later updates.
    version: str = field(default="", repr=False)
    # It is 0 for a pool of the cluster's own create. Later pools count from 1.
    serial: int = field(default=0, repr=False)
    status: str | None = None  # None while it shares the status of the cluster that it came with.
    created_at: float = 0
    ready_at: float | None = None
    delete_accepted_at: float | None = None
    gone_at: float | None = None
    updates: int = field(default=0, repr=False)
    recreations: int = field(default=0, repr=False)  # How often an update replaced its nodes.
    added_taints: tuple[Json, ...] = field(default=(), repr=False)  # By GKE, for accelerators.
    groups: dict[str, Group] = field(default_factory=dict, repr=False)  # By zone.
    draws: Draws = field(default=MEDIANS, repr=False)
    problem: Problem | None = field(default=None, repr=False)

    @property
    def config(self) -> Json:
        config: Json = self.body.get("config", {})
        return config

    @property
    def labels(self) -> dict[str, str]:
        """The resource labels that a client gave it."""
        return dict(self.config.get("resourceLabels", {}))

    @property
    def taints(self) -> list[Json]:
        given = self.config.get("taints", [])
        keys = {taint.get("key") for taint in given}
        return [*given, *(taint for taint in self.added_taints if taint["key"] not in keys)]

    @property
    def gpus(self) -> dict[str, int]:
        """The cards of each node, by type."""
        declared = self.config.get("accelerators", ())
        return {one["acceleratorType"]: int(one.get("acceleratorCount", 1)) for one in declared}

    @property
    def tpus(self) -> Tpus | None:
        return TPUS.get(self.machine_type)

    @property
    def topology(self) -> str:
        """The topology of a multi-host TPU slice, which is otherwise empty."""
        return str(self.body.get("placementPolicy", {}).get("tpuTopology", ""))

    @property
    def nodes(self) -> int:
        """How many nodes it should have."""
        return self.nodes_per_zone * len(self.zones)

    @property
    def machines(self) -> int:
        """How many of its VMs run, and so are billed."""
        return sum(group.machines for group in self.groups.values())

    @property
    def node_cpus(self) -> int:
        return cpus_of(self.machine_type)

    @property
    def disk_type(self) -> str:
        """The default is Hyperdisk from the fourth generation on, as in GKE's autoscaler."""
        new = re.match(r"[a-z][4-9]|a3-ultra|ct6|tpu|.*-metal", self.machine_type)
        usual = "hyperdisk-balanced" if new else "pd-balanced"
        return str(self.config.get("diskType") or usual)

    @property
    def reservation(self) -> str | None:
        """The name of the specific reservation that it draws on."""
        affinity = self.config.get("reservationAffinity", {})
        if affinity.get("consumeReservationType") != "SPECIFIC_RESERVATION":
            return None
        return str(affinity["values"][0]).rpartition("/")[2]

    @property
    def purchase(self) -> Purchase:
        if self.config.get("flexStart"):
            return "flex_start"
        if self.spot:
            return "spot" if self.config.get("spot") else "preemptible"
        return "reservation" if self.reservation else "on_demand"

    def zones_matching(self, rule: MachineRule) -> list[str]:
        """Return its zones that the rule covers. The caller checks the cluster's name."""
        matches = (
            self.name.startswith(rule.pool)
            and rule.machine_type in (None, self.machine_type)
            and rule.accelerator in (None, *self.accelerators)
            and rule.spot in (None, self.spot)
            and (rule.purchase is None or rule.purchase == self.purchase)
        )
        return [zone for zone in self.zones if matches and covers(rule.location, zone)]
