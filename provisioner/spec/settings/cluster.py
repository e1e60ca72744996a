"""Defines the keys that describe a cluster."""

from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field

from provisioner.nested import dig
from provisioner.spec.reading.keys import drop_misplaced
from provisioner.spec.reading.section import CommaList, Item, listed
from provisioner.spec.reading.tree import Node
from provisioner.spec.settings.firewall import FirewallRule
from provisioner.spec.settings.nodes import NodePool, NodeSettings
from provisioner.spec.values.components import Addons, Logging, Monitoring
from provisioner.spec.values.names import Labels
from provisioner.spec.values.passthrough import ClusterFields
from provisioner.spec.values.scalars import (
    DNS_LABEL,
    Cidr,
    Flag,
    IpRange,
    MasterRange,
    NewSubnetwork,
    Version,
    matching,
    one_of,
)

S = TypeVar("S", bound="Settings")
Channel = Literal["rapid", "regular", "stable", "extended", "none"]


def _name_or_path(what: str, pattern: str, example: str) -> BeforeValidator:
    path = rf"(?:https://[\w.]+/compute/\w+/)?projects/[-\w.:]+/{pattern}/{what}s/"
    forms = f"a {what}'s name, or projects/HOST/{example}/{what}s/NAME"
    return matching(f"(?:{path})?{DNS_LABEL}", forms)


# A flag's value has the form of a name, but is not meant as one.
ClusterName = Annotated[
    str,
    matching(
        r"(?!(?:true|yes|on|false|no|off)$)[a-z](?:[-a-z0-9]{0,38}[a-z0-9])?",
        "a cluster's name alone, such as shared-ci",
    ),
]
Network = Annotated[str, _name_or_path("network", "global", "global")]
Subnetwork = Annotated[str, _name_or_path("subnetwork", r"regions/[-\w]+", "regions/REGION")]

_AUTOPILOT_TAKES = {"node_locations", "scopes", "service_account", "tags"}
_STANDARD_ONLY = {"addons", "dataplane_v2", "network_policy", "node_pools"}
NOT_FOR_AUTOPILOT = frozenset(NodeSettings.model_fields) - _AUTOPILOT_TAKES | _STANDARD_ONLY
# Further pools inherit these keys, or they would run as another identity or miss a firewall rule.
SHARED_BY_POOLS = (
    *("service_account", "scopes", "tags"),
    *("auto_repair", "auto_upgrade", "max_pods_per_node"),
)
# The fields under `cluster:` that can hold each of these keys' ranges. Some are deprecated.
RANGE_FIELDS = {
    "pod_range": (
        *("clusterIpv4Cidr", "ipAllocationPolicy.clusterIpv4Cidr"),
        "ipAllocationPolicy.clusterIpv4CidrBlock",
        "ipAllocationPolicy.clusterSecondaryRangeName",
    ),
    "service_range": (
        *("ipAllocationPolicy.servicesIpv4Cidr", "ipAllocationPolicy.servicesIpv4CidrBlock"),
        "ipAllocationPolicy.servicesSecondaryRangeName",
    ),
    "create_subnetwork": (
        "ipAllocationPolicy.nodeIpv4Cidr",
        "ipAllocationPolicy.nodeIpv4CidrBlock",
    ),
    "master_range": ("privateClusterConfig.masterIpv4CidrBlock",),
}


def _without_cluster_keys(pool: Node) -> Node:
    if not isinstance(pool.value, dict):
        return pool
    pool = drop_misplaced(pool, ["version"], "is the control plane's. A pool takes node_version.")
    keys = Settings.model_fields.keys() - NodePool.model_fields.keys()
    return drop_misplaced(
        pool, keys, "is a key of the cluster, not of a pool. Set it in the profile."
    )


_FurtherPool = Annotated[NodePool, BeforeValidator(_without_cluster_keys)]


