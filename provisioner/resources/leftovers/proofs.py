"""Decides whether a cluster made a resource. It makes no calls.

A proof is a random identifier of the cluster, at the place where GKE's controllers put it, on
something that is not older than the cluster. Anything less is only reported.
"""

from __future__ import annotations

import base64
import hashlib
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from provisioner.gke import labels
from provisioner.resources.leftovers.items import GKE_SUBNET, Item
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records import ClusterRecord

# The CSI driver sets the first when it creates a disk. A disk inherits the others from a node.
_CREATED_BY = "cluster-id-gke-io"
_NODE_CLUSTER = "goog-gke-cluster-id-base32"
DISK_LABELS = (_CREATED_BY, _NODE_CLUSTER, labels.TOKEN)
# Each captures the key in a name: a Service's UID, the ingress-uid, or a hash of kube-system's UID.
_KEYED_NAMES = re.compile(
    r"(?:k8s-fw-|k8s-)?(a[0-9a-f]{31})(?:-deny|-http-hc|-hc)?(?:-ipv6)?"
    r"|k8s-([0-9a-f]{16})-(?:node(?:-hc|-http-hc)?|.+-nmv1-.+)"
    r"|k8s-.+--([0-9a-f]{16})"
    r"|k8s2-(?:(?:tcp|udp|l3|fr|fs|tp|ts|um|rm|cr)-)?([0-9a-z]{8})-.+"
)
_BACKEND_NAME = re.compile(r"k8s1-([0-9a-f]{8})-.+")
_L4_RULE = re.compile(r"k8s2-[0-9a-z]{8}-(l4-shared-hc|.+-.+-[0-9a-z]{8})(-.+)?")
_NODE_TAG = re.compile(r"gke-(.+)-([0-9a-f]{8})-node")
_GKE_RULES = ("all", "vms", "master", "ssh", "inkubelet", "exkubelet", "mcsd")


@dataclass(frozen=True)
class Verdict:
    proven: bool
    why: str
    # The resources on which the proof rests. They are deleted later, so a kill loses no proof.
    rests_on: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """All that ties resources to one cluster: its record, and what `learn` adds from a look."""

    cluster: ClusterRecord
    # The keys that are known only from the names of its firewall rules, with those rules.
    revealed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The keys that another cluster's rules carry too, as after restoring its backup.
    shared: frozenset[str] = frozenset()
    # Its proven endpoint groups by name. There is one of each name in every zone.
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def identity(self) -> ClusterIdentity:
        return self.cluster.identity or ClusterIdentity()

    @cached_property
    def base32(self) -> str:
        if not re.fullmatch("[0-9a-f]{64}", cluster_id := self.cluster.id or ""):
            return "no label has this value"
        return base64.b32encode(bytes.fromhex(cluster_id)).decode().lower().rstrip("=")

    @cached_property
    def keys(self) -> Mapping[str, tuple[str, ...]]:
        """Each key that the cluster's controllers put into names, with the rules that show it."""
        identity = self.identity
        noted = [f"a{uid.replace('-', '')}"[:32] for uid in identity.service_uids]
        noted += identity.ingress_uids
        noted += [short_hash(identity.kube_system_uid)] if identity.kube_system_uid else []
        return {**self.revealed, **dict.fromkeys(noted, ())}

    def has_in_network(self, item: Item) -> bool:
        """A cluster that went before its identity was noted has only its network's name."""
        named = f"projects/{item.project}/global/networks/{self.cluster.placement.network}"
        return item.network == (self.identity.network or named)

    def is_node_tag(self, tag: str) -> bool:
        """GKE may cut a long name short in the tag."""
        parts, cluster = _NODE_TAG.fullmatch(tag), self.cluster
        return bool(
            parts and parts[2] == (cluster.id or "")[:8] and cluster.name.startswith(parts[1])
        )


def short_hash(uid: str) -> str:
    alphabet = string.digits + string.ascii_lowercase
    return "".join(alphabet[byte % 36] for byte in hashlib.sha256(uid.encode()).digest()[:8])


def id_in_tag(tag: str) -> str | None:
    """Return the start of the cluster's id, if this is a node tag."""
    return parts[2] if (parts := _NODE_TAG.fullmatch(tag)) else None


def key_in(name: str) -> str | None:
    match = _KEYED_NAMES.fullmatch(name)
    return "".join(match.groups("")) if match else None


def gateway_prefix(name: str) -> str | None:
    return match[0] if (match := re.match("gkegw1-[0-9a-z]{4}-", name)) else None


def learn(cluster: ClusterRecord, rules: Sequence[Item], groups: Sequence[Item]) -> Evidence:
    """Add what a project's firewall rules and endpoint groups show of the cluster."""
    evidence, shared = Evidence(cluster), set()
    revealed: dict[str, tuple[str, ...]] = {}
    for rule in rules:
        if not (key := key_in(rule.name)):
            continue
        if (verdict := judge(rule, evidence)) and verdict.proven:
            revealed[key] = (*revealed.get(key, ()), rule.path)
        if any(_NODE_TAG.fullmatch(tag) and not evidence.is_node_tag(tag) for tag in rule.tags):
            shared.add(key)
    evidence = replace(evidence, revealed=revealed, shared=frozenset(shared))
    proven: dict[str, tuple[str, ...]] = {}
    for group in groups:
        if (verdict := judge(group, evidence)) and verdict.proven:
            proven[group.name] = (*proven.get(group.name, ()), group.path)
    return replace(evidence, groups=proven)


