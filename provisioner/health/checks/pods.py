"""Says what is wrong with a pod, and whether the spec itself is the reason."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.health.checks.expectation import Expectation, Taint
from provisioner.health.checks.nodes import Node
from provisioner.health.checks.problems import Container, Outlook, Problem, Ref
from provisioner.health.client.kube import Json, condition, has_condition
from provisioner.health.redaction import literals_of
from provisioner.nested import dig
from provisioner.text import counted

# An add-on may crash a few times while its dependencies start. Five restarts take five minutes.
CRASH_LOOP_RESTARTS = 5

_STARTING = ("ContainerCreating", "PodInitializing")
_NEVER_STARTS = ("InvalidImageName", "ErrImageNeverPull")
_PULL_FAILED = ("ErrImagePull", "ImagePullBackOff")
_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|does not exist", re.IGNORECASE)
_NEED_GPU_DRIVER = ("nvidia-gpu-device-plugin", "dcgm-exporter")
_SYSTEM_NAMESPACES = ("kube-", "gke-", "gmp-")


def ref_of(kind: str, document: Json) -> Ref:
    return Ref(kind, document["metadata"]["name"], document["metadata"].get("namespace", ""))


def owner_of(pod: Json) -> Ref | None:
    """Return the workload behind a pod, looking through a Deployment's ReplicaSet."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        kind, name = owner["kind"], owner["name"]
        if kind == "ReplicaSet":
            kind, name = "Deployment", name.rpartition("-")[0]
        return Ref(kind, name, metadata.get("namespace", ""))
    return None


