"""Maps a method and a path to the name of a call, such as `clusters.get`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from provisioner.emulator.compute_kinds import RESOURCE_CALLS

_GKE = "/v1/projects/{project}/(?:locations|zones)/{location}"
_POOLS = f"{_GKE}/clusters/{{name}}/nodePools"
_COMPUTE = "/compute/v1/projects/{project}"
_GROUP = f"{_COMPUTE}/zones/{{zone}}/instanceGroupManagers/{{name}}"
_BUCKET = "/storage/v1/b/{bucket}"
_PATHS: dict[str, str] = {
    "clusters.create": f"POST {_GKE}/clusters",
    "clusters.get": f"GET {_GKE}/clusters/{{name}}",
    "clusters.list": f"GET {_GKE}/clusters",
    "clusters.delete": f"DELETE {_GKE}/clusters/{{name}}",
    "clusters.setResourceLabels": f"POST {_GKE}/clusters/{{name}}:setResourceLabels",
    "operations.get": f"GET {_GKE}/operations/{{name}}",
    "operations.list": f"GET {_GKE}/operations",
    "operations.cancel": f"POST {_GKE}/operations/{{name}}:cancel",
    "nodePools.create": f"POST {_POOLS}",
    "nodePools.get": f"GET {_POOLS}/{{pool}}",
    "nodePools.list": f"GET {_POOLS}",
    "nodePools.delete": f"DELETE {_POOLS}/{{pool}}",
    "nodePools.update": f"PUT {_POOLS}/{{pool}}",
    "nodePools.setSize": f"POST {_POOLS}/{{pool}}:setSize",
    "nodePools.setAutoscaling": f"POST {_POOLS}/{{pool}}:setAutoscaling",
    "serverConfig.get": f"GET {_GKE}/server[Cc]onfig",
    "services.get": "GET /v1/projects/{project}/services/{name}",
    "instanceGroupManagers.get": f"GET {_GROUP}",
    "instanceGroupManagers.listErrors": f"GET {_GROUP}/listErrors",
    "instanceGroupManagers.listManagedInstances": f"POST {_GROUP}/listManagedInstances",
    "projects.testIamPermissions": "POST /v[13]/projects/{project}:testIamPermissions",
    "serviceAccounts.testIamPermissions": (
        "POST /v1/projects/{project}/serviceAccounts/{name}:testIamPermissions"
    ),
    "projects.get": f"GET {_COMPUTE}",
    "regions.get": f"GET {_COMPUTE}/regions/{{name}}",
    "zones.get": f"GET {_COMPUTE}/zones/{{name}}",
    "zones.list": f"GET {_COMPUTE}/zones",
    "machineTypes.aggregatedList": f"GET {_COMPUTE}/aggregated/machineTypes",
    "acceleratorTypes.aggregatedList": f"GET {_COMPUTE}/aggregated/acceleratorTypes",
    "storage.buckets.get": f"GET {_BUCKET}",
    "storage.buckets.testIamPermissions": f"GET {_BUCKET}/iam/testPermissions",
    "storage.objects.insert": f"POST /upload{_BUCKET}/o",
    "storage.objects.get": f"GET (?:/download)?{_BUCKET}/o/(?P<name>.+)",
    "storage.objects.list": f"GET {_BUCKET}/o",
    "storage.objects.delete": f"DELETE {_BUCKET}/o/(?P<name>.+)",
    **{
        f"boskos.{name}": f"{{method}} (?:/boskos)?/{name}"
        for name in ("acquire", "acquirebystate", "update", "release", "reset", "metric")
    },
    "boskos.other": "[A-Z]+ /boskos(?:/.*)?",
}
_RESOURCE = re.compile(
    r"/compute/v1/projects/(?P<project>[^/]+)/(?P<scope>global|aggregated|(?:regions|zones)/[^/]+)"
    r"/(?P<collection>\w+)(?:/(?P<name>[^/]+)(?P<action>/wait)?)?"
)
CALLS = tuple(dict.fromkeys((*_PATHS, *RESOURCE_CALLS.values())))
_PATTERNS = {
    call: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)) for call, path in _PATHS.items()
}


class Route(NamedTuple):
    call: str  # "unknown" where the emulator has no such route.
    path: str
    params: Mapping[str, str]
    query: Mapping[str, str]


@lru_cache(maxsize=4096)  # Clients poll the same few paths.
def route(method: str, target: str) -> Route:
    path, _, query = target.partition("?")
    call, params = _match(method.upper(), path)
    params = {name: unquote(value) for name, value in params.items()}
    pairs = parse_qsl(query)
    values = dict(pairs)
    # This is the one parameter that is repeated to make a list.
    if "permissions" in values:
        values["permissions"] = ",".join(value for name, value in pairs if name == "permissions")
    return Route(call, path, params, values)


def _match(method: str, path: str) -> tuple[str, dict[str, str]]:
    for call, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(f"{method} {path}"):
            return call, match.groupdict()
    if match := _RESOURCE.fullmatch(path):
        params = match.groupdict("")
        rest = params["collection"] + ("/*" if params["name"] else "") + params["action"]
        key = method, params["scope"].partition("/")[0], rest
        return RESOURCE_CALLS.get(key, "unknown"), params
    return "unknown", {}
