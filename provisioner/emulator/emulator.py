"""Serves the emulated cloud over HTTP on loopback."""

from __future__ import annotations

from typing import Any

from provisioner.emulator.cloud import Cloud
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.kubernetes.hosting import HostedControlPlanes
from provisioner.emulator.scenario.loading import ScenarioSource, load_scenario
from provisioner.emulator.server import HOST, Server
from provisioner.errors import UsageError

DEFAULT_SPEED = 240.0  # Four minutes to the second, so a typical create takes 1.4 s.


class Emulator:
    """Serves a Cloud over HTTP while it is entered, or between `start` and `stop`."""

    def __init__(self, scenario: ScenarioSource = None, port: int = 0) -> None:
        scenario = load_scenario(scenario)
        speed = scenario.speed or DEFAULT_SPEED
        scenario = scenario.model_copy(update={"speed": speed})
        self._control_planes = HostedControlPlanes(
            scenario.kubernetes, lambda: self.cloud.advance(), speed
        )
        self.cloud: Cloud = Cloud(scenario, control_planes=self._control_planes)
        self._port = port
        self._server: Server | None = None

    @property
    def endpoint(self) -> str:
        if not self._port:
            raise UsageError("The emulator has no endpoint until it is started.")
        return f"http://{HOST}:{self._port}"

    def start(self) -> Emulator:
        if self._server:
            raise UsageError("The emulator is already running.")
        server = Server()
        try:
            self._port = server.listen(self.cloud.handle, self._port).getsockname()[1]
        except (OSError, OverflowError) as error:
            server.stop()
            raise UsageError(f"The emulator cannot listen on port {self._port}: {error}") from None
        self._server = server
        self._control_planes.serve_on(server)
        return self

    def stop(self) -> None:
        if self._server:
            self._control_planes.serve_on(None)
            self._server.stop()
            self._server = None

    def __enter__(self) -> Emulator:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def stockout(self, location: str, **options: Any) -> None:
        """Make creates that need machines in this location fail. See `Cloud.stockout`."""
        self.cloud.stockout(location, **options)

    def clusters(self) -> list[Cluster]:
        return self.cloud.clusters()
