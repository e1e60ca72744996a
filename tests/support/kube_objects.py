"""Kubernetes objects as the API returns them, healthy unless told otherwise."""

JOINED = "2020-01-01T00:00:00Z"
POOL = "cloud.google.com/gke-nodepool"


def requested(nodes=2, config=None, **pool):
    """The Cluster of a create request, which `node()` satisfies."""
    config = {"machineType": "e2-standard-4", **(config or {})}
    only = {"name": "default-pool", "initialNodeCount": nodes, "config": config, **pool}
    return {"name": "mesh", "initialClusterVersion": "1.31", "nodePools": [only]}


def node(
    name,
    *,
    ready=True,
    pool="default-pool",
    machine="e2-standard-4",
    version="v1.31.4-gke.1000",
    taints=(),
    alarms=(),
    changed=JOINED,
    labels=None,
    gpus=None,
    tpus=None,
    **capacity,
):
    status = {"type": "Ready", "status": "True", "lastTransitionTime": changed}
    if not ready:
        status |= {"status": "False", "reason": "KubeletNotReady", "message": "PLEG is not healthy"}
    labels = {POOL: pool, "node.kubernetes.io/instance-type": machine, **(labels or {})}
    capacity = {"cpu": "4", "pods": "110", **capacity}
    return {
        "kind": "Node",
        "metadata": {"name": name, "creationTimestamp": JOINED, "labels": _given(labels)},
        "spec": {"taints": list(taints)},
        "status": {
            "conditions": [status, *({"type": alarm, "status": "True"} for alarm in alarms)],
            "capacity": _given(capacity),
            "allocatable": _given({**capacity, "nvidia.com/gpu": gpus, "google.com/tpu": tpus}),
            "nodeInfo": {"kubeletVersion": version},
        },
    }


def pod(
    name,
    namespace="kube-system",
    *,
    ready=True,
    phase="Running",
    waiting=None,
    message=None,
    restarts=0,
    exit_code=None,
    owner=None,
    labels=None,
    on="a",
    **container,
):
    ready = ready and not waiting and phase == "Running"
    status = {"name": "main", "image": "shop/app:1", "ready": ready, "restartCount": restarts}
    ended = {"terminated": {"exitCode": exit_code, "reason": "Error"}}
    if waiting:
        status["state"] = {"waiting": _given({"reason": waiting, "message": message})}
    else:
        status["state"] = {"running": {}} if phase == "Running" else ended
    if restarts and exit_code is not None:
        status["lastState"] = ended
    return {
        "kind": "Pod",
        "metadata": _metadata(name, namespace, labels, owner),
        "spec": {"nodeName": on, "containers": [_container(container)]},
        "status": {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [status],
        },
    }


def crashing(name, namespace="kube-system", restarts=6, **rest):
    return pod(
        name, namespace, waiting="CrashLoopBackOff", restarts=restarts, exit_code=137, **rest
    )


def unscheduled(name, namespace="kube-system", *, owner=None, **spec):
    why = {"reason": "Unschedulable", "message": "0/2 nodes are available"}
    return {
        "kind": "Pod",
        "metadata": _metadata(name, namespace, None, owner),
        "spec": {"containers": [_container({})], **spec},
        "status": {
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", **why}],
        },
    }


def workload(kind, name, namespace="kube-system", *, spec=None, labels=None, owner=None, **status):
    template = {"metadata": {"labels": labels or {}}, "spec": {"containers": [_container({})]}}
    return {
        "kind": kind,
        "metadata": {**_metadata(name, namespace, None, owner), "generation": 1},
        "spec": {"template": template, **(spec or {})},
        "status": {"observedGeneration": 1, **status},
    }


def api_service(namespace="kube-system", *, available=True):
    state = {"type": "Available", "status": str(available), "message": "no endpoints"}
    service = {"namespace": namespace, "name": "metrics-server"}
    return {
        "kind": "APIService",
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "service": service},
        "status": {"conditions": [state]},
    }


def event(about, reason, message, *, count=1, at=JOINED, type="Warning"):
    subject = {"kind": about["kind"], "name": about["metadata"]["name"]}
    subject |= _given({"namespace": about["metadata"].get("namespace")})
    return {
        "kind": "Event",
        "metadata": {
            "name": f"{subject['name']}.{reason.lower()}",
            "namespace": subject.get("namespace", "default"),
        },
        "involvedObject": subject,
        "type": type,
        "reason": reason,
        "message": message,
        "count": count,
        "lastTimestamp": at,
    }


def _container(fields):
    return {"name": "main", "image": "shop/app:1", **fields}


def _metadata(name, namespace, labels, owner):
    """`owner` reads as kubectl writes it: `ReplicaSet/web-5d8f`."""
    owners = [dict(zip(("kind", "name"), owner.split("/"), strict=True))] if owner else None
    return _given(
        {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners}
    )


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}
