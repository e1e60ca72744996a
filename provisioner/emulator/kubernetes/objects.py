"""What one cluster holds besides its namespaces, and the changes that a client can make to it."""

from __future__ import annotations

import re

from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.kubernetes import budgets
from provisioner.emulator.kubernetes.nodes import nodes
from provisioner.emulator.kubernetes.scheduler import Key, Pod, Scheduler, identify, key_of
from provisioner.emulator.kubernetes.workloads import add_system_deployments, workloads
from provisioner.emulator.scenario.model import Health
from provisioner.emulator.wire import ApiError, Json
from provisioner.nested import dig

# The kinds that can be created and deleted, and the fields that the emulator needs of each.
WRITABLE = {
    "pods": ("spec.containers",),
    "deployments": ("spec.selector", "spec.template.metadata", "spec.template.spec.containers"),
    "poddisruptionbudgets": ("spec.selector.matchLabels",),
}
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_AMOUNT = re.compile(r"\d+%")


class Objects:
    """The caller holds a lock, and calls `advance` before anything else in each request."""

    def __init__(self, cluster: Cluster, health: Health, since: str, speed: float) -> None:
        self._cluster, self._health, self._since = cluster, health, since
        self._scheduler = Scheduler(speed)
        add_system_deployments(self._scheduler, health.crash_loop)
        self._budgets: dict[Key, Json] = {}
        self._cordoned: set[str] = set()
        self._annotations: dict[str, Json] = {}
        self._nodes: list[Json] = []
        self._now = 0.0
        self._workloads: dict[str, list[Json]] = {}

    def advance(self, now: float) -> None:
        self._now = now
        self._nodes = [self._as_patched(node) for node in nodes(self._cluster, self._health)]
        if self._scheduler.advance(self._nodes, now):
            self._workloads = {}

    def of_kind(self, plural: str) -> list[Json]:
        if plural in self._cluster.kubernetes_objects:
            return self._cluster.kubernetes_objects[plural]
        if plural == "nodes":
            return self._nodes
        if plural == "configmaps":
            uids = dict.fromkeys(("uid", "provider-uid"), self._cluster.identity.ingress_uid)
            return [{"metadata": {"name": "ingress-uid", "namespace": "kube-system"}, "data": uids}]
        if plural == "poddisruptionbudgets":
            return [
                {**budget, "status": budgets.status_of(budget, self._scheduler, self._now)}
                for budget in self._budgets.values()
            ]
        if plural not in self._workloads:
            state = self._scheduler, self._nodes, self._now, self._since
            self._workloads[plural] = workloads(plural, *state)
        return self._workloads[plural]

    def create(self, plural: str, namespace: str, document: Json) -> str:
        """Add an object of a kind in `WRITABLE`, and return its name."""
        for path in ("metadata.name", *WRITABLE[plural]):
            if not dig(document, *path.split(".")):
                raise ApiError(422, f"the emulator needs {path} in {plural}")
        name, spec = str(document["metadata"]["name"]), document["spec"]
        for key in spec.keys() & {"minAvailable", "maxUnavailable"}:
            if not isinstance(spec[key], int) and not _AMOUNT.fullmatch(str(spec[key])):
                raise ApiError(422, f"spec.{key} must be a number or a percentage")
        metadata = document["metadata"] | identify(name, namespace)
        if any(key_of(one["metadata"]) == (namespace, name) for one in self.of_kind(plural)):
            raise ApiError(409, f'{plural} "{name}" already exists')
        if plural == "pods":
            self._scheduler.add_pod(Pod(metadata, spec))
        elif plural == "deployments":
            self._scheduler.add_deployment({"metadata": metadata, "spec": spec})
        else:
            self._budgets[namespace, name] = {"metadata": metadata, "spec": spec}
        self.advance(self._now)
        return name

    def delete(self, plural: str, key: Key) -> None:
        """Delete an object that exists. A DaemonSet's Pod is back at once."""
        if plural == "deployments":
            self._scheduler.delete_deployment(key, self._now)
        elif plural == "poddisruptionbudgets":
            del self._budgets[key]
        elif pod := self._scheduler.pods.get(key):
            self._scheduler.delete_pod(pod, self._now)
        self.advance(self._now)

    def delete_all_in(self, namespace: str) -> None:
        for plural in ("poddisruptionbudgets", "deployments", "pods"):
            for key in [key_of(one["metadata"]) for one in self.of_kind(plural)]:
                if key[0] == namespace:
                    self.delete(plural, key)

    def evict(self, key: Key, *, dry_run: bool) -> Json | None:
        """Delete a Pod if its budget allows. Otherwise return the fields of the refusal."""
        pod = self._scheduler.pods.get(key)
        if pod is None:
            if not any(key_of(one["metadata"]) == key for one in self.of_kind("pods")):
                raise ApiError(404, f'pods "{key[1]}" not found')
            return None
        refusal = budgets.refusal(pod, self._budgets.values(), self._scheduler, self._now)
        if not refusal and not dry_run:
            self.delete("pods", key)
        return refusal

    def patch_node(self, name: str, patch: Json) -> None:
        spec, metadata = patch.get("spec") or {}, patch.get("metadata") or {}
        if {*spec, *metadata} - {"unschedulable", "annotations"}:
            raise ApiError(422, "the emulator patches only a node's unschedulable and annotations")
        if "unschedulable" in spec:
            (self._cordoned.add if spec["unschedulable"] else self._cordoned.discard)(name)
        merged = self._annotations.get(name, {}) | (metadata.get("annotations") or {})
        self._annotations[name] = {key: text for key, text in merged.items() if text is not None}
        self.advance(self._now)

    def _as_patched(self, node: Json) -> Json:
        name, spec = node["metadata"]["name"], node["spec"]
        if annotations := self._annotations.get(name):
            node = {**node, "metadata": {**node["metadata"], "annotations": annotations}}
        if name in self._cordoned:
            cordon = {"unschedulable": True, "taints": [*spec["taints"], _CORDON]}
            node = {**node, "spec": spec | cordon}
        return node
