"""Defines one Compute resource, and reads from its body what it refers to and what it costs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from provisioner.emulator.compute.quotas import Demand, disk_metric
from provisioner.emulator.locations import region_of
from provisioner.emulator.wire import LINK, Json

MadeBy = Literal["client", "cluster", "stranger", "project"]

# Links in these fields do not keep what they name from being deleted.
_WEAK_LINKS = frozenset(("selfLink", "zone", "region", "type", "users", "sourceDisk"))
_COUNTED = ("networks", "subnetworks", "firewalls", "routers", "routes", "snapshots")


@dataclass(eq=False)
class ComputeResource:
    """One resource, with the truth about it that the API does not show."""

    path: str  # Such as projects/P/regions/R/subnetworks/NAME.
    body: Json = field(repr=False)  # Replaced at each change, since replies share it.
    # A client called `insert`, GKE or a cluster's controllers made it, a test planted it, or the
    # project came with it.
    made_by: MadeBy
    cluster_id: str | None = field(default=None, repr=False)  # Of the cluster that made it.
    role: str = ""  # The scenario's name for a leftover or a look-alike.
    parent: str | None = field(default=None, repr=False)  # It is deleted along with this path.
    created_at: float = field(default=0, repr=False)
    gone_at: float | None = field(default=None, repr=False)
    deleted_by_client: bool = field(default=False, repr=False)
    busy: bool = field(default=False, repr=False)  # An operation on it is running.

    @property
    def project(self) -> str:
        return self.path.split("/")[1]

    @property
    def scope(self) -> str:
        """`global`, `regions/R` or `zones/Z`."""
        return "/".join(self.path.split("/")[2:-2])

    @property
    def collection(self) -> str:
        return self.path.split("/")[-2]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def demand(self) -> Demand:
        """What it takes of the project's quotas."""
        collection = self.collection
        if collection in _COUNTED and "nextHopNetwork" not in self.body:  # Subnet routes are free.
            return {(None, collection.upper()): 1}
        scope, _, location = self.scope.partition("/")
        region = region_of(location)
        if collection == "disks" and (metric := disk_metric(self.body.get("type", "pd-standard"))):
            copies = 2 if scope == "regions" else 1
            return {(region, metric): int(self.body.get("sizeGb", 0)) * copies}
        if region and collection == "addresses":
            return {(region, "STATIC_ADDRESSES"): 1}
        external = self.body.get("loadBalancingScheme") == "EXTERNAL"
        if region and collection == "forwardingRules" and external:
            return {(region, "IN_USE_ADDRESSES"): 1}
        return {}


def linked_paths(value: object) -> Iterator[str]:
    """Yield the path of each resource that a body refers to."""
    if isinstance(value, str):
        if value.startswith(LINK):
            yield value.removeprefix(LINK)
    elif isinstance(value, list):
        for inner in value:
            yield from linked_paths(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key not in _WEAK_LINKS:
                yield from linked_paths(inner)


def full_path(reference: str, project: str, scope: str, collection: str) -> str:
    """Return the path that a URL, a partial path or a bare name means."""
    if "projects/" in reference:
        return reference[reference.index("projects/") :]
    if "/" in reference:
        return f"projects/{project}/{reference}"
    return f"projects/{project}/{scope}/{collection}/{reference}"
