"""Finds keys whose field is also passed through, with another value."""

import re
from collections.abc import Iterator
from typing import Any

from provisioner.nested import dig, merge
from provisioner.spec.reading.tree import Faults, Where
from provisioner.spec.request.body import (
    flex_start_needs,
    legacy_pool,
    tpu_slice,
)
from provisioner.spec.request.fields import Json, cluster_fields, pool_fields
from provisioner.spec.settings.cluster import (
    RANGE_FIELDS,
    Settings,
)
from provisioner.spec.settings.nodes import NodeSettings

# The API takes these keys' settings in other fields too. A passed one must agree with the key.
_OTHER_FIELDS = {
    "cluster.initialClusterVersion": "version",
    **{f"cluster.{at}": key for key in ("pod_range", "service_range") for at in RANGE_FIELDS[key]},
    "cluster.masterAuthorizedNetworksConfig": "authorized_networks",
    "cluster.privateClusterConfig.enablePrivateNodes": "private_nodes",
    "cluster.privateClusterConfig.enablePrivateEndpoint": "private_endpoint",
    "node_pool.config.bootDisk.diskType": "disk_type",
    "node_pool.config.bootDisk.sizeGb": "disk_size_gb",
}


def given_both_ways(settings: Settings) -> Faults:
    """Yield the keys whose field is also passed through, with another value."""
    yield from _clashes(settings, cluster_fields(settings), "cluster")
    if settings.workload_identity is False and settings.passed("workloadIdentityConfig"):
        yield _clash(settings, "workload_identity", "cluster.workloadIdentityConfig")
    legacy = legacy_pool(settings)
    if settings.passed("nodePools"):
        others = {
            "node_pool",
            "node_pools",
            "fallbacks",
            "tpu_topology",
        } & settings.declared().keys()
        others |= {"node_locations"} if settings.any_zone else set()
        for key in sorted({*pool_fields(settings), *others, *(["cluster"] if legacy else [])}):
            problem = "cluster.nodePools replaces every other node setting. Use node_pools instead."
            yield settings.where(key), problem
    for key, fields in (_own_fields(settings) | {"node_pool": dict(settings.node_pool)}).items():
        for path in _differences(fields, legacy):
            yield _clash(settings, key, "cluster" + re.sub(r"^\.config", ".nodeConfig", path))
    if settings.autopilot:
        yield from pool_given_both_ways(settings)


def pool_given_both_ways(nodes: NodeSettings) -> Faults:
    yield from _clashes(nodes, _own_fields(nodes), "node_pool")
    given = nodes.declared()
    for path, key in _OTHER_FIELDS.items():
        if key in given and dig(given, *path.split(".")) not in (None, given[key]):
            yield _clash(nodes, key, path)


def _own_fields(nodes: NodeSettings) -> dict[str, Json]:
    fields = pool_fields(nodes) | {"tpu_topology": tpu_slice(nodes)}
    if nodes.flex_start:
        fields["flex_start"] = merge(fields["flex_start"], flex_start_needs(nodes))
    return fields


def _clashes(owner: NodeSettings, own: Json, root: str) -> Faults:
    """Yield each key whose fields, in `own`, are passed differently under the key `root`."""
    for key, fields in own.items():
        for path in _differences(fields, getattr(owner, root), root):
            yield _clash(owner, key, path)


def _differences(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() & theirs.keys()):
            yield from _differences(ours[key], theirs[key], f"{path}.{key}")
    elif ours != theirs:
        yield path


def _clash(owner: NodeSettings, key: str, path: str) -> tuple[Where, str]:
    return owner.where(key), f"{path} sets this too, to something else. Keep one."
