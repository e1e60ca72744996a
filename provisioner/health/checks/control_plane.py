"""Checks the API server itself, and what it needs before it takes pods and serves kubectl."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from urllib.parse import quote

from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.client.kube import Kube, condition, has_condition
from provisioner.health.client.transport import KubeError
from provisioner.nested import dig


def server_problem(kube: Kube) -> Problem | None:
    try:
        kube.text("/readyz")
    except KubeError as error:
        if error.status == 500 and "[-]" in str(error):
            return Problem(Ref("Control", "plane"), str(error), Outlook.FAILING)
        # Some clusters hide this path. The other reads then show whether the server works.
        if error.status not in (403, 404):
            raise
    return None


def service_account_problems(kube: Kube) -> Iterator[Problem]:
    # Until a controller has made it, the API refuses pods in the default namespace.
    if not kube.exists("/api/v1/namespaces/default/serviceaccounts/default"):
        yield Problem(Ref("ServiceAccount", "default", "default"), "does not exist yet")


def namespace_problems(kube: Kube, namespace: str) -> Iterator[Problem]:
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}"
    # A role that may read neither is usually bound inside the namespace, which must then exist.
    for proof in (path, f"{path}/serviceaccounts/default"):
        try:
            if not kube.exists(proof):
                yield Problem(Ref("Namespace", namespace), "does not exist")
            return
        except KubeError as error:
            if error.status != 403:
                raise


def aggregated_api_problems(kube: Kube, covers: Callable[[str], bool]) -> Iterator[Problem]:
    """Judge the APIs, such as metrics, that are served from a namespace that `covers` accepts.

    One that is down makes kubectl and Helm fail.
    """
    try:
        services = list(kube.items("apiservices"))
    except KubeError as error:
        # A role that may only view workloads cannot list these.
        if error.status not in (403, 404):
            raise
        return
    for service in services:
        namespace = dig(service, "spec", "service", "namespace")
        if not namespace or not covers(namespace):
            continue
        ref = Ref("APIService", service["metadata"]["name"])
        if not has_condition(service, "Available"):
            why = condition(service, "Available").get("message") or "not checked yet"
            yield Problem(ref, f"unavailable: {why}")
            continue
        try:
            # The condition can lag behind the server that it describes.
            kube.text(f"/apis/{service['spec']['group']}/{service['spec']['version']}")
        except KubeError as error:
            if not error.status:
                raise
            if error.status >= 500:
                yield Problem(ref, str(error))
