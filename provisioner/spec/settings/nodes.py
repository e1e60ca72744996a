"""Defines the keys that describe nodes, for the default pool and for further ones."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from provisioner.nested import dig
from provisioner.spec.reading.keys import drop_misplaced
from provisioner.spec.reading.section import CommaList, Item, ListOf, Section, listed
from provisioner.spec.reading.tree import Faults, Node
from provisioner.spec.values.api_types import paths_of
from provisioner.spec.values.locations import ANY_ZONE, NodeZone, is_location
from provisioner.spec.values.machines import topology_chips, tpu_chips
from provisioner.spec.values.names import (
    KUBERNETES_KEY,
    KUBERNETES_VALUE,
    Metadata,
    NodeLabels,
    Tag,
    pairs,
)
from provisioner.spec.values.passthrough import NodePoolFields
from provisioner.spec.values.scalars import (
    DNS_LABEL,
    Flag,
    Gigabytes,
    Version,
    matching,
    one_of,
    within,
)

MAX_FALLBACKS = 20
MAX_NODES = 15000

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Driver = Literal["default", "latest", "disabled"]
NodeCount = Annotated[int, within(0, MAX_NODES)]
MachineType = Annotated[
    str, matching(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)+", "a machine type, such as e2-standard-4")
]
DiskType = Annotated[
    str, matching(r"(?:pd|hyperdisk)-[-a-z]+", "a disk type, such as pd-balanced or pd-ssd")
]
ImageType = Annotated[str, matching(r"[a-z]\w*", "an image type, such as cos_containerd")]
Account = Annotated[str, matching(r"default|[-\w.+]+@[-\w.]+", "a service account's address")]
# A flag's value, or gcloud's affinity `specific`, has the form of a name but is not meant as one.
Reservation = Annotated[
    str,
    matching(
        r"(?!(?:true|yes|on|false|no|off|specific)$)"
        rf"(?:projects/[-\w.:]+/reservations/)?{DNS_LABEL}(?:/reservation\w+/{DNS_LABEL}){{0,2}}",
        "any, none or a reservation's name",
    ),
]
Topology = Annotated[
    str, matching(r"[1-9]\d{0,2}(?:x[1-9]\d{0,2}){1,2}", "a topology, such as 4x4 or 2x2x4")
]
Scope = Annotated[
    str, matching(r"(?:https://\S+/)?[a-z][-\w.]*", "an OAuth scope, such as cloud-platform")
]


class Taint(Section):
    """A node taint, also written `key=value:NoSchedule`."""

    example: ClassVar[str] = "a taint such as dedicated=test:NoSchedule"

    key: Annotated[str, matching(KUBERNETES_KEY, "a taint's key", keep_case=True)]
    value: Annotated[str, matching(KUBERNETES_VALUE, "a taint's value", keep_case=True)] = ""
    effect: Annotated[Effect, one_of(Effect, "a taint's effect")]

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        pattern = r"(?P<key>[^=:]*)(?:=(?P<value>[^:]*))?:(?P<effect>.*)"
        if isinstance(node.value, str) and (parts := re.fullmatch(pattern, node.value)):
            return node.with_value(
                {key: node.with_value(x) for key, x in parts.groupdict("").items()}
            )
        return node


class Accelerator(Section):
    """GPUs on each node, also written as a bare type or as `type=nvidia-l4,count=2`."""

    example: ClassVar[str] = "an accelerator such as {type: nvidia-l4, count: 1}"

    type: Annotated[str, matching(DNS_LABEL, "an accelerator type, such as nvidia-l4")]
    count: Annotated[int, within(1, 64)] = 1
    gpu_driver_version: Annotated[Driver, one_of(Driver, "a driver")] | None = None
    gpu_partition_size: Annotated[str, matching(r"\dg\.\d+gb", "a size like 1g.5gb")] | None = None

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        if not isinstance(node.value, str):
            return node
        return node.with_value(pairs(node) if "=" in node.value else {"type": node})


class Autoscaling(Section):
    """The autoscaler's bounds: nodes per zone, or with `total_`, nodes in all zones."""

    example: ClassVar[str] = "bounds such as {min: 1, max: 5}"

    min: NodeCount = 0
    max: Annotated[int, within(1, MAX_NODES)] | None = None
    total_min: NodeCount = 0
    total_max: Annotated[int, within(1, MAX_NODES)] | None = None

    def faults(self) -> Faults:
        in_total = self.total_min or self.mentions("total_max")
        low, high = ("total_min", "total_max") if in_total else ("min", "max")
        least, most = getattr(self, low), getattr(self, high)
        if in_total and (self.min or self.mentions("max")):
            yield self.where(), "takes min and max, or total_min and total_max. Keep one pair."
        elif not self.mentions(high):
            example = "bounds such as {total_min: 1, total_max: 5}" if in_total else self.example
            yield self.where(), f"{high} is missing. Expected {example}."
        elif most and least > most:
            yield self.where(low), f"{least} is more than {high}, which is {most}."


