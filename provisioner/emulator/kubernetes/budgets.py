"""Disruption budgets, and whether they let a Pod be evicted."""

from __future__ import annotations

import math
from collections.abc import Iterable

from provisioner.emulator.kubernetes.scheduler import Pod, Scheduler
from provisioner.emulator.wire import Json

_VIOLATION = "Cannot evict pod as it would violate the pod's disruption budget."
_TWO_BUDGETS = (
    "This pod has more than one PodDisruptionBudget, which the eviction subresource does not"
    " support."
)


def status_of(budget: Json, scheduler: Scheduler, now: float) -> Json:
    pods = [pod for pod in scheduler.pods.values() if _selects(budget, pod) and not pod.leaving]
    healthy, spec = sum(pod.is_ready(now) for pod in pods), budget["spec"]
    desired = _count(spec.get("minAvailable", 0), len(pods))
    if "maxUnavailable" in spec:
        desired = max(len(pods) - _count(spec["maxUnavailable"], len(pods)), 0)
    return {
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "disruptionsAllowed": max(healthy - desired, 0),
        "expectedPods": len(pods),
    }


def refusal(pod: Pod, budgets: Iterable[Json], scheduler: Scheduler, now: float) -> Json | None:
    """Return the fields of the Status that refuses the Pod's eviction, or None if it may go."""
    covering = [budget for budget in budgets if _selects(budget, pod)]
    if not covering or pod.leaving or now < pod.ready_at:  # A pending Pod serves nobody.
        return None
    if len(covering) > 1:
        return {"code": 500, "message": _TWO_BUDGETS}
    status = status_of(covering[0], scheduler, now)
    healthy, desired = status["currentHealthy"], status["desiredHealthy"]
    if healthy - pod.is_ready(now) >= desired:
        return None
    name = covering[0]["metadata"]["name"]
    why = f"The disruption budget {name} needs {desired} healthy pods and has {healthy} currently"
    details = {"causes": [{"reason": "DisruptionBudget", "message": why}]}
    return {"code": 429, "reason": "TooManyRequests", "message": _VIOLATION, "details": details}


def _selects(budget: Json, pod: Pod) -> bool:
    wanted = budget["spec"]["selector"].get("matchLabels", {}).items()
    same_namespace = budget["metadata"]["namespace"] == pod.metadata["namespace"]
    return bool(same_namespace and wanted <= pod.metadata.get("labels", {}).items())


def _count(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(total * int(amount[:-1]) / 100)