def node_name_of(pod: Json) -> str | None:
    """Return the pod's node. A DaemonSet's pod names its node before it is scheduled there."""
    if name := dig(pod, "spec", "nodeName"):
        return str(name)
    affinity = dig(pod, "spec", "affinity", "nodeAffinity") or {}
    terms = dig(affinity, "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    for term in terms or ():
        for match in term.get("matchFields") or ():
            if (match.get("key"), match.get("operator")) == ("metadata.name", "In"):
                return str(match["values"][0])
    return None


def restarts_of(pod: Json) -> int:
    return sum(status.get("restartCount", 0) for status in _statuses(pod))


def pod_problem(pod: Json) -> Problem:
    """Say what is wrong with a pod that is not Ready, or that has just restarted."""
    ref, literals = ref_of("Pod", pod), literals_of(pod.get("spec") or {})
    status = pod.get("status") or {}
    failing = sorted(_failing_containers(pod), key=_outlook_of, reverse=True)
    reasons = [_describe(each) for each in failing]
    details = [
        f"{each['name']}: {message}"
        for each in failing
        if (message := dig(each, "state", "waiting", "message"))
        and "restarting failed container" not in message
    ]
    outlook = _outlook_of(failing[0]) if failing else Outlook.STARTING
    if status.get("phase") == "Failed":
        outlook = Outlook.HOPELESS
        if status.get("reason") or not reasons:
            reasons.insert(0, _reason_and_message(status, "Failed"))
    elif (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        reasons, outlook = [_reason_and_message(scheduled, "Unschedulable")], Outlook.FAILING
    elif not reasons:
        reasons = [_reason_and_message(condition(pod, "Ready"), status.get("phase") or "Pending")]
    # A container that has never run has no log.
    containers = tuple(
        Container(ref.name, each["name"], each.get("restartCount", 0))
        for each in failing
        if each.get("restartCount") or "waiting" not in (each.get("state") or {})
    )
    return Problem(ref, reasons[0], outlook, (*reasons[1:], *details), containers, False, literals)


def waits_for_gpu_driver(ref: Ref, expectation: Expectation) -> bool:
    """Return whether this is one of GKE's own pods that cannot start without a GPU driver."""
    system = ref.namespace.startswith(_SYSTEM_NAMESPACES)
    return expectation.lacks_gpu_driver and system and ref.name.startswith(_NEED_GPU_DRIVER)


def is_pending_by_design(pod: Json, nodes: Sequence[Node], expectation: Expectation) -> bool:
    """Return whether the pod has no node only because of the spec's taints or empty pools."""
    if dig(pod, "spec", "nodeName") or has_condition(pod, "PodScheduled"):
        return False
    if expectation.starts_empty and ref_of("Pod", pod).namespace.startswith(_SYSTEM_NAMESPACES):
        return True
    if not expectation.taints:
        return False
    barriers = _barriers(pod, nodes)
    return all(barriers) and any(barrier <= expectation.taints for barrier in barriers)


def has_a_node_to_go_to(pod: Json, nodes: Sequence[Node]) -> bool:
    return not all(_barriers(pod, [node for node in nodes if not node.leaving]))


def _barriers(pod: Json, nodes: Sequence[Node]) -> list[set[Taint]]:
    """Return, for each sort of node that the pod selects, the taints that it does not tolerate."""
    wanted = (dig(pod, "spec", "nodeSelector") or {}).items()
    tolerations = dig(pod, "spec", "tolerations") or ()
    # Nodes share a few sets of taints, so this stays cheap for thousands of them.
    taint_sets = {node.taints for node in nodes if wanted <= node.labels.items()}
    return [{taint for taint in taints if _keeps_out(taint, tolerations)} for taints in taint_sets]


def _keeps_out(taint: Taint, tolerations: Sequence[Json]) -> bool:
    key, value, effect = taint
    return effect != "PreferNoSchedule" and not any(
        (each.get("key") or key) == key
        and (each.get("effect") or effect) == effect
        and (each.get("operator") == "Exists" or each.get("value", "") == value)
        for each in tolerations
    )


def _statuses(pod: Json) -> list[Json]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _failing_containers(pod: Json) -> list[Json]:
    statuses = _statuses(pod)
    if has_condition(pod, "Ready"):
        return [each for each in statuses if each.get("restartCount")]
    unready = [
        each
        for each in statuses
        if not each.get("ready") and dig(each, "state", "terminated", "exitCode") != 0
    ]
    # Containers that only queue behind an init container are not to blame.
    active = [each for each in unready if _waiting(each) != "PodInitializing"]
    return active or unready[:1]


def _waiting(container: Json) -> str | None:
    reason: str | None = dig(container, "state", "waiting", "reason")
    return reason


def _outlook_of(container: Json) -> Outlook:
    reason, restarts = _waiting(container), container.get("restartCount", 0)
    message = dig(container, "state", "waiting", "message") or ""
    if reason in _NEVER_STARTS:
        return Outlook.HOPELESS
    if reason in _PULL_FAILED and _NO_SUCH_IMAGE.search(message):
        return Outlook.STUCK
    if restarts >= CRASH_LOOP_RESTARTS and reason == "CrashLoopBackOff":
        return Outlook.STUCK
    if restarts or dig(container, "state", "terminated") or reason not in (None, *_STARTING):
        return Outlook.FAILING
    return Outlook.STARTING


def _describe(container: Json) -> str:
    ended = dig(container, "state", "terminated")
    if ended:
        state = "has exited"
    elif reason := _waiting(container):
        state = f"is in {reason}"
    else:
        state = "has restarted" if container.get("ready") else "is running but not ready"
    facts = []
    if last := ended or dig(container, "lastState", "terminated"):
        cause = last.get("reason") or "Error"
        facts.append(
            f"exit code {last.get('exitCode')}" + ("" if cause == "Error" else f", {cause}")
        )
    if restarts := container.get("restartCount"):
        facts.append(counted(restarts, "restart"))
    if _waiting(container) in (*_NEVER_STARTS, *_PULL_FAILED):
        facts.append(f"image {container.get('image')}")
    return f"container {container['name']} {state}" + (f" ({', '.join(facts)})" if facts else "")


def _reason_and_message(source: Json, fallback: str) -> str:
    return ": ".join(filter(None, (source.get("reason") or fallback, source.get("message"))))
