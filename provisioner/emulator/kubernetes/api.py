"""One cluster's API server."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from urllib.parse import parse_qsl

from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.kubernetes.discovery import KINDS, discovery
from provisioner.emulator.kubernetes.kubectl import PROTOBUF_MAGIC, as_table, name_in_protobuf
from provisioner.emulator.kubernetes.objects import WRITABLE, Objects
from provisioner.emulator.kubernetes.workloads import log_of
from provisioner.emulator.scenario.model import Health
from provisioner.emulator.wire import ApiError, Json, Reply, Request, Response, timestamp
from provisioner.nested import dig

_PATH = re.compile(
    r"(?P<root>/api/v1|/apis/\w+/v1)(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>\w+)(?:/(?P<name>[^/]+)(?:/(?P<part>log|eviction))?)?"
)
_TERM = re.compile(r" *([\w./-]+) *(?:(==?|!=) *([\w./-]*))? *")
_NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_BUILT_IN_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "AlreadyExists",
    422: "Invalid",
}
_TEXT = {"Content-Type": "text/plain"}


class KubernetesApi:
    def __init__(
        self,
        cluster: Cluster,
        health: Health,
        clock: Callable[[], float] = time.time,
        speed: float = 1,
    ) -> None:
        self._cluster = cluster
        self._clock = clock
        self._since = timestamp(cluster.ready_at or 0, "seconds")
        self._held = Objects(cluster, health, self._since, speed)
        self._lock = threading.Lock()
        self._namespaces: dict[str, Json] = {
            name: {"uid": cluster.identity.uid(f"namespaces/{name}")}
            for name in _BUILT_IN_NAMESPACES
        }
        self._generated_names = 0

    def handle(self, method: str, target: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        path, _, query = target.partition("?")
        match = _PATH.fullmatch(path)
        headers = {name.lower(): value for name, value in headers.items()}
        params = match.groupdict("") if match else {}
        request = Request(params, dict(parse_qsl(query)), headers, body)
        try:
            with self._lock:
                return Reply(self._answer(method, path.rstrip("/"), request))
        except ApiError as error:
            code = error.response.status
            return Reply(_status({"code": code, "reason": _REASONS[code], "message": str(error)}))

    def _answer(self, method: str, path: str, request: Request) -> Response:
        if not request.headers.get("authorization", "").lower().startswith("bearer "):
            raise ApiError(401, "Unauthorized")
        if path in ("/readyz", "/livez", "/healthz"):
            return Response(200, b"ok", _TEXT)
        if path in self._discovery:
            return Response(200, self._discovery[path])
        plural, name = request.params.get("plural", ""), request.params.get("name", "")
        if plural not in KINDS or KINDS[plural].root != request.params["root"]:
            raise ApiError(404, "the server could not find the requested resource")
        self._held.advance(self._clock())
        if method != "GET":
            return self._write(method, plural, name, request)
        if request.query.get("watch", "").lower() in ("true", "1"):
            raise ApiError(405, "the emulator cannot watch")
        if not name:
            listing = self._list(plural, request)
            wants_table = "as=Table" in request.headers.get("accept", "")
            return Response(200, as_table(listing) if wants_table else listing)
        found = self._get(plural, request.params["namespace"], name)
        if request.params["part"] == "log" and plural == "pods":
            lines = log_of(found).splitlines(keepends=True)
            tail = lines[-(request.number("tailLines") or len(lines)) :]
            return Response(200, "".join(tail).encode(), _TEXT)
        return Response(200, found)

    def _write(self, method: str, plural: str, name: str, request: Request) -> Response:
        namespace, part = request.params["namespace"], request.params["part"]
        if (method, plural, name) == ("POST", "namespaces", ""):
            return Response(201, self._create_namespace(request))
        if (method, plural) == ("DELETE", "namespaces") and name:
            return Response(200, self._delete_namespace(name))
        if (method, plural, part) == ("POST", "pods", "eviction"):
            dry_run = bool(dig(request.json(), "deleteOptions", "dryRun"))
            return _status(self._held.evict((namespace, name), dry_run=dry_run) or {"code": 201})
        if (method, plural) == ("PATCH", "nodes"):
            self._get(plural, "", name)
            self._held.patch_node(name, request.json())
            return Response(200, self._get(plural, "", name))
        if plural in WRITABLE and method == "POST" and not name:
            self._get("namespaces", "", namespace)
            name = self._held.create(plural, namespace, request.json())
            return Response(201, self._get(plural, namespace, name))
        if plural in WRITABLE and method == "DELETE" and namespace:
            found = self._get(plural, namespace, name)
            self._held.delete(plural, (namespace, name))
            return Response(200, found)
        raise ApiError(405, f"the emulator does not take {method} for {plural}")

    @cached_property
    def _discovery(self) -> dict[str, Json]:
        return discovery(self._cluster.version, self._cluster.autopilot)

    def _objects(self, plural: str, namespace: str) -> list[Json]:
        if plural == "namespaces":
            objects = [
                {"metadata": {**metadata, "name": name}, "status": {"phase": "Active"}}
                for name, metadata in self._namespaces.items()
            ]
        elif plural == "serviceaccounts":
            objects = [{"metadata": {"name": "default", "namespace": n}} for n in self._namespaces]
        else:
            objects = self._held.of_kind(plural)
        return [one for one in objects if namespace in ("", one["metadata"].get("namespace"))]

    def _complete(self, one: Json) -> Json:
        usual = {"creationTimestamp": self._since, "resourceVersion": "1"}
        return {**one, "metadata": usual | one["metadata"]}

    def _get(self, plural: str, namespace: str, name: str) -> Json:
        kind = KINDS[plural]
        for one in self._objects(plural, namespace):
            if one["metadata"]["name"] == name:
                return {"kind": kind.name, "apiVersion": kind.api_version, **self._complete(one)}
        raise ApiError(404, f'{plural} "{name}" not found')

    def _list(self, plural: str, request: Request) -> Json:
        labels = _selector(request.query.get("labelSelector", ""))
        fields = _selector(request.query.get("fieldSelector", ""))
        found = [
            one
            for one in self._objects(plural, request.params["namespace"])
            if all(_holds(one["metadata"].get("labels", {}).get(k), *test) for k, *test in labels)
            and all(_holds(dig(one, *path.split(".")) or "", *test) for path, *test in fields)
        ]
        start = request.number("continue") or 0
        end = start + (request.number("limit") or len(found))
        return {
            "kind": f"{KINDS[plural].name}List",
            "apiVersion": KINDS[plural].api_version,
            "metadata": {"resourceVersion": "1"} | ({"continue": str(end)} if found[end:] else {}),
            "items": [self._complete(one) for one in found[start:end]],
        }

    def _create_namespace(self, request: Request) -> Json:
        if request.data().startswith(PROTOBUF_MAGIC):
            request.body = {"metadata": {"name": name_in_protobuf(request.data())}}
        metadata = request.json().get("metadata")
        if not isinstance(metadata, dict) or not metadata.keys() & {"name", "generateName"}:
            raise ApiError(422, "Namespace is invalid: name or generateName is required")
        self._generated_names += 1
        name = str(
            metadata.get("name") or f"{metadata.get('generateName')}{self._generated_names:05d}"
        )
        if not _NAMESPACE_NAME.fullmatch(name):
            raise ApiError(
                422, f'Namespace "{name}" is invalid: must be a lowercase RFC 1123 label'
            )
        if name in self._namespaces:
            raise ApiError(409, f'namespaces "{name}" already exists')
        self._namespaces[name] = {key: value for key, value in metadata.items() if value}
        return self._get("namespaces", "", name)

    def _delete_namespace(self, name: str) -> Json:
        found = self._get("namespaces", "", name)
        if name in _BUILT_IN_NAMESPACES:
            raise ApiError(403, f'namespaces "{name}" is forbidden: it may not be deleted')
        del self._namespaces[name]
        self._held.delete_all_in(name)
        return {**found, "status": {"phase": "Terminating"}}


def _status(fields: Json) -> Response:
    outcome = "Success" if fields["code"] < 400 else "Failure"
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": outcome}
    return Response(fields["code"], status | fields)


def _selector(text: str) -> list[tuple[str, ...]]:
    """Return each term's key, operator and value. A bare key has neither of the last two."""
    terms = [_TERM.fullmatch(term) for term in text.split(",") if term]
    if not all(terms):
        raise ApiError(400, f"the emulator takes only KEY, KEY=VALUE and KEY!=VALUE, not {text!r}")
    return [term.groups("") for term in terms if term]


def _holds(actual: object, operator: str, wanted: str) -> bool:
    return (actual == wanted) != (operator == "!=") if operator else actual is not None
