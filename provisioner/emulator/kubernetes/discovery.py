"""The kinds of object that are served, and the documents from which kubectl learns of them."""

from __future__ import annotations

from typing import NamedTuple

from provisioner.emulator.wire import Json


class Kind(NamedTuple):
    name: str
    api_version: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = True
    writes: tuple[str, ...] = ()

    @property
    def root(self) -> str:
        return "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"


_CREATE_DELETE = ("create", "delete")
KINDS = {
    "nodes": Kind("Node", "v1", ("no",), namespaced=False, writes=("patch",)),
    "namespaces": Kind("Namespace", "v1", ("ns",), namespaced=False, writes=_CREATE_DELETE),
    "pods": Kind("Pod", "v1", ("po",), writes=_CREATE_DELETE),
    "events": Kind("Event", "v1", ("ev",)),
    "serviceaccounts": Kind("ServiceAccount", "v1", ("sa",)),
    "services": Kind("Service", "v1", ("svc",)),
    "configmaps": Kind("ConfigMap", "v1", ("cm",)),
    "persistentvolumes": Kind("PersistentVolume", "v1", ("pv",), namespaced=False),
    "deployments": Kind("Deployment", "apps/v1", ("deploy",), writes=_CREATE_DELETE),
    "daemonsets": Kind("DaemonSet", "apps/v1", ("ds",)),
    "statefulsets": Kind("StatefulSet", "apps/v1", ("sts",)),
    "replicasets": Kind("ReplicaSet", "apps/v1", ("rs",)),
    "jobs": Kind("Job", "batch/v1"),
    "poddisruptionbudgets": Kind(
        "PodDisruptionBudget", "policy/v1", ("pdb",), writes=_CREATE_DELETE
    ),
}


def discovery(version: str, autopilot: bool) -> dict[str, Json]:
    """Return the documents by their paths, for a cluster of this version."""
    documents: dict[str, Json] = {
        "/version": _version(version),
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []},
        "/apis": {"kind": "APIGroupList", "groups": [*map(_group, ("apps", "batch", "policy"))]},
    }
    if autopilot:
        group = _group("auto.gke.io")
        documents["/apis"]["groups"].append(group)
        documents["/apis/auto.gke.io"] = {"kind": "APIGroup", **group}
        empty_group = {"kind": "APIResourceList", "groupVersion": "auto.gke.io/v1", "resources": []}
        documents["/apis/auto.gke.io/v1"] = empty_group
    for plural, kind in KINDS.items():
        empty = {"kind": "APIResourceList", "groupVersion": kind.api_version, "resources": []}
        documents.setdefault(kind.root, empty)["resources"].append(
            {
                "name": plural,
                "singularName": kind.name.lower(),
                "shortNames": list(kind.short_names),
                "kind": kind.name,
                "namespaced": kind.namespaced,
                "verbs": ["get", "list", *kind.writes],
            }
        )
    return documents


def _group(name: str) -> Json:
    version = {"groupVersion": f"{name}/v1", "version": "v1"}
    return {"name": name, "versions": [version], "preferredVersion": version}


def _version(version: str) -> Json:
    major, minor, _ = version.split(".", 2)
    unknown = ("buildDate", "compiler", "gitCommit", "gitTreeState", "goVersion")
    known = {"major": major, "minor": minor, "gitVersion": f"v{version}", "platform": "linux/amd64"}
    return dict.fromkeys(unknown, "") | known
