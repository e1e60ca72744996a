"""Checks that nodes are Ready, and that they are what the spec declared."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.health.checks.expectation import Expectation, ExpectedPool, Taint
from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.client.kube import Json, condition, has_condition, quantity
from provisioner.nested import dig
from provisioner.text import counted

POOL_LABEL = "cloud.google.com/gke-nodepool"
# Kubernetes, the cloud or a network plugin sets these taints on a node that is not fit for pods.
_UNFIT = re.compile(
    r"node\.kubernetes\.io/(?!os$).*|.*(not-ready|uninitialized|impending-node-termination)"
    r"|(readiness\.k8s|startup-taint\.cluster-autoscaler\.kubernetes)\.io/.*"
)


@dataclass(frozen=True)
class Node:
    """The fields of a node that are needed. A large cluster has too many nodes to keep whole."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    capacity: Mapping[str, str]
    allocatable_gpus: str
    allocatable_tpus: str
    version: str
    created: str
    # When its Ready condition last changed.
    changed: str
    # Why it is not Ready, if it is not.
    unready: str | None
    # Conditions such as DiskPressure, where true means trouble.
    alarms: tuple[str, ...]
    # Cordoned or being deleted.
    withdrawn: bool

    @property
    def scaling_down(self) -> bool:
        return any(key == "ToBeDeletedByClusterAutoscaler" for key, _, _ in self.taints)

    @property
    def leaving(self) -> bool:
        return self.withdrawn or self.scaling_down

    @property
    def pool(self) -> str | None:
        return self.labels.get(POOL_LABEL)

    @property
    def machine_type(self) -> str | None:
        return self.labels.get("node.kubernetes.io/instance-type")

    @property
    def barriers(self) -> set[Taint]:
        """The taints that keep out a pod with no tolerations."""
        return {taint for taint in self.taints if taint[2] != "PreferNoSchedule"}


def node_of(document: Json) -> Node:
    metadata = document["metadata"]
    taints = tuple(
        (taint["key"], taint.get("value", ""), taint["effect"])
        for taint in dig(document, "spec", "taints") or ()
    )
    return Node(
        name=metadata["name"],
        labels=metadata.get("labels") or {},
        taints=taints,
        capacity=dig(document, "status", "capacity") or {},
        allocatable_gpus=dig(document, "status", "allocatable", "nvidia.com/gpu") or "0",
        allocatable_tpus=dig(document, "status", "allocatable", "google.com/tpu") or "0",
        version=(dig(document, "status", "nodeInfo", "kubeletVersion") or "").removeprefix("v"),
        created=metadata.get("creationTimestamp") or "",
        changed=condition(document, "Ready").get("lastTransitionTime") or "",
        unready=_why_unready(document),
        alarms=tuple(
            each["type"]
            for each in dig(document, "status", "conditions") or ()
            if each.get("status") == "True"
            and each["type"].endswith(("Pressure", "Deadlock", "Restart", "ReadonlyFilesystem"))
        ),
        withdrawn=bool(metadata.get("deletionTimestamp") or dig(document, "spec", "unschedulable")),
    )


def _why_unready(document: Json) -> str | None:
    if not has_condition(document, "Ready"):
        found = condition(document, "Ready")
    elif has_condition(document, "NetworkUnavailable"):
        found = condition(document, "NetworkUnavailable")
    else:
        return None
    return ": ".join(filter(None, (found.get("reason"), found.get("message")))) or "no reason given"


def node_problems(nodes: Sequence[Node], expectation: Expectation) -> Iterator[Problem]:
    pools = expectation.pools or ()
    staying = [node for node in nodes if not node.leaving]
    may_be_empty = expectation.starts_empty or expectation.only_pools
    if not (staying or may_be_empty or any(pool.min_nodes for pool in pools)):
        reason = "every one is cordoned" if nodes else "none has registered"
        yield Problem(Ref("Cluster", "nodes"), reason, Outlook.FAILING)
    for node in staying:
        if node.unready:
            ref = Ref("Node", node.name)
            yield Problem(ref, f"NotReady ({node.unready})", Outlook.FAILING, node.alarms)
    for pool in pools:
        members = [node for node in staying if node.pool == pool.name]
        cordoned = [node.name for node in nodes if node.pool == pool.name and node.leaving]
        yield from _size_problems(pool, members, cordoned)
        for node in members:
            yield from _differences(pool, node)
    if not expectation.starts_empty:
        yield from _taint_problems(staying, expectation)


