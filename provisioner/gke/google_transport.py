"""Sends GKE's calls through google-cloud-container, and the rest as plain HTTP.

Importing this module is slow, so do it late.
"""

from __future__ import annotations

import time
from functools import partial
from typing import Any, cast

import requests
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud import container_v1
from google.cloud.container_v1.services.cluster_manager import transports
from google.protobuf import json_format
from pydantic_core import from_json

from provisioner.clock import Clock
from provisioner.errors import ProvisionError
from provisioner.gke.credentials import Identity
from provisioner.gke.endpoint import COMPUTE, host_for, is_local
from provisioner.gke.replies import Replies, checked_listing, error_reply, no_reply
from provisioner.gke.transport import Call, ErrorReply, Json, NoReply
from provisioner.threads import call_within

_CONNECTIONS = 128
# For each call: the client's method, its request, the field that names the resource, its reply.
_METHODS: dict[Call, tuple[str, str, str, str]] = {
    "clusters.create": ("create_cluster", "CreateClusterRequest", "parent", "Operation"),
    "clusters.get": ("get_cluster", "GetClusterRequest", "name", "Cluster"),
    "clusters.delete": ("delete_cluster", "DeleteClusterRequest", "name", "Operation"),
    "clusters.setResourceLabels": ("set_labels", "SetLabelsRequest", "name", "Operation"),
    "nodePools.create": ("create_node_pool", "CreateNodePoolRequest", "parent", "Operation"),
    "nodePools.get": ("get_node_pool", "GetNodePoolRequest", "name", "NodePool"),
    "nodePools.delete": ("delete_node_pool", "DeleteNodePoolRequest", "name", "Operation"),
    "nodePools.update": ("update_node_pool", "UpdateNodePoolRequest", "name", "Operation"),
    "nodePools.setSize": ("set_node_pool_size", "SetNodePoolSizeRequest", "name", "Operation"),
    "nodePools.setAutoscaling": (
        "set_node_pool_autoscaling",
        "SetNodePoolAutoscalingRequest",
        "name",
        "Operation",
    ),
    "operations.cancel": ("cancel_operation", "CancelOperationRequest", "name", ""),
    "operations.get": ("get_operation", "GetOperationRequest", "name", "Operation"),
    "serverConfig.get": ("get_server_config", "GetServerConfigRequest", "name", "ServerConfig"),
}
# Listings have no paging, and the client decodes them in pure Python at milliseconds a cluster.
# So they are read as plain JSON.
_LISTINGS: dict[Call, str] = {"clusters.list": "clusters", "operations.list": "operations"}
_PERMISSION_TESTS: dict[Call, str] = {
    "projects.testIamPermissions": "https://cloudresourcemanager.googleapis.com",
    "serviceAccounts.testIamPermissions": "https://iam.googleapis.com",
}