class Settings(NodeSettings):
    """Everything that shapes a create request. The node settings are the default pool's."""

    existing_cluster: ClusterName | None = None
    """Add `node_pools` to this cluster, which somebody else keeps, in place of creating one."""
    version: Version | None = None
    """latest, oldest, 1.X, 1.X.Y or a full version, resolved in each location."""
    release_channel: Annotated[Channel, one_of(Channel, "a channel")] | None = None
    """The release channel to enrol in."""
    autopilot: Flag = False
    """Create an Autopilot cluster, which is regional and takes no node settings."""
    workload_identity: Flag | None = None
    """Use the project's workload identity pool."""
    labels: Labels = Field(default={})
    """Google Cloud labels on the cluster."""
    no_upgrades: Flag | None = None
    """Add a maintenance exclusion that lasts for the TTL."""
    network_policy: Flag | None = None
    """Enforce NetworkPolicy with Calico."""
    dataplane_v2: Flag | None = None
    """Use Dataplane V2, which enforces NetworkPolicy itself."""
    addons: Addons | None = None
    """Add-ons by gcloud's names. HttpLoadBalancing and HorizontalPodAutoscaling must be listed."""
    logging: Logging | None = None
    """The components that send logs, by gcloud's names, or none."""
    monitoring: Monitoring | None = None
    """The components that send metrics, by gcloud's names, or none."""
    network: Network | None = None
    """An existing network. For Shared VPC, give its full path."""
    subnetwork: Subnetwork | None = None
    """An existing subnetwork. For Shared VPC, give its full path."""
    create_network: Flag = False
    """Create a network for the run, with a subnet in each region that is tried."""
    nat: Flag = False
    """Add Cloud NAT to the run's network, so that private nodes can reach the internet."""
    firewall: Annotated[tuple[Item[FirewallRule], ...], listed(most=20)] = ()
    """Rules that let traffic in to this cluster's nodes, and that go with the cluster."""
    create_subnetwork: NewSubnetwork | None = None
    """Have GKE create a subnetwork, which goes with the cluster: true, a size (/26) or a range."""
    pod_range: IpRange | None = None
    """A size (/21), a range, or the name of a secondary range."""
    service_range: IpRange | None = None
    """A size (/24), a range, or the name of a secondary range."""
    private_nodes: Flag | None = None
    """Give nodes no external addresses."""
    private_endpoint: Flag | None = None
    """Give the control plane no external address."""
    master_range: MasterRange | None = None
    """A /28 for the control plane."""
    authorized_networks: CommaList[Cidr] | None = None
    """The only ranges that may reach the control plane's IP endpoint. [] allows none."""
    dns_endpoint: Flag | None = None
    """Open the control plane's DNS endpoint, which IAM guards."""
    node_pools: Annotated[tuple[Item[_FurtherPool], ...], listed(most=50)] = ()
    """Pools beside the default one."""
    cluster: ClusterFields = Field(default={})
    """Any other field of the API's Cluster."""

    @property
    def needs_separate_pools(self) -> bool:
        """Whether the further pools are created on their own, and not with the cluster."""
        pools = (self, *self.node_pools)
        return bool(self.existing_cluster) or any(pool.has_choices for pool in pools)

    @property
    def named_channel(self) -> str | None:
        """The API's name for the channel that the spec gives, by its key or under `cluster:`."""
        name = self.release_channel or self.passed("releaseChannel", "channel")
        return api_channel(name) if name else None

    @property
    def fixed_ranges(self) -> dict[str, IPv4Network]:
        """The ranges that are given whole, and not as a size or a name, by key."""
        keys = ("pod_range", "service_range", "master_range", "create_subnetwork")
        given = {key: getattr(self, key) for key in keys}
        return {key: IPv4Network(value) for key, value in given.items() if "." in str(value)}

    def range_of(self, key: str) -> str:
        """Return a size, a range or a name, given by this key or under `cluster:`, or else ""."""
        given = (getattr(self, key), *(self.passed(*at.split(".")) for at in RANGE_FIELDS[key]))
        return next((value for value in given if value and isinstance(value, str)), "")

    def network_path(self, project: str) -> str:
        """Return the path of the existing network that the cluster is in."""
        name = self.network or self.passed("network") or "default"
        whole = "projects/" + name.partition("projects/")[2]
        return whole if "/" in name else f"projects/{project}/global/networks/{name}"

    def passed(self, *path: str) -> Any:
        """Return what `cluster:` holds at this path, or None."""
        return dig(self.cluster, *path)

    def passed_config(self, field: str) -> Any:
        return super().passed_config(field) or self.passed("nodeConfig", field)

    def content(self) -> dict[str, Any]:
        content = super().content()
        if not self.tags:
            # With no tags to inherit, `tags: []` asks for the same as no key.
            content.pop("tags", None)
            if self.node_pools:
                content["node_pools"] = tuple(
                    pool.model_copy(update={"tags": pool.tags or None}) for pool in self.node_pools
                )
        return content

    def completed(self: S) -> S:
        if self.passed("autopilot", "enabled") and not self.mentions("autopilot"):
            return self.model_copy(update={"autopilot": True})
        return self


# A cluster that exists has its own settings and default pool, so only these keys apply to it.
NOT_FOR_EXISTING = frozenset(Settings.model_fields) - {"existing_cluster", "node_pools"}


def api_channel(name: str) -> str:
    return "UNSPECIFIED" if name == "none" else name.upper()
