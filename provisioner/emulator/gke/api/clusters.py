"""Serves GKE's calls on clusters and operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from provisioner.emulator.access import Access
from provisioner.emulator.gke.clusters import Clusters
from provisioner.emulator.gke.control_planes import ControlPlanes
from provisioner.emulator.gke.operations import Operations
from provisioner.emulator.gke.records import Cluster, Operation
from provisioner.emulator.gke.rendering import cluster_json, operation_json
from provisioner.emulator.gke.validation import checked_labels, parse_cluster
from provisioner.emulator.gke.versions import server_config
from provisioner.emulator.locations import covers, is_location
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError, Handler, Json, Request

T = TypeVar("T")


@dataclass
class GkeApi:
    """Checks requests and renders replies. `Clusters` does the work."""

    scenario: Scenario
    timeline: Timeline
    access: Access
    clusters: Clusters
    operations: Operations
    control_planes: ControlPlanes

    def handlers(self) -> dict[str, Handler]:
        return {
            "operations.get": self.get_operation,
            "operations.list": self.list_operations,
            "clusters.get": self.get_cluster,
            "clusters.list": self.list_clusters,
            "clusters.create": self.create_cluster,
            "clusters.delete": self.delete_cluster,
            "clusters.setResourceLabels": self.set_labels,
            "serverConfig.get": self.get_server_config,
        }

    def create_cluster(self, request: Request) -> Json:
        project, location = self._check_access(request, "clusters.create")
        body = request.json().get("cluster", {})
        cluster = parse_cluster(project, location, body, self.scenario)
        return _operation(self.clusters.create(cluster))

    def get_cluster(self, request: Request) -> Json:
        return self.render(self.find_cluster(request, "clusters.get"))

    def list_clusters(self, request: Request) -> Json:
        def show(cluster: Cluster) -> Json | None:
            return self.render(cluster) if cluster.visible_at <= self.timeline.now else None

        return self._list(request, "clusters", self.clusters.by_location, show)

    def delete_cluster(self, request: Request) -> Json:
        return _operation(self.clusters.delete(self.find_cluster(request, "clusters.delete")))

    def set_labels(self, request: Request) -> Json:
        cluster, body = self.find_cluster(request, "clusters.update"), request.json()
        labels = checked_labels(body.get("resourceLabels", {}))
        return _operation(self.clusters.relabel(cluster, labels, body.get("labelFingerprint")))

    def get_operation(self, request: Request) -> Json:
        return _operation(self.find_operation(request, "operations.get"))

    def find_operation(self, request: Request, permission: str) -> Operation:
        place = self._check_access(request, permission)
        operation = self.operations.by_location[place].get(request.params["name"])
        if operation is None:
            raise _not_found(request, "operations")
        return operation

    def list_operations(self, request: Request) -> Json:
        return self._list(request, "operations", self.operations.by_location, _operation)

    def get_server_config(self, request: Request) -> Json:
        _, location = self._check_access(request, "clusters.list")
        return server_config(self.scenario, location)

    def _check_access(
        self, request: Request, permission: str, anywhere: bool = False
    ) -> tuple[str, str]:
        """Make the checks that come before every GKE call. Return the project and location."""
        project, location = self.access.gke(request, permission), request.params["location"]
        if not (anywhere and location == "-") and not is_location(location):
            raise ApiError(400, f'Location "{location}" does not exist.')
        return project, location

    def find_cluster(self, request: Request, permission: str) -> Cluster:
        place = self._check_access(request, permission)
        cluster = self.clusters.by_location[place].get(request.params["name"])
        if cluster is None or cluster.visible_at > self.timeline.now:
            raise _not_found(request, "clusters")
        return cluster

    def _list(
        self,
        request: Request,
        collection: str,
        index: Mapping[tuple[str, str], Mapping[str, T]],
        show: Callable[[T], Json | None],
    ) -> Json:
        project, wanted = self._check_access(request, f"{collection}.list", anywhere=True)
        missing = [z for z in self.scenario.missing_zones if wanted in ("-", z)]
        items = [
            item
            for (owner, location), records in index.items()
            if owner == project and wanted in ("-", location)
            if not any(covers(zone, location) for zone in missing)
            for item in map(show, records.values())
            if item
        ]
        return {key: one for key, one in ((collection, items), ("missingZones", missing)) if one}

    def render(self, cluster: Cluster) -> Json:
        if cluster.rendered is None:
            address = None if cluster.ready_at is None else self.control_planes.address(cluster)
            cluster.rendered = cluster_json(cluster, address, self.scenario, self.timeline.now)
        return cluster.rendered


def _operation(operation: Operation) -> Json:
    if operation.rendered is None:
        operation.rendered = operation_json(operation)
    return operation.rendered


def _not_found(request: Request, collection: str) -> ApiError:
    path = "projects/{project}/zones/{location}/{0}/{name}".format(collection, **request.params)
    return ApiError(404, f"Not found: {path}.")