class NodeKeys(Section):
    """The keys that a pool and its fallbacks share. None leaves a setting to its default."""

    machine_type: MachineType | None = None
    """The default is e2-medium."""
    num_nodes: NodeCount | None = None
    """Nodes in each zone. The default is 3, kept within the autoscaler's bounds."""
    image_type: ImageType | None = None
    """Such as cos_containerd, ubuntu_containerd or windows_ltsc_containerd."""
    disk_type: DiskType | None = None
    """The default is pd-balanced up to the third generation of machines, and then GKE's."""
    disk_size_gb: Gigabytes | None = None
    """The default is 100."""
    spot: Flag | None = None
    """Use Spot VMs."""
    preemptible: Flag | None = None
    """Use preemptible VMs, which last at most 24 hours."""
    reservation: Reservation | None = None
    """The name of the reservation to consume, or any, or none."""
    flex_start: Flag | None = None
    """Start with no nodes, and let pending Pods queue for up to `num_nodes` in each zone."""
    local_ssds: Annotated[int, within(0, 32)] | None = None
    """Local SSDs on each node, as gcloud's --local-ssd-count attaches them."""
    node_version: Version | None = None
    """The nodes' version, where it is older than the control plane's."""
    metadata: Metadata = Field(default={})
    """Compute Engine metadata on each node."""
    accelerators: ListOf[Accelerator] = ()
    """GPUs on each node. A machine type that has them built in implies them."""
    tpu_topology: Topology | None = None
    """The shape of a TPU slice, such as 4x4. With the machine type it sets the node count."""
    autoscaling: Autoscaling | None = None
    """Turn the autoscaler on, within these bounds."""
    max_pods_per_node: Annotated[int, within(8, 512)] | None = None
    """GKE's default is 110."""
    node_locations: CommaList[NodeZone] = ()
    """The zones that get nodes, or any: one zone of the region, trying each in turn."""
    service_account: Account | None = None
    """The nodes' identity."""
    scopes: CommaList[Scope] | None = None
    """OAuth scopes, as URLs or gcloud's short names. The default is gcloud's. [] gives none."""
    node_labels: NodeLabels = Field(default={})
    """Kubernetes labels on each node."""
    taints: CommaList[Taint] = ()
    """Kubernetes taints on each node."""
    tags: CommaList[Tag] | None = None
    """Network tags, for firewall rules. A further pool inherits the profile's, unless it has []."""
    auto_repair: Flag | None = None
    """On by default."""
    auto_upgrade: Flag | None = None
    """On by default."""
    node_pool: NodePoolFields = Field(default={})
    """Any other field of the API's NodePool."""

    @property
    def any_zone(self) -> bool:
        return ANY_ZONE in self.node_locations

    @property
    def zones(self) -> tuple[str, ...]:
        """The zones that `node_locations` names. It names none with `any`."""
        return () if self.any_zone else self.node_locations

    @property
    def named_reservation(self) -> str | None:
        return None if self.reservation in ("any", "none") else self.reservation

    @property
    def slice_nodes(self) -> int | None:
        """How many nodes make up `tpu_topology`, or None without one or without TPUs."""
        chips = tpu_chips(self.machine_type)
        return topology_chips(self.tpu_topology) // chips if self.tpu_topology and chips else None

    def passed_config(self, field: str) -> Any:
        """Return a field of the API's NodeConfig that is passed through, or None."""
        return dig(self.node_pool, "config", field)

    @classmethod
    def advise_misplaced(cls, key: str) -> str:
        if advice := super().advise_misplaced(key):
            return advice
        paths = paths_of(key)
        return f"It is a field of the API: write it at {' or '.join(paths)}." if paths else ""

    def declared(self) -> dict[str, Any]:
        """Return the keys that the spec gives a value."""
        values = {key: self.__dict__[key] for key in self.model_fields_set}
        # An empty list counts where it is not the default, as for `authorized_networks`.
        fields = type(self).model_fields
        return {
            k: v for k, v in values.items() if v not in ((), {}, None) or v != fields[k].default
        }


class Fallback(NodeKeys):
    """An entry of `fallbacks`: a machine type, or node keys that lie over the pool's."""

    example: ClassVar[str] = "a machine type, or node keys such as {spot: false}"

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        if is_location(node.word):
            node.refuse(f"{node} is a location. Put it in retry_locations, or in node_locations.")
        if not isinstance(node.value, dict):
            return node.with_value({"machine_type": node}) if isinstance(node.value, str) else node
        if not (node.value or node.unset):
            node.refuse(f"is empty. Expected {cls.example}.")
        for key, problem in _NOT_IN_A_FALLBACK.items():
            node = drop_misplaced(node, [key], problem)
        return node

    @property
    def is_whole(self) -> bool:
        """Whether it has keys, and none of their values was refused."""
        return bool(self.model_fields_set) and self._origins.keys() <= {"", *self.model_fields_set}

    def content(self) -> dict[str, Any]:
        # A key at its default counts too, since it undoes the pool's value.
        return {key: getattr(self, key) for key in self.model_fields_set}


_NOT_IN_A_FALLBACK = {
    "name": "a fallback keeps its pool's name. Remove this.",
    "fallbacks": "a fallback cannot have fallbacks. List them all in the pool, in order.",
    "location": "a fallback stays in its cluster's region. Use node_locations or retry_locations.",
}


class NodeSettings(NodeKeys):
    """The settings of one pool."""

    fallbacks: Annotated[tuple[Item[Fallback], ...], listed(commas=True, most=MAX_FALLBACKS)] = ()
    """What to try next in a stockout: machine types, or node keys. Each lies over the pool."""

    @property
    def has_choices(self) -> bool:
        return bool(self.fallbacks) or self.any_zone


class NodePool(NodeSettings):
    """A pool beside the default one."""

    example: ClassVar[str] = "a pool such as {name: gpu, machine_type: g2-standard-4}"

    name: Annotated[
        str, matching(r"[a-z](?:[-a-z0-9]{0,37}[a-z0-9])?", "a name of up to 39 of a-z, 0-9 and -")
    ]

    @classmethod
    def advise_misplaced(cls, key: str) -> str:
        if key.startswith("retry_") or key in ("shuffle", "hedge_after", "max_parallel"):
            return "Set it in the profile, where it holds for every pool."
        return super().advise_misplaced(key)
