"""Gives each running cluster a TLS port of its own on the emulator's server."""

from __future__ import annotations

import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial

from provisioner.emulator.gke.control_planes import ControlPlanes
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.gke.rendering import Address
from provisioner.emulator.kubernetes.api import KubernetesApi
from provisioner.emulator.locations import setting_for
from provisioner.emulator.scenario.model import Health, Kubernetes
from provisioner.emulator.server import HOST, Server
from provisioner.emulator.wire import NO_ANSWER, ApiError, Reply


class HostedControlPlanes(ControlPlanes):
    def __init__(self, settings: Kubernetes, advance: Callable[[], None], speed: float) -> None:
        super().__init__(settings)
        self._advance, self._speed = advance, speed
        self._lock = threading.RLock()
        self._server: Server | None = None
        self._ports: dict[Cluster, socket.socket] = {}

    def serve_on(self, server: Server | None) -> None:
        """Close every port, and open later ones on this server."""
        with self._lock:
            for cluster in list(self._ports):
                self.close(cluster)
            self._server = server

    def address(self, cluster: Cluster) -> Address:
        with self._lock:
            if self._server is None or self._settings.endpoint:
                return super().address(cluster)
            tls, authority = loopback_tls()
            if cluster not in self._ports:
                health = setting_for(self._settings.locations, cluster.location) or Health()
                app = partial(
                    self._handle, cluster, KubernetesApi(cluster, health, speed=self._speed)
                )
                try:
                    self._ports[cluster] = (
                        _closed_port()
                        if health.refuse_connections
                        else self._server.listen(app, tls=tls)
                    )
                except OSError as error:
                    raise ApiError(500, f"The emulator cannot open a port: {error}") from None
            port = self._ports[cluster].getsockname()[1]
            return self._address(f"{HOST}:{port}", authority)

    def close(self, cluster: Cluster) -> None:
        with self._lock:
            if self._server and (port := self._ports.pop(cluster, None)):
                self._server.close(port)
                cluster.rendered = None  # It names the port.

    def _handle(
        self,
        cluster: Cluster,
        api: KubernetesApi,
        method: str,
        target: str,
        body: bytes,
        headers: Mapping[str, str],
    ) -> Reply:
        self._advance()
        if cluster.gone_at is not None or cluster.control_plane_away:
            return Reply(NO_ANSWER, dropped=True)
        return api.handle(method, target, body, headers)


@cache
def loopback_tls() -> tuple[ssl.SSLContext, bytes]:
    """Return a server's context, and the PEM of a throwaway authority for its clients to trust."""
    # It is slow to import, and a client that never reads a running cluster need not wait for it.
    import trustme

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST, "localhost").configure_cert(context)
    return context, authority.cert_pem.bytes()


def _closed_port() -> socket.socket:
    """Return a port that refuses connections. It is bound, so nothing else can come to own it."""
    port = socket.socket()
    port.bind((HOST, 0))
    return port
