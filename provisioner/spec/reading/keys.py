"""Knows the spellings of a key: any case, `-` for `_`, and the flags of gcloud and kubetest2."""

import re
from collections.abc import Callable, Collection, Iterable

from provisioner.spec.reading.tree import Node, Where
from provisioner.spec.reading.typos import advise, closest

ALIASES: dict[str, tuple[str, ...]] = {
    "accelerators": ("accelerator",),
    "authorized_networks": ("master_authorized_networks",),
    "auto_repair": ("autorepair", "enable_autorepair"),
    "auto_upgrade": ("autoupgrade", "enable_autoupgrade"),
    "autopilot": ("enable_autopilot",),
    "count": ("num_clusters", "cluster_count"),
    "dataplane_v2": ("enable_dataplane_v2",),
    "disk_size_gb": ("disk_size",),
    "dns_endpoint": ("enable_dns_access",),
    "local_ssds": ("local_ssd_count",),
    "location": ("zone", "region"),
    "master_range": ("master_ipv4_cidr", "private_cluster_master_ip_range"),
    "max": ("max_nodes",),
    "max_pods_per_node": ("default_max_pods_per_node", "max_pods"),
    "min": ("min_nodes",),
    "name": ("cluster_name",),
    "network_policy": ("enable_network_policy",),
    "pod_range": ("cluster_ipv4_cidr", "cluster_secondary_range_name"),
    "private_endpoint": ("enable_private_endpoint",),
    "private_nodes": ("enable_private_nodes",),
    "retry_patterns": ("retryable_error_patterns",),
    "service_range": ("services_ipv4_cidr", "services_secondary_range_name"),
    "tags": ("network_tags",),
    "taints": ("node_taints",),
    "total_max": ("total_max_nodes",),
    "total_min": ("total_min_nodes",),
    "version": ("cluster_version",),
    "workload_identity": ("enable_workload_identity",),
}

# People expect these keys, but none is just another spelling of one of ours.
_INSTEAD = {
    "enable_autoscaling": "It is off unless you write autoscaling: {min: 1, max: 5}.",
    "min_nodes": "Write autoscaling: {min: 1, max: 5}.",
    "max_nodes": "Write autoscaling: {min: 1, max: 5}.",
    "enable_ip_alias": "It is on unless you set cluster.ipAllocationPolicy.useRoutes: true.",
    "public_endpoint": "There is one unless you write private_endpoint: true.",
    "total_min_nodes": "Write autoscaling: {total_min: 1, total_max: 5}.",
    "total_max_nodes": "Write autoscaling: {total_min: 1, total_max: 5}.",
    "reservation_affinity": "Write reservation: any, none or a reservation's name.",
    "machine": "Did you mean machine_type?",
    "channel": "Did you mean release_channel?",
    "workload_pool": "Write workload_identity: true.",
    "zones": "Give the first as location and the rest as retry_locations.",
    "regions": "Give the first as location and the rest as retry_locations.",
    "locations": "Give the first as location and the rest as retry_locations.",
}
_OPPOSITE = {
    **dict.fromkeys(("true", "yes", "on"), "false"),
    **dict.fromkeys(("false", "no", "off"), "true"),
}


def normalized(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each normalized spelling of these keys to the key."""
    return {spelling: name for name in names for spelling in (name, *ALIASES.get(name, ()))}


def drop_misplaced(mapping: Node, keys: Iterable[str], problem: str) -> Node:
    """Report and drop keys that belong elsewhere, which "unknown key" would not explain."""
    misplaced = spellings(keys)
    for key, child in mapping.value.items():
        if normalized(key) in misplaced:
            child.fault(problem)
    return mapping.with_value(
        {k: v for k, v in mapping.value.items() if normalized(k) not in misplaced}
    )


def known_entries(
    mapping: Node, keys: Collection[str], elsewhere: Callable[[str], str]
) -> tuple[dict[str, Node], dict[str, Where]]:
    """Return the entries under their own names, and the position of each key that has a typo.

    `elsewhere` gives advice for a key that exists at another depth, or else "".
    """
    names = spellings(keys)
    spelt: dict[str, str] = {}
    typos: dict[str, Where] = {}
    given = {written: child.where for written, child in mapping.value.items()} | dict(mapping.unset)
    for written, where in given.items():
        if not (key := names.get(normalized(written))):
            meant = names.get(closest(normalized(written), names) or "", "")
            value = mapping.value[written].word if written in mapping.value else ""
            advice = _advice(normalized(written), value, meant, keys, elsewhere)
            mapping.report.fault(where, f"unknown key. {advice}")
            typos.setdefault(meant, where)
        elif written in mapping.value:
            first = spelt.setdefault(key, written)
            if first != written and written not in mapping.merged:
                mapping.report.fault(where, f"duplicate key: {first} sets the same. Keep one.")
    return {key: mapping.value[written] for key, written in spelt.items()}, typos


def _advice(
    written: str, value: str, meant: str, keys: Collection[str], elsewhere: Callable[[str], str]
) -> str:
    if "machine_type" in keys and written in _INSTEAD:
        return _INSTEAD[written]
    if meant:
        return f"Did you mean {meant}?"
    flag = re.fullmatch("(no_enable|disable|enable)_(.+)", written)
    if flag and (key := spellings(keys).get(flag[2])):
        if flag[1] == "enable":
            return f"Did you mean {key}?"
        if value in _OPPOSITE:
            return f"Did you mean {key}: {_OPPOSITE[value]}?"
    if len(keys) > 12:
        usual = "`provision schema` lists the keys; cluster and node_pool pass any other API field."
        return elsewhere(written) or usual
    return elsewhere(written) or advise(written, keys)