def reserved_by(nodes: Sequence[Node], expectation: Expectation) -> list[str]:
    """Return the keys of the taints that somebody has put there, if every node has one."""
    chosen = [_chosen_taints(node, expectation) for node in nodes if not node.leaving]
    keys = {key for taints in chosen for key, _, _ in taints - expectation.taints}
    return sorted(keys) if all(chosen) else []


def _chosen_taints(node: Node, expectation: Expectation) -> set[Taint]:
    return {t for t in node.barriers if t in expectation.taints or not _UNFIT.fullmatch(t[0])}


def _taint_problems(nodes: Sequence[Node], expectation: Expectation) -> Iterator[Problem]:
    """One fit node is enough, in each pool and among the nodes that are open to any pod."""
    unfit = {node.name: node.barriers - _chosen_taints(node, expectation) for node in nodes}
    groups = [[node for node in nodes if not _chosen_taints(node, expectation)] or nodes]
    groups += [[node for node in nodes if node.pool == p.name] for p in expectation.pools or ()]
    closed = [group for group in groups if all(unfit[node.name] for node in group)]
    for name in sorted({node.name for group in closed for node in group if not node.unready}):
        keys = ", ".join(sorted({key for key, _, _ in unfit[name]}))
        yield Problem(Ref("Node", name), f"Ready, but takes no pods: {keys}", Outlook.FAILING)


def _size_problems(
    pool: ExpectedPool, members: Sequence[Node], cordoned: Sequence[str]
) -> Iterator[Problem]:
    ref = Ref("Pool", pool.name)
    if len(members) < pool.min_nodes:
        reason = f"{len(members)} of {counted(pool.min_nodes, 'node')} registered"
        if cordoned:
            reason += f", not counting the cordoned {', '.join(cordoned)}"
        yield Problem(ref, reason, Outlook.FAILING)
    elif pool.max_nodes is not None and len(members) > pool.max_nodes:
        # A repair or an upgrade adds a node for a while, so the wait does not end at once.
        reason = f"has {counted(len(members), 'node')}, but the spec declares {pool.max_nodes}"
        yield Problem(ref, reason, Outlook.STUCK, mismatch=True)


def _differences(pool: ExpectedPool, node: Node) -> Iterator[Problem]:
    unconfirmed = list(_unconfirmed_settings(pool, node))
    wrong = [
        f"{what} is {found}, but the spec declares {declared}"
        for what, declared, found in unconfirmed
        if found
    ]
    ref = Ref("Node", node.name)
    if wrong:
        yield Problem(ref, "; ".join(wrong), Outlook.HOPELESS, mismatch=True)
    elif unconfirmed and not node.unready:
        yield Problem(ref, f"has not reported its {', '.join(what for what, _, _ in unconfirmed)}")


def _unconfirmed_settings(
    pool: ExpectedPool, node: Node
) -> Iterator[tuple[str, object, str | None]]:
    """Yield each setting that the node does not confirm, as declared and as reported."""
    cpus, pods = node.capacity.get("cpu"), node.capacity.get("pods")
    if pool.machine_type and _canonical(node.machine_type) != _canonical(pool.machine_type):
        yield "machine type", pool.machine_type, node.machine_type
    if pool.vcpus and quantity(cpus) != pool.vcpus:
        yield "vCPU count", pool.vcpus, cpus
    if pool.max_pods and quantity(pods) != pool.max_pods:
        yield "max pods", pool.max_pods, pods
    if pool.version and not re.match(rf"{re.escape(pool.version)}(?!\d)", node.version):
        yield "version", pool.version, node.version


def _canonical(machine_type: str | None) -> str:
    # Compute names N1's custom types without their series.
    return (machine_type or "").lower().replace("n1-custom-", "custom-")
