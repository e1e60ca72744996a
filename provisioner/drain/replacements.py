"""Tells when a workload has as many ready Pods as it had before its Pods were evicted."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress

from provisioner.drain.pods import Pod
from provisioner.drain.waiting import NotYet
from provisioner.health import Kube, KubeError
from provisioner.health.checks.pods import pod_problem
from provisioner.health.checks.problems import Ref
from provisioner.health.client.kube import Json, has_condition
from provisioner.nested import dig

# How many ready Pods each controller should have again. A workload that was unhealthy before the
# drain need only be as healthy after it.
ReadyCounts = dict[Ref, int]

# Any other kind of controller has no common way to say how many of its Pods are ready.
_PATHS = {
    "ReplicaSet": "/apis/apps/v1/namespaces/{}/replicasets/{}",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    "ReplicationController": "/api/v1/namespaces/{}/replicationcontrollers/{}",
    "Job": "/apis/batch/v1/namespaces/{}/jobs/{}",
}


def ready_counts(kube: Kube, pods: Iterable[Pod]) -> ReadyCounts:
    controllers = dict.fromkeys(pod.controller for pod in pods)
    return {ref: _ready(_read(kube, ref)) for ref in controllers if ref and ref.kind in _PATHS}


def check_replaced(kube: Kube, awaited: ReadyCounts, *, explain: bool) -> None:
    """Remove from `awaited` the controllers that have recovered, and raise if any has not."""
    for ref, before in list(awaited.items()):
        controller = _read(kube, ref)
        ready, needed = _ready(controller), min(before, _wanted(controller))
        if ready < needed:
            why = _why_not_ready(kube, ref, controller) if explain else ""
            raise NotYet(f"{ref}, which has {ready} of its {needed} Pods ready{why}")
        del awaited[ref]


def _read(kube: Kube, ref: Ref) -> Json:
    try:
        return kube.get(_PATHS[ref.kind].format(ref.namespace, ref.name))
    except KubeError as error:
        if error.status != 404:
            raise
        return {"spec": {"replicas": 0}}


def _ready(controller: Json) -> int:
    status = controller.get("status") or {}
    # The last two are a Job's, whose Pod may finish before it is seen to be ready.
    return sum(status.get(count) or 0 for count in ("readyReplicas", "ready", "succeeded"))


def _wanted(controller: Json) -> float:
    ended = any(has_condition(controller, kind) for kind in ("Complete", "Failed", "Suspended"))
    return 0 if ended else controller["spec"].get("replicas", math.inf)


def _why_not_ready(kube: Kube, ref: Ref, controller: Json) -> str:
    labels = dig(controller, "spec", "selector", "matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    with suppress(KubeError):
        for pod in kube.items("pods", ref.namespace, labelSelector=selector) if selector else ():
            if not has_condition(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]:
                return f" ({pod_problem(pod).headline})"
    return ""
