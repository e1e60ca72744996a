"""Reads only the nodes and pods that an expectation covers, and sets aside those it ignores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from provisioner.health.checks import pods, workloads
from provisioner.health.checks.expectation import Expectation
from provisioner.health.checks.nodes import POOL_LABEL, Node, node_of
from provisioner.health.checks.problems import Ref
from provisioner.health.client.kube import Json, Kube, has_condition
from provisioner.nested import dig

# The pods of this many nodes are asked for node by node, whatever the cluster's size.
_FEW_NODES = 8
# One request for a node's pods costs about as much as reading this many pods in a long list.
_PODS_PER_REQUEST = 50


def read_nodes(kube: Kube, expectation: Expectation) -> list[Node]:
    """Return the cluster's nodes, or with `only_pools` just those of the expected pools."""
    if not expectation.only_pools:
        return [node_of(document) for document in kube.items("nodes")]
    selectors = (f"{POOL_LABEL}={pool.name}" for pool in expectation.pools or ())
    return [node_of(one) for each in selectors for one in kube.items("nodes", labelSelector=each)]


def pods_on(kube: Kube, namespace: str, nodes: Sequence[Node]) -> Iterator[Json]:
    """Yield a namespace's pods that run on these nodes, or that are daemons meant for them."""
    names = dict.fromkeys(node.name for node in nodes)
    if not names:
        return
    # A field selector names one node at most. The empty name selects the unscheduled pods.
    selectors = [f"spec.nodeName={name}" for name in (*names, "")]
    if len(names) > _FEW_NODES:
        first = kube.get(f"/api/v1/namespaces/{namespace}/pods", limit=1)
        if (dig(first, "metadata", "remainingItemCount") or 0) <= _PODS_PER_REQUEST * len(names):
            selectors = [""]
    for selector in selectors:
        found = kube.items("pods", namespace, fieldSelector=selector)
        yield from (pod for pod in found if pods.node_name_of(pod) in names)


@dataclass
class Ignored:
    """The nodes of the ignored pools, and the pods that were found on them."""

    nodes: Sequence[Node] = ()
    # For each workload, the node, the revision and the readiness of each of those pods.
    _pods: dict[Ref | None, list[tuple[str, str, bool]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, pod: Json, node_name: str) -> None:
        ready = has_condition(pod, "Ready")
        self._pods[pods.owner_of(pod)].append((node_name, workloads.revision_of(pod), ready))

    def has_unready_pod_of(self, owner: Ref) -> bool:
        return not all(ready for _, _, ready in self._pods.get(owner, ()))

    def share_of(self, kube: Kube, ref: Ref, workload: Json) -> workloads.Counts:
        """Return what the ignored nodes add to a DaemonSet's counts."""
        if ref.kind != "DaemonSet":
            return workloads.Counts()
        # The controller counts one pod for each node, also while it has two there.
        by_node = {name: (revision, ready) for name, revision, ready in self._pods.get(ref, ())}
        wanted = (workloads.pod_spec_of(workload).get("nodeSelector") or {}).items()
        selected = {node.name for node in self.nodes if wanted <= node.labels.items()}
        listed = [by_node[node.name] for node in self.nodes if node.name in by_node]
        ready = sum(is_ready for _, is_ready in listed)
        updated = sum(not workloads.is_superseded(kube, ref, workload, one) for one, _ in listed)
        return workloads.Counts(len(selected | by_node.keys()), len(listed), ready, ready, updated)