def judge(item: Item, evidence: Evidence) -> Verdict | None:
    """Return None for what has nothing to do with the cluster, or is plainly someone else's."""
    verdict = _JUDGES.get(item.collection, _by_name)(item, evidence)
    born = evidence.identity.created_at or evidence.cluster.sent_at
    if verdict is None:
        return None
    if born is None or item.created_at is None:
        return Verdict(False, "it may be older than the cluster")
    return verdict if item.created_at >= born else None


def _disk(disk: Item, evidence: Evidence) -> Verdict | None:
    creator, node_cluster, token = map(disk.labels.get, DISK_LABELS)
    inherited = node_cluster == evidence.base32 or token == evidence.cluster.token
    # A copy, or a disk restored from a backup, keeps the description under another name.
    from_driver = disk.description.get("kubernetes.io/created-for/pv/name") == disk.name
    if creator not in (None, evidence.base32):
        return None
    if creator is None and disk.name in evidence.identity.static_disks:
        return None
    if creator is None and not inherited:
        listed = disk.name in evidence.identity.dynamic_disks
        return Verdict(False, "a PersistentVolume named it, but no label does") if listed else None
    if not from_driver:
        return Verdict(False, "it has the cluster's labels, but the CSI driver did not make it")
    # That cluster may still want the disk, or may have made it under a copy of our labels.
    if node_cluster not in (None, evidence.base32):
        return Verdict(False, "it has the cluster's labels, but another cluster has mounted it")
    if disk.json.get("users"):
        return Verdict(False, "the cluster made it, but it is attached to a VM")
    return Verdict(True, "it has the cluster's id or token in a label")


def _firewall(rule: Item, evidence: Evidence) -> Verdict | None:
    if not any(map(evidence.is_node_tag, rule.tags)):
        return None
    names = [rule.tags[0].removesuffix("node") + ending for ending in _GKE_RULES]
    names.append(f"gke-{(evidence.cluster.id or '')[:8]}-ipv6-all")
    if len(rule.tags) > 1:
        return Verdict(False, "it targets the cluster's nodes, but also other VMs")
    if rule.name not in names and not _is_controllers(rule.name, evidence):
        return Verdict(False, "it targets the cluster's nodes, but its name does not prove it")
    if not evidence.has_in_network(rule):
        return Verdict(False, "it targets the cluster's nodes, but perhaps in another network")
    return Verdict(True, "GKE named it, and it targets only the cluster's nodes")


def _is_controllers(name: str, evidence: Evidence) -> bool:
    """Any word of eight letters passes for the hash in a `k8s2-` name, so that needs more."""
    if not name.startswith("k8s2-"):
        return bool(key_in(name))
    if uid := evidence.identity.kube_system_uid:
        return key_in(name) == short_hash(uid)
    return bool(_L4_RULE.fullmatch(name))


def _endpoint_group(group: Item, evidence: Evidence) -> Verdict | None:
    if not (uid := str(group.description.get("cluster-uid") or "")):
        return _by_name(group, evidence)
    why = "its description has the cluster's UID"
    if evidence.identity.kube_system_uid:
        return Verdict(True, why) if uid == evidence.identity.kube_system_uid else None
    return _by_key(short_hash(uid), why, evidence) or _by_backend_name(group, evidence)


def _route(route: Item, evidence: Evidence) -> Verdict | None:
    prefix = f"gke-{evidence.cluster.name}-{(evidence.cluster.id or '')[:8]}"[:26]
    ours = route.name.startswith(prefix) and evidence.has_in_network(route)
    return Verdict(False, "its name begins like those of the cluster's routes") if ours else None


def _subnet(subnet: Item, evidence: Evidence) -> Verdict | None:
    """A cluster's subnet is older than the cluster, unless GKE made it for `create_subnetwork`."""
    named = re.fullmatch(GKE_SUBNET, subnet.name) and evidence.has_in_network(subnet)
    ours = named and subnet.name == evidence.cluster.placement.subnetwork
    return Verdict(True, "GKE made it for the cluster's nodes") if ours else None


def _forwarding_rule(rule: Item, evidence: Evidence) -> Verdict | None:
    """A newer external load balancer has its Service's UID only in the names of these rules."""
    backend = str(rule.json.get("backendService")).rpartition("/")[2]
    controllers = key_in(rule.name) and "networking.gke.io/service-name" in rule.description
    why = "GKE named it, and it leads to a backend service of the cluster"
    return _by_name(rule, evidence) or _by_key(
        key_in(backend) if controllers else None, why, evidence
    )


def _by_name(item: Item, evidence: Evidence) -> Verdict | None:
    why = "its name has an identifier of the cluster or of its Service"
    return _by_key(key_in(item.name), why, evidence) or _by_backend_name(item, evidence)


def _by_key(key: str | None, why: str, evidence: Evidence) -> Verdict | None:
    if key is None or key not in evidence.keys:
        return None
    if key in evidence.shared:
        return Verdict(False, "another cluster uses the same identifier")
    return Verdict(True, why, evidence.keys[key])


def _by_backend_name(item: Item, evidence: Evidence) -> Verdict | None:
    """These names hold only half of the ingress-uid, which is too little by itself."""
    if not (name := _BACKEND_NAME.fullmatch(item.name)):
        return None
    if item.collection in ("backendServices", "healthChecks") and item.name in evidence.groups:
        why = "it has the generated name of a proven endpoint group"
        return Verdict(True, why, evidence.groups[item.name])
    if any(len(key) == 16 and key.startswith(name[1]) for key in evidence.keys):
        return Verdict(False, "its name has only a part of the cluster's identifier")
    return None


_JUDGES = {
    "disks": _disk,
    "firewalls": _firewall,
    "forwardingRules": _forwarding_rule,
    "networkEndpointGroups": _endpoint_group,
    "routes": _route,
    "subnetworks": _subnet,
}
