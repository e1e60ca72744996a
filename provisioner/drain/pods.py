"""Finds the Pods that a drain must move, and evicts them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provisioner.drain.waiting import DrainError
from provisioner.health import Kube, KubeError
from provisioner.health.checks.nodes import POOL_LABEL, Node
from provisioner.health.checks.pods import has_a_node_to_go_to, ref_of
from provisioner.health.checks.problems import Ref
from provisioner.health.client.kube import Json
from provisioner.health.redaction import one_line
from provisioner.nested import dig

_MIRROR = "kubernetes.io/config.mirror"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Pod:
    """The fields of a Pod that are needed. A large pool has too many Pods to keep whole."""

    ref: Ref
    uid: str
    node: str
    controller: Ref | None
    terminating: bool
    # Its `nodeSelector` and `tolerations`.
    placement: Json


def pods_to_move(kube: Kube, node: str | None = None) -> Iterator[Pod]:
    """Yield the Pods of a node or of all nodes, but not those that belong to the node itself."""
    selector = f"spec.nodeName={node},{_UNFINISHED}" if node else _UNFINISHED
    for document in kube.items("pods", fieldSelector=selector):
        metadata, spec, ref = document["metadata"], document["spec"], ref_of("Pod", document)
        owners = (one for one in metadata.get("ownerReferences") or () if one.get("controller"))
        controller = next((Ref(one["kind"], one["name"], ref.namespace) for one in owners), None)
        if dig(metadata, "annotations", _MIRROR) or (controller and controller.kind == "DaemonSet"):
            continue
        placement = {key: spec.get(key) for key in ("nodeSelector", "tolerations")}
        terminating = "deletionTimestamp" in metadata
        yield Pod(
            ref, metadata["uid"], spec.get("nodeName", ""), controller, terminating, placement
        )


def refuse_bare_pods(pods: Sequence[Pod]) -> None:
    if bare := [pod for pod in pods if not pod.controller and not pod.terminating]:
        raise DrainError(
            f"no controller would bring back {names_of(bare)}. Delete such a Pod, or let it finish",
            "invalid",
        )


def refuse_stranded_pods(
    pods: Sequence[Pod], pools: Sequence[str], others: Sequence[Node] | None
) -> None:
    """Refuse Pods that can run only in `pools`. `others` is None if more nodes may be added."""
    running = [pod for pod in pods if not pod.terminating]
    if pinned := [
        pod for pod in running if dig(pod.placement, "nodeSelector", POOL_LABEL) in pools
    ]:
        raise DrainError(
            f"{names_of(pinned)} can run only in the old pool, by the node selector {POOL_LABEL}."
            " Select a label that the new pool has, such as provision-pool",
            "invalid",
        )
    # The Pods of one controller have the same template.
    samples = {pod.controller: pod for pod in running}.values() if others is not None else ()
    stranded = [
        one for one in samples if not has_a_node_to_go_to({"spec": one.placement}, others or ())
    ]
    if stranded:
        raise DrainError(
            f"no other node has the labels and taints that would suit {names_of(stranded)}",
            "invalid",
        )


def evict(kube: Kube, pod: Pod, *, dry_run: bool = False) -> str | None:
    """Ask for a Pod to be deleted. If its disruption budget refuses, return that budget's words."""
    # A StatefulSet's new Pod has the same name, and must not be evicted in this one's place.
    options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
    metadata = {"name": pod.ref.name, "namespace": pod.ref.namespace}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
    path = f"/api/v1/namespaces/{pod.ref.namespace}/pods/{pod.ref.name}/eviction"
    try:
        kube.write("POST", path, {**eviction, "deleteOptions": options})
    except KubeError as error:
        if budget := error.causes.get("DisruptionBudget"):
            return one_line(budget)
        if "more than one PodDisruptionBudget" in str(error):
            raise DrainError(
                f"{pod.ref} cannot be evicted, because several disruption budgets select it."
                " Leave it with one",
                "invalid",
            ) from error
        # The Pod has gone, has been replaced, or is going with its namespace.
        if error.status not in (404, 409) and "NamespaceTerminating" not in error.causes:
            raise
    return None


def names_of(pods: Sequence[Pod]) -> str:
    names, more = ", ".join(str(pod.ref) for pod in pods[:_NAMES_SHOWN]), len(pods) - _NAMES_SHOWN
    return f"{names} and {more:,} more" if more > 0 else names
