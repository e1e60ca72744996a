"""Wraps the JSON of GKE's clusters, pools and operations in the few properties that we read."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from provisioner.gke import labels
from provisioner.gke.transport import Json

_GROUP = re.compile(r"projects/[\w.:-]+/zones/[\w-]+/instanceGroup(?:Manager)?s/[\w-]+$")


class Address(NamedTuple):
    """Where a cluster is. A later cluster of the same name has the same address."""

    project: str
    location: str
    name: str

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.location}"

    @property
    def path(self) -> str:
        return f"{self.parent}/clusters/{self.name}"

    def pool_path(self, pool: str) -> str:
        return f"{self.path}/nodePools/{pool}"


@dataclass(frozen=True)
class GkePool:
    """A node pool as GKE described it in one reply."""

    json: Json

    @property
    def name(self) -> str:
        return str(self.json.get("name", ""))

    @property
    def status(self) -> str:
        return str(self.json.get("status", "STATUS_UNSPECIFIED"))

    @property
    def failed(self) -> bool:
        return self.status in ("ERROR", "RUNNING_WITH_ERROR")

    @property
    def has_conditions(self) -> bool:
        return bool(self.json.get("conditions") or self.json.get("statusMessage"))

    @property
    def labels(self) -> Mapping[str, str]:
        """Its Google Cloud labels."""
        return dict(self.json.get("config", {}).get("resourceLabels", {}))

    @property
    def node_labels(self) -> Mapping[str, str]:
        return dict(self.json.get("config", {}).get("labels", {}))

    @property
    def instance_groups(self) -> tuple[str, ...]:
        """Compute's resource names, without hosts, so that no reply chooses where a token goes."""
        found = (_GROUP.search(url) for url in self.json.get("instanceGroupUrls", ()))
        return tuple(
            m[0].replace("/instanceGroups/", "/instanceGroupManagers/") for m in found if m
        )


@dataclass(frozen=True)
class GkeCluster:
    """A cluster as GKE described it in one reply."""

    address: Address
    json: Json

    @property
    def id(self) -> str | None:
        return self.json.get("id") or None

    @property
    def status(self) -> str:
        return str(self.json.get("status", "STATUS_UNSPECIFIED"))

    @property
    def pools(self) -> list[GkePool]:
        return [GkePool(pool) for pool in self.json.get("nodePools", ())]

    @property
    def unmarked_pools(self) -> list[GkePool]:
        """The pools with no token of their own. One that has a token answers for its own faults."""
        own = None, self.labels.get(labels.TOKEN)
        return [pool for pool in self.pools if pool.labels.get(labels.TOKEN) in own]

    @property
    def own_status(self) -> str:
        """GKE may show a pool's failure as the cluster's, until that pool has been deleted."""
        pool_failed = self.status in ("ERROR", "DEGRADED") and any(one.failed for one in self.pools)
        return "RUNNING" if pool_failed and not self.impaired else self.status

    @property
    def impaired(self) -> bool:
        if any(pool.failed for pool in self.pools):
            return any(pool.failed for pool in self.unmarked_pools)
        return self.status == "DEGRADED"

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self.json.get("resourceLabels", {}))

    def reconciling_apart_from(self, pools: Container[str]) -> bool:
        """Whether GKE is changing the cluster, unless that is to create or delete these pools."""
        changing = (pool for pool in self.pools if pool.status in ("PROVISIONING", "STOPPING"))
        return self.status == "RECONCILING" and not any(pool.name in pools for pool in changing)

    @property
    def version(self) -> str | None:
        return self.json.get("currentMasterVersion") or None

    @property
    def zones(self) -> int:
        return len(self.json.get("locations", ())) or 1

    @property
    def created_at(self) -> float | None:
        return epoch_seconds(self.json.get("createTime", ""))

    @property
    def network_path(self) -> str:
        named = f"projects/{self.address.project}/global/networks/{self.json.get('network')}"
        return str(self.json.get("networkConfig", {}).get("network") or named)

    @property
    def node_tags(self) -> set[str]:
        pools = (pool.get("config", {}) for pool in self.json.get("nodePools", ()))
        automatic = self.json.get("nodePoolAutoConfig", {}).get("networkTags", {})
        return {tag for config in (*pools, automatic) for tag in config.get("tags", ())}

    @property
    def api_server(self) -> tuple[str, str | None] | None:
        """The server's URL and its CA. The DNS endpoint uses public CAs."""
        dns = self.json.get("controlPlaneEndpointsConfig", {}).get("dnsEndpointConfig", {})
        endpoint = self.json.get("endpoint")
        if dns.get("endpoint") and (dns.get("allowExternalTraffic") or dns["endpoint"] == endpoint):
            return f"https://{dns['endpoint']}", None
        authority = self.json.get("masterAuth", {}).get("clusterCaCertificate")
        return (f"https://{endpoint}", authority or None) if endpoint else None


@dataclass(frozen=True)
class Operation:
    """A create, delete or update as GKE described it in one reply."""

    json: Json

    @property
    def name(self) -> str:
        return str(self.json["name"])

    @property
    def done(self) -> bool:
        return self.json.get("status") == "DONE"

    @property
    def ended_at(self) -> float | None:
        return epoch_seconds(self.json.get("endTime", ""))

    def creates(self, cluster_name: str, pool: str | None = None) -> bool:
        if pool:
            return self._is("CREATE_NODE_POOL", f"{cluster_name}/nodePools/{pool}")
        return self._is("CREATE_CLUSTER", cluster_name)

    def updates(self, cluster_name: str) -> bool:
        return self._is("UPDATE_CLUSTER", cluster_name)

    def _is(self, operation_type: str, target: str) -> bool:
        targets_it = self.json.get("targetLink", "").endswith(f"/clusters/{target}")
        return bool(targets_it) and self.json.get("operationType") == operation_type


@dataclass(frozen=True)
class Listing:
    """A project's clusters. It is incomplete if any zone is missing."""

    clusters: tuple[GkeCluster, ...]
    missing_zones: tuple[str, ...]


def epoch_seconds(timestamp: str) -> float | None:
    # Python 3.10 reads neither `Z` nor nanoseconds.
    text = re.sub(r"\.\d+", "", timestamp).replace("Z", "+00:00")
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return None
