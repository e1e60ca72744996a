"""Writes Deployments and Pods as the API shows them, and describes what runs in kube-system."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator

from provisioner.emulator.kubernetes.scheduler import (
    Deployment,
    Pod,
    Scheduler,
    identify,
    objection,
    owner,
)
from provisioner.emulator.wire import Json, timestamp

_NAMESPACE = "kube-system"
_DEPLOYMENTS = {"kube-dns": 2, "metrics-server": 1}
_DAEMON = "fluentbit-gke"
_CRASHING = "metrics-server"

Resource = tuple[str, Json]  # The plural name of its kind, and the object.


def add_system_deployments(scheduler: Scheduler, crash_loop: bool) -> None:
    for app, replicas in _DEPLOYMENTS.items():
        document = _system_controller(app)
        document["spec"]["replicas"] = replicas
        scheduler.add_deployment(document, crashing=crash_loop and app == _CRASHING)


def workloads(
    plural: str, scheduler: Scheduler, nodes: list[Json], now: float, since: str
) -> list[Json]:
    """Return the objects of one kind. Only the kinds that need it pay for writing every Pod."""
    parts = []
    if plural in ("daemonsets", "pods"):
        parts.append(_daemon_set(nodes, since))
    if plural in ("deployments", "replicasets"):
        parts += (_deployment(one, now) for one in scheduler.deployments.values())
    if plural in ("pods", "events"):
        parts += (_pod(pod, nodes, now, since) for pod in scheduler.pods.values())
    return [one for part in parts for kind, one in part if kind == plural]


def log_of(pod: Json) -> str:
    app = pod["spec"]["containers"][0].get("name")
    restarted = any(one["restartCount"] for one in pod["status"].get("containerStatuses", ()))
    return f"Starting {app}\n" + ("panic: emulated crash\n" if restarted else "Serving\n")


def _system_controller(app: str) -> Json:
    labels = {"k8s-app": app}
    spec = {"containers": [{"name": app, "image": f"emulator.invalid/{app}:1"}]}
    return {
        "metadata": {**identify(app, _NAMESPACE), "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


def _observed(controller: Json, status: Json) -> Json:
    metadata = {**controller["metadata"], "generation": 1}
    return {**controller, "metadata": metadata, "status": {"observedGeneration": 1, **status}}


def _daemon_set(nodes: list[Json], since: str) -> Iterator[Resource]:
    daemon = _system_controller(_DAEMON)
    counts = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
    status = dict.fromkeys((*counts, "numberReady", "numberAvailable"), len(nodes))
    yield "daemonsets", _observed(daemon, {**status, "numberMisscheduled": 0})
    template = daemon["spec"]["template"]
    spec = {**template["spec"], "tolerations": [{"operator": "Exists"}]}
    for node in (one["metadata"]["name"] for one in nodes):
        metadata = identify(f"{_DAEMON}-{zlib.crc32(node.encode()):08x}", _NAMESPACE)
        metadata |= {**template["metadata"], "ownerReferences": [owner("DaemonSet", _DAEMON)]}
        yield "pods", _running(metadata, spec, node, since)


def _deployment(deployment: Deployment, now: float) -> Iterator[Resource]:
    metadata, replicas = deployment.document["metadata"], deployment.replicas
    document = {
        **deployment.document,
        "spec": {**deployment.document["spec"], "replicas": replicas},
    }
    status = {"replicas": replicas}
    if ready := sum(pod.is_ready(now) for pod in deployment.pods):  # Kubernetes leaves out a zero.
        status |= {"readyReplicas": ready, "availableReplicas": ready}
    yield "deployments", _observed(document, {**status, "updatedReplicas": replicas})
    metadata = metadata | identify(deployment.replica_set, metadata["namespace"])
    metadata["ownerReferences"] = [owner("Deployment", document["metadata"]["name"])]
    spec = {key: document["spec"][key] for key in ("replicas", "selector", "template")}
    yield "replicasets", _observed({"metadata": metadata, "spec": spec}, status)


def _pod(pod: Pod, nodes: list[Json], now: float, since: str) -> Iterator[Resource]:
    if not pod.node:
        yield from _unschedulable({"metadata": pod.metadata, "spec": pod.spec}, nodes, since)
        return
    document = _running(pod.metadata, pod.spec, pod.node, since)
    if pod.leaving:
        deleted = {"deletionTimestamp": timestamp(pod.gone_at, "seconds")}
        document["metadata"] = pod.metadata | deleted
    if now < pod.ready_at:
        document["status"]["phase"] = "Pending"
        _not_ready(document, {"state": {"waiting": {"reason": "ContainerCreating"}}})
    elif not pod.is_ready(now):
        message = f"Back-off restarting failed container {pod.spec['containers'][0]['name']}"
        crash = {
            "restartCount": 6,
            "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}},
            "lastState": {"terminated": {"exitCode": 2, "reason": "Error", "finishedAt": since}},
        }
        _not_ready(document, crash)
        yield "events", _warning(document, "BackOff", message, since)
    yield "pods", document


def _running(metadata: Json, spec: Json, node: str, since: str) -> Json:
    container = {
        **{key: spec["containers"][0].get(key, "") for key in ("name", "image", "imageID")},
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    }
    conditions = [{"type": kind, "status": "True"} for kind in ("Ready", "PodScheduled")]
    return {
        "metadata": metadata,
        "spec": {**spec, "nodeName": node},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]},
    }


def _not_ready(pod: Json, container: Json) -> None:
    pod["status"]["containerStatuses"][0] |= {"ready": False, **container}
    pod["status"]["conditions"][0] |= {"status": "False", "reason": "ContainersNotReady"}


def _unschedulable(pod: Json, nodes: list[Json], since: str) -> Iterator[Resource]:
    message = "no nodes available to schedule pods"
    if nodes:
        objections = Counter(objection(pod["spec"], node) for node in nodes)
        causes = (f"{count} {one}" for one, count in objections.items())
        message = f"0/{len(nodes)} nodes are available: {', '.join(causes)}."
    cause = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"phase": "Pending", "conditions": [{**cause, "message": message}]}
    yield "pods", {**pod, "status": status}
    yield "events", _warning(pod, "FailedScheduling", message, since)


def _warning(pod: Json, reason: str, message: str, since: str) -> Json:
    subject = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    return {
        "metadata": {"name": f"{subject['name']}.1", "namespace": subject["namespace"]},
        "involvedObject": {"kind": "Pod", **subject},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": since,
        "lastTimestamp": since,
    }
