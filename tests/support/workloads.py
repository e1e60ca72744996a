"""Workloads to put on a cluster, as manifests."""

CONTAINERS = [{"name": "main", "image": "shop/app:1"}]
PATHS = {
    "Deployment": "/apis/apps/v1/namespaces/default/deployments",
    "Pod": "/api/v1/namespaces/default/pods",
    "PodDisruptionBudget": "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
}


def deployment(name="web", replicas=3, **pod_spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS, **pod_spec}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def budget(name="web", app="web", **amount):
    spec = {"selector": {"matchLabels": {"app": app}}, **amount}
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def bare_pod(name="debug", **pod_spec):
    spec = {"containers": CONTAINERS, **pod_spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
