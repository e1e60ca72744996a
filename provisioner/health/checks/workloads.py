"""Judges a workload by its own status, as `kubectl rollout status` does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from provisioner.health.checks.expectation import parse_selector
from provisioner.health.checks.pods import ref_of
from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.client.kube import Json, Kube, condition, has_condition
from provisioner.health.client.transport import KubeError
from provisioner.health.redaction import literals_of
from provisioner.nested import dig
from provisioner.text import counted

_KINDS = {
    "Deployment": "deployments",
    "DaemonSet": "daemonsets",
    "StatefulSet": "statefulsets",
    "Job": "jobs",
}
_REVISION = "deployment.kubernetes.io/revision"


class Counts(NamedTuple):
    desired: int = 0
    created: int = 0
    ready: int = 0
    # A pod is available once it has been ready for the workload's `minReadySeconds`.
    available: int = 0
    updated: int = 0


def selected(kube: Kube, namespace: str | None, selector: str | None) -> Iterator[tuple[Ref, Json]]:
    """Yield the workloads whose pods the selector matches."""
    requirements = parse_selector(selector)
    for kind, resource in _KINDS.items():
        for workload in kube.items(resource, namespace):
            # Its pods' labels win over its own, as `-l app!=db` is meant to leave those out.
            labels = {
                **(workload["metadata"].get("labels") or {}),
                **(dig(workload, "spec", "template", "metadata", "labels") or {}),
            }
            if all(requirement.met_by(labels) for requirement in requirements):
                yield ref_of(kind, workload), workload


def pod_spec_of(workload: Json) -> Json:
    return dig(workload, "spec", "template", "spec") or {}


def workload_problem(
    ref: Ref, workload: Json, *, pods_explain: bool, ignored: Counts
) -> Problem | None:
    """`pods_explain` says that some pod of it is already reported, or is excused.

    `ignored` is taken off the workload's own counts.
    """
    if workload["metadata"].get("deletionTimestamp"):
        return None
    if ref.kind == "Job":
        found = _judge_job(workload)
    else:
        found = _judge_rollout(ref, workload, pods_explain, ignored)
    if not found:
        return None
    return Problem(ref, *found, literals=literals_of(pod_spec_of(workload)))


def revision_of(pod: Json) -> str:
    """Return what tells a pod's revision: its ReplicaSet's name, or its controller's label."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner["kind"] == "ReplicaSet":
            return str(owner["name"])
    # A DaemonSet's pods have both labels, but its status does not name its current hash.
    labels = metadata.get("labels") or {}
    return labels.get("pod-template-generation") or labels.get("controller-revision-hash") or ""


def is_superseded(kube: Kube, ref: Ref, workload: Json, revision: str) -> bool:
    """Return whether the workload has moved on from a pod's `revision_of`."""
    if not _is_observed(workload):
        return True
    annotations = workload["metadata"].get("annotations") or {}
    if ref.kind == "Deployment" and _REVISION in annotations:
        try:
            replica_set = kube.get(
                f"/apis/apps/v1/namespaces/{ref.namespace}/replicasets/{revision}"
            )
        except KubeError as error:
            if error.status not in (403, 404):
                raise
            # Without the ReplicaSet, any pod may be an old one while there are old ones.
            counts = _counts(ref.kind, workload)
            return error.status == 404 or counts.created > counts.updated
        return bool(
            dig(replica_set, "metadata", "annotations", _REVISION) != annotations[_REVISION]
        )
    generation = annotations.get("deprecated.daemonset.template.generation")
    current = generation or dig(workload, "status", "updateRevision")
    return bool(current and revision != current)


def _is_observed(workload: Json) -> bool:
    observed: int = dig(workload, "status", "observedGeneration") or 0
    return observed >= int(workload["metadata"].get("generation", 0))


def _judge_rollout(
    ref: Ref, workload: Json, pods_explain: bool, ignored: Counts
) -> tuple[str, Outlook] | None:
    if not _is_observed(workload):
        return "its controller has not acted on it yet", Outlook.STARTING
    pairs = zip(_counts(ref.kind, workload), ignored, strict=True)
    counts = Counts(*(max(total - share, 0) for total, share in pairs))
    desired, created, ready, available, _ = counts
    rollout = _unfinished_rollout(ref.kind, workload, counts)
    if available >= desired and not rollout:
        return None
    pods = counted(desired, "pod")
    if has_condition(workload, "ReplicaFailure"):
        refusal = condition(workload, "ReplicaFailure").get("message")
        return f"cannot create pods: {refusal}", Outlook.FAILING
    if pods_explain:
        return None
    if rollout and dig(workload, "spec", "paused"):
        return f"its rollout is paused, with {rollout}", Outlook.FAILING
    if max(created, ready) < desired:
        return f"{created} of {pods} created", Outlook.FAILING
    if ready < desired:
        return f"{ready} of {pods} ready", Outlook.STARTING
    return rollout or f"{available} of {pods} ready for minReadySeconds", Outlook.STARTING


def _counts(kind: str, workload: Json) -> Counts:
    status = workload.get("status") or {}
    if kind == "DaemonSet":
        desired = status.get("desiredNumberScheduled", 0)
        fields = "currentNumberScheduled numberReady numberAvailable updatedNumberScheduled"
    else:
        desired = (workload.get("spec") or {}).get("replicas", 1)
        # kubectl does not wait for a StatefulSet's `minReadySeconds`.
        available = "availableReplicas" if kind == "Deployment" else "readyReplicas"
        fields = f"replicas readyReplicas {available} updatedReplicas"
    return Counts(desired, *(status.get(name, 0) for name in fields.split()))


def _unfinished_rollout(kind: str, workload: Json, counts: Counts) -> str | None:
    strategy = dig(workload, "spec", "updateStrategy") or {}
    if strategy.get("type") == "OnDelete":
        return None
    wanted = counts.desired - (dig(strategy, "rollingUpdate", "partition") or 0)
    if counts.updated < wanted:
        return f"{counts.updated} of {counted(wanted, 'pod')} updated"
    if kind == "Deployment" and counts.created > counts.updated:
        return f"{counted(counts.created - counts.updated, 'old pod')} still running"
    if kind == "StatefulSet" and not strategy.get("rollingUpdate"):
        status = workload.get("status") or {}
        if status.get("currentRevision") != status.get("updateRevision"):
            return f"not yet at revision {status.get('updateRevision')}"
    return None


def _judge_job(job: Json) -> tuple[str, Outlook] | None:
    # A CronJob keeps its failures as history, and will try again.
    owners = job["metadata"].get("ownerReferences") or ()
    if any(owner["kind"] == "CronJob" for owner in owners) or dig(job, "spec", "suspend"):
        return None
    if has_condition(job, "Failed"):
        return f"failed ({condition(job, 'Failed').get('reason')})", Outlook.HOPELESS
    status = job.get("status") or {}
    if has_condition(job, "Complete") or status.get("active") or status.get("succeeded"):
        return None
    if failed := status.get("failed"):
        return f"{counted(failed, 'pod')} failed so far", Outlook.FAILING
    return "no pod created", Outlook.FAILING