class _CurrentToken(AnonymousCredentials):
    """Adds the token that we hold. It renews nothing, so no library resends a call on its own."""

    def __init__(self, credentials: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._source = credentials

    def before_request(self, request: Any, method: str, url: str, headers: Any) -> None:
        # Only the question for Google's time comes before the first token, and it needs none.
        if self._source.token:
            self._source.apply(headers)


class _RestTransport(transports.ClusterManagerRestTransport):
    """The client's own transport. It takes no session, so this hands out the one that it makes."""

    @property
    def session(self) -> requests.Session:
        return self._session


class GoogleTransport:
    """The real `Transport`. Any number of threads may share one."""

    def __init__(self, identity: Identity, clock: Clock) -> None:
        self._identity, self._clock = identity, clock
        self._token = _CurrentToken(identity.credentials)
        # A client's connection pool holds 10 and cannot be enlarged, so each call borrows a client.
        self._idle_clients: list[container_v1.ClusterManagerClient] = []
        self._session = AuthorizedSession(self._token, refresh_status_codes=())  # type: ignore[no-untyped-call]
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
        # A proxy cannot reach our loopback.
        self._session.trust_env = not is_local(identity.endpoint)

    def authenticate(self) -> None:
        self._identity.token()

    def ask_time(self, timeout: float) -> None:
        """Google's front end dates its 404 for the bare host, which costs no quota or role."""
        replies, url = Replies(self._clock), f"{self._identity.endpoint}/"
        try:
            self._session.get(
                url,
                # A proxy may store this reply, since it needs no token, and give its old date.
                headers={"Cache-Control": "no-cache"},
                timeout=timeout,
                allow_redirects=False,
                hooks={"response": replies},
            )
        except requests.RequestException as error:
            if replies.last is None:
                raise no_reply(error) from None

    def send(self, call: Call, resource: str, body: Json | None, timeout: float) -> Json:
        deadline = time.monotonic() + timeout
        token = self._identity.token(timeout=timeout)
        try:
            return self._send_by(deadline, call, resource, body)
        except ErrorReply as reply:
            left = deadline - time.monotonic()
            if reply.status != 401 or self._identity.renew(token, left) == token:
                raise
        return self._send_by(deadline, call, resource, body)

    def _send_by(self, deadline: float, call: Call, resource: str, body: Json | None) -> Json:
        if (left := deadline - time.monotonic()) <= 0:
            raise NoReply("getting a token took all the time", sent=False)
        # The socket gives up a little sooner, since only it knows whether it ever connected.
        exchange = partial(self._exchange, call, resource, body, 0.95 * left)
        return call_within(left, exchange, NoReply(f"the reply was not complete after {left:.1f}s"))

    def _exchange(self, call: Call, resource: str, body: Json | None, timeout: float) -> Json:
        request = _request(call, resource, body) if call in _METHODS else None
        replies = Replies(self._clock)
        http = partial(self._http, replies, timeout)
        try:
            if call in _METHODS:
                return self._call_client(_METHODS[call][0], request, replies, timeout)
            if call in _LISTINGS:
                url = f"{self._identity.endpoint}/v1/{resource}/{_LISTINGS[call]}"
                return checked_listing(http("GET", url, None), _LISTINGS[call])
            if call in _PERMISSION_TESTS:
                host = host_for(_PERMISSION_TESTS[call], self._identity.endpoint)
                return http("POST", f"{host}/v1/{resource}:testIamPermissions", body)
            method = call.removeprefix("compute.").upper()
            url = f"{host_for(COMPUTE, self._identity.endpoint)}/compute/v1/{resource}"
            return http(method, url, body)
        except (requests.ConnectionError, requests.Timeout) as error:
            raise no_reply(error) from None
        except (requests.exceptions.ChunkedEncodingError, requests.exceptions.ContentDecodingError):
            raise NoReply("the reply was cut short") from None
        except Exception as error:
            # The client raises many unrelated types on a bad reply, so judge the reply itself.
            if (response := replies.last) is None:
                raise NoReply(f"the reply was not the API's JSON: {error}") from None
            if response.status_code >= 400:
                raise error_reply(response, self._clock.google_now()) from None
            return _parse_without_details(call, response)

    def _call_client(self, method: str, request: Any, replies: Replies, timeout: float) -> Json:
        try:
            client = self._idle_clients.pop()
        except IndexError:
            options = {"api_endpoint": self._identity.endpoint}
            client = container_v1.ClusterManagerClient(
                credentials=self._token, transport=_RestTransport, client_options=options
            )
        session = cast(_RestTransport, client.transport).session
        session.trust_env = self._session.trust_env
        session.hooks["response"] = [replies]
        try:
            reply = getattr(client, method)(request=request, retry=None, timeout=timeout)
        finally:
            self._idle_clients.append(client)
        return {} if reply is None else json_format.MessageToDict(type(reply).pb(reply))

    def _http(
        self, replies: Replies, timeout: float, method: str, url: str, body: Json | None
    ) -> Json:
        hooks = {"response": replies}
        response = self._session.request(method, url, json=body, timeout=timeout, hooks=hooks)  # type: ignore[no-untyped-call]
        response.raise_for_status()
        return {**from_json(response.content)}


def _request(call: Call, resource: str, body: Json | None) -> Any:
    _, request_type, field, _ = _METHODS[call]
    request = getattr(container_v1, request_type)()
    try:
        json_format.ParseDict({**(body or {}), field: resource}, type(request).pb(request))
    except json_format.Error as error:
        raise ProvisionError(f"google-cloud-container refuses {call}: {error}", "invalid") from None
    return request


def _parse_without_details(call: Call, response: requests.Response) -> Json:
    """Read a reply that the client gave up on for an error detail of a type unknown to it."""
    try:
        reply = getattr(container_v1, _METHODS[call][3]).pb()()
        document = response.json(object_hook=_without_details)
        json_format.ParseDict({**document}, reply, ignore_unknown_fields=True)
    except (AttributeError, KeyError, TypeError, ValueError, json_format.Error):
        raise NoReply(f"the reply to {call} was not the API's JSON") from None
    return json_format.MessageToDict(reply)


def _without_details(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key != "details"}
