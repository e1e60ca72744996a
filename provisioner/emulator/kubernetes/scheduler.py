"""Decides where each Pod runs and when, as controllers, the scheduler and kubelets would."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from provisioner.emulator.wire import Json

# These are assumptions. They only have to be long enough for a client to see a Pod in each state.
START_SECONDS = 10.0
STOP_SECONDS = 5.0
TEMPLATE_HASH = "6c7d8f9b5"

Key = tuple[str, str]  # A namespace and a name.


@dataclass(eq=False)
class Deployment:
    document: Json
    # The Pods that are not being deleted.
    pods: list[Pod] = field(default_factory=list)
    made: int = 0
    crashing: bool = False

    @property
    def replicas(self) -> int:
        return int(self.document["spec"].get("replicas", 1))

    @property
    def replica_set(self) -> str:
        return f"{self.document['metadata']['name']}-{TEMPLATE_HASH}"


@dataclass(eq=False)
class Pod:
    metadata: Json
    spec: Json
    deployment: Deployment | None = None
    node: str = ""
    ready_at: float = math.inf
    gone_at: float = math.inf

    @property
    def leaving(self) -> bool:
        return self.gone_at != math.inf

    def is_ready(self, now: float) -> bool:
        return self.ready_at <= now and not (self.deployment and self.deployment.crashing)


class Scheduler:
    """Holds every Pod but the DaemonSet's. It moves on only when `advance` is called."""

    def __init__(self, speed: float) -> None:
        self._start_seconds, self._stop_seconds = START_SECONDS / speed, STOP_SECONDS / speed
        self.deployments: dict[Key, Deployment] = {}
        self.pods: dict[Key, Pod] = {}
        self._nodes: list[Json] = []
        self._changed = True
        self._next_change = math.inf

    def add_deployment(self, document: Json, *, crashing: bool = False) -> None:
        self.deployments[key_of(document["metadata"])] = Deployment(document, crashing=crashing)
        self._changed = True

    def add_pod(self, pod: Pod) -> None:
        self.pods[key_of(pod.metadata)] = pod
        self._changed = True

    def delete_pod(self, pod: Pod, now: float) -> None:
        if not pod.leaving:
            pod.gone_at = now + (self._stop_seconds if pod.node else 0)
            if pod.deployment:
                pod.deployment.pods.remove(pod)
            self._changed = True

    def delete_deployment(self, key: Key, now: float) -> None:
        for pod in list(self.deployments.pop(key).pods):
            self.delete_pod(pod, now)

    def advance(self, nodes: list[Json], now: float) -> bool:
        """Bring the Pods up to date with these nodes, and return whether anything has changed."""
        if not self._changed and now < self._next_change and nodes == self._nodes:
            return False
        names = {node["metadata"]["name"] for node in nodes}
        for key, pod in list(self.pods.items()):
            if pod.gone_at <= now or (pod.node and pod.node not in names):
                self.delete_pod(pod, now)
                del self.pods[key]
        for deployment in self.deployments.values():
            while len(deployment.pods) < deployment.replicas:
                self._add_replica(deployment)
        # A cluster's first nodes have run its system Pods since before anyone could look.
        self._schedule(nodes, now + self._start_seconds if self._nodes else now)
        times = (at for pod in self.pods.values() for at in (pod.ready_at, pod.gone_at))
        self._next_change = min((at for at in times if at > now), default=math.inf)
        self._nodes, self._changed = nodes, False
        return True

    def _add_replica(self, deployment: Deployment) -> None:
        template, name = deployment.document["spec"]["template"], deployment.replica_set
        metadata = identify(
            f"{name}-{deployment.made:05d}", deployment.document["metadata"]["namespace"]
        )
        metadata["ownerReferences"] = [owner("ReplicaSet", name)]
        deployment.made += 1
        deployment.pods.append(Pod(template["metadata"] | metadata, template["spec"], deployment))
        self.add_pod(deployment.pods[-1])

    def _schedule(self, nodes: list[Json], ready_at: float) -> None:
        """Give each waiting Pod the emptiest node that takes it. No node is ever full."""
        waiting = [pod for pod in self.pods.values() if not pod.node and not pod.leaving]
        load = Counter(pod.node for pod in self.pods.values()) if waiting else Counter()
        for pod in waiting:
            fitting = (node["metadata"]["name"] for node in nodes if not objection(pod.spec, node))
            if name := pod.spec.get("nodeName") or min(fitting, key=load.__getitem__, default=""):
                pod.node, pod.ready_at = name, ready_at
                load[name] += 1


def objection(spec: Json, node: Json) -> str:
    """Return why a Pod with this spec cannot go to the node, in the scheduler's words."""
    for taint in node["spec"]["taints"]:
        if taint["effect"] != "PreferNoSchedule" and not _tolerates(spec, taint):
            if taint["key"] == "node.kubernetes.io/unschedulable":
                return "node(s) were unschedulable"
            return f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"
    if not spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items():
        return "node(s) didn't match Pod's node affinity/selector"
    return ""


def key_of(metadata: Json) -> Key:
    return metadata["namespace"], metadata["name"]


def identify(name: str, namespace: str) -> Json:
    return {"name": name, "namespace": namespace, "uid": f"uid-{name}"}


def owner(kind: str, name: str) -> Json:
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-{name}"}
    return {**reference, "controller": True}


def _tolerates(spec: Json, taint: Json) -> bool:
    return any(
        one.get("key") in (None, taint["key"])
        and one.get("effect") in (None, taint["effect"])
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in spec.get("tolerations", ())
    )
