"""A small Kubernetes client that returns plain JSON and says how a request failed."""

from __future__ import annotations

import base64
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote, urlencode

from pydantic_core import from_json, to_json

from provisioner.health.client.kubeconfig import LOGIN_TIMEOUT, environment_proxy, load_context
from provisioner.health.client.transport import Fault, HttpTransport, KubeError, getting_a_token
from provisioner.nested import dig

Json = dict[str, Any]
# Takes a path with its query, and a timeout. Returns the status and the body.
Transport = Callable[[str, float], tuple[int, bytes]]
# Takes a method, a path, a body and a timeout.
Writer = Callable[[str, str, bytes, float], tuple[int, bytes]]

PAGE_SIZE = 500
REQUEST_TIMEOUT = 15.0
_TRIES_IF_DROPPED = 3
_GROUPS = {
    "daemonsets": "apis/apps",
    "deployments": "apis/apps",
    "statefulsets": "apis/apps",
    "jobs": "apis/batch",
    "apiservices": "apis/apiregistration.k8s.io",
}


@dataclass(frozen=True)
class Kube:
    """One cluster's API. Use it as a context manager, which closes its connections."""

    server: str
    transport: Transport = field(repr=False)
    close: Callable[[], None] = field(default=lambda: None, repr=False)
    request_timeout: float = REQUEST_TIMEOUT
    deadline: float = math.inf
    clock: Callable[[], float] = field(default=time.monotonic, repr=False)
    writer: Writer | None = field(default=None, repr=False)

    @classmethod
    def connect(
        cls,
        server: str,
        ca_data: str | None,
        # Takes the token that has just got a 401, if any, and a timeout that it keeps.
        token: Callable[[str | None, float], str],
    ) -> Kube:
        """Trust `ca_data` (base64), else public CAs."""

        def header(rejected: str | None, timeout: float) -> str:
            with getting_a_token():
                return f"Bearer {token(rejected and rejected.removeprefix('Bearer '), timeout)}"

        transport = HttpTransport(
            server,
            header,
            environment_proxy(server),
            ca_cert_data=base64.b64decode(ca_data).decode() if ca_data else None,
        )
        return cls(server, transport, transport.close, writer=transport.request)

    @classmethod
    def from_kubeconfig(
        cls,
        path: str | os.PathLike[str] | None = None,
        context: str | None = None,
        timeout: float = math.inf,
    ) -> Kube:
        """Log in to a context. `timeout` covers that and the reads that follow."""
        deadline = time.monotonic() + timeout
        settings, credentials = load_context(path, context, min(timeout, LOGIN_TIMEOUT))
        tls = {
            "cert_reqs": "CERT_REQUIRED" if settings.verify_ssl else "CERT_NONE",
            "ca_certs": settings.ssl_ca_cert,
            "cert_file": settings.cert_file,
            "key_file": settings.key_file,
            "server_hostname": settings.tls_server_name,
        }
        transport = HttpTransport(settings.host, credentials, settings.proxy, **tls)
        return cls(
            settings.host, transport, transport.close, deadline=deadline, writer=transport.request
        )

    def __enter__(self) -> Kube:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def within(self, seconds: float, *, per_request: float = REQUEST_TIMEOUT) -> Kube:
        """Return a view of this client whose reads fail once `seconds` have passed."""
        deadline = min(self.deadline, self.clock() + seconds)
        return replace(self, deadline=deadline, request_timeout=per_request)

    def text(self, path: str, **query: object) -> str:
        return _as_text(self._read(path, query))

    def get(self, path: str, **query: object) -> Json:
        try:
            # Parsing is most of a large survey's cost, and `json.loads` takes twice as long.
            document = from_json(self._read(path, query))
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise KubeError(f"GET {path}: the reply is not a Kubernetes object")
        return document

    def exists(self, path: str) -> bool:
        try:
            self._read(path, {})
        except KubeError as error:
            if error.status != 404:
                raise
            return False
        return True

    def items(self, resource: str, namespace: str | None = None, **query: object) -> Iterator[Json]:
        """Yield a collection, holding one page of it at a time."""
        scope = f"namespaces/{quote(namespace, safe='')}/" if namespace else ""
        path = f"/{_GROUPS.get(resource, 'api')}/v1/{scope}{resource}"
        query["limit"] = PAGE_SIZE
        while True:
            page = self.get(path, **query)
            yield from page.pop("items", None) or ()
            query["continue"] = dig(page, "metadata", "continue")
            if not query["continue"]:
                return

    def write(self, method: Literal["POST", "PATCH"], path: str, document: Json) -> None:
        """Send a change once. A refusal's `KubeError` has the causes that the server gave."""
        if self.writer is None:
            raise KubeError(f"{method} {path}: this client only reads", "denied")
        status, body = self.writer(method, path, to_json(document), self._time_for_request())
        if status >= 300:
            raise _refusal(f"{method} {path}", status, body)

    def _read(self, path: str, query: dict[str, object]) -> bytes:
        given = urlencode({name: value for name, value in query.items() if value})
        status, body = self._request(f"{path}?{given}" if given else path)
        if status == 200:
            return body
        raise _refusal(f"GET {path}", status, body)

    def _time_for_request(self) -> float:
        left = self.deadline - self.clock()
        if left <= 0:
            raise KubeError("ran out of time while reading the cluster", "slow")
        return min(self.request_timeout, left)

    def _request(self, target: str, tries: int = _TRIES_IF_DROPPED) -> tuple[int, bytes]:
        try:
            return self.transport(target, self._time_for_request())
        except KubeError as error:
            # A survey takes many reads, so a server that drops one in five would fail most surveys.
            if error.fault != "dropped" or tries == 1:
                raise
        return self._request(target, tries - 1)


def quantity(text: object) -> float:
    """Return a quantity such as `100m` as a number, or 0 if it is missing or malformed."""
    from kubernetes.utils import parse_quantity

    try:
        return float(parse_quantity(text))
    except ValueError:
        return 0


def condition(document: Json, kind: str) -> Json:
    """Return the status condition of that type, or an empty one."""
    conditions = dig(document, "status", "conditions") or ()
    return next((each for each in conditions if each.get("type") == kind), {})


def has_condition(document: Json, kind: str) -> bool:
    return condition(document, kind).get("status") == "True"


def _as_text(body: bytes) -> str:
    return body.decode(errors="replace")


def _refusal(request: str, status: int, body: bytes) -> KubeError:
    fault: Fault = "denied" if status in (401, 403) else "status"
    error = KubeError(f"{request}: HTTP {status}: {_error_message(body)}", fault, status)
    with suppress(ValueError, LookupError, TypeError):
        causes = from_json(body)["details"]["causes"]
        error.causes = {str(each["reason"]): str(each["message"]) for each in causes}
    return error


def _error_message(body: bytes) -> str:
    text = _as_text(body)
    with suppress(ValueError, LookupError, TypeError):
        text = str(from_json(body)["message"])
    # /readyz lists every check, and marks the ones that passed.
    return "; ".join(line for line in text.splitlines() if line and not line.startswith("[+]"))
