"""Cordons nodes, and leaves a note on each so that any later process can undo exactly that."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from provisioner.drain.replacements import ReadyCounts
from provisioner.health import Kube, KubeError
from provisioner.health.checks.nodes import POOL_LABEL
from provisioner.health.checks.problems import Ref
from provisioner.health.client.kube import Json, has_condition
from provisioner.nested import dig

# This annotation is written with the cordon, so a node without it was cordoned by somebody else.
CORDONED = "provision-cordoned"
# This one holds the `ReadyCounts` from before the node's evictions, until they are reached again.
# Without it, each drain that was stopped and repeated would accept fewer ready Pods than the last.
AWAITED = "provision-awaited"


@dataclass(frozen=True)
class OldNode:
    name: str
    ready: bool
    cordoned: bool
    cordoned_by_us: bool
    awaited: ReadyCounts


def nodes_of(kube: Kube, pools: Sequence[str]) -> list[OldNode]:
    return [
        _old_node(document)
        for pool in pools
        for document in kube.items("nodes", labelSelector=f"{POOL_LABEL}={pool}")
    ]


def cordon(kube: Kube, node: OldNode) -> None:
    if not node.cordoned:
        _patch(kube, node, {CORDONED: "true"}, {"unschedulable": True})


def note_awaited(kube: Kube, node: OldNode, awaited: ReadyCounts) -> None:
    rows = [[*ref, count] for ref, count in awaited.items()]
    _patch(kube, node, {AWAITED: json.dumps(rows) if rows else None}, {})


def uncordon(kube: Kube, node: OldNode) -> None:
    if node.cordoned_by_us:
        _patch(kube, node, {CORDONED: None}, {"unschedulable": None})


def _old_node(document: Json) -> OldNode:
    notes, awaited = document["metadata"].get("annotations") or {}, {}
    with suppress(KeyError, ValueError, TypeError):
        awaited = {Ref(*ref): int(count) for *ref, count in json.loads(notes[AWAITED])}
    return OldNode(
        name=document["metadata"]["name"],
        ready=has_condition(document, "Ready"),
        cordoned=bool(dig(document, "spec", "unschedulable")),
        cordoned_by_us=CORDONED in notes,
        awaited=awaited,
    )


def _patch(kube: Kube, node: OldNode, annotations: Json, spec: Json) -> None:
    patch = {"metadata": {"annotations": annotations}, "spec": spec}
    try:
        kube.write("PATCH", f"/api/v1/nodes/{node.name}", patch)
    except KubeError as error:
        if error.status != 404:
            raise
