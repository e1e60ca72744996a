"""Serves GKE's calls on node pools, and the cancelling of their operations."""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.emulator.gke.api.clusters import GkeApi
from provisioner.emulator.gke.api.pool_updates import updated_body
from provisioner.emulator.gke.operations import refuse_during
from provisioner.emulator.gke.pools import Pools
from provisioner.emulator.gke.records import Cluster, Operation, Pool
from provisioner.emulator.gke.rendering import operation_json
from provisioner.emulator.gke.validation import parse_pool
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.wire import ApiError, Handler, Json, Request


@dataclass
class PoolsApi:
    """Checks requests and renders replies. `Pools` does the work."""

    scenario: Scenario
    gke: GkeApi
    pools: Pools

    def handlers(self) -> dict[str, Handler]:
        return {
            "nodePools.create": self.create,
            "nodePools.get": self.get,
            "nodePools.list": self.list,
            "nodePools.delete": self.delete,
            "nodePools.update": self.update,
            "nodePools.setSize": self.set_size,
            "nodePools.setAutoscaling": self.set_autoscaling,
            "operations.cancel": self.cancel,
        }

    def create(self, request: Request) -> Json:
        cluster = self.gke.find_cluster(request, "clusters.update")
        pool = parse_pool(cluster, request.json().get("nodePool", {}), self.scenario)
        return _accepted(self.pools.create(cluster, pool))

    def get(self, request: Request) -> Json:
        cluster = self.gke.find_cluster(request, "clusters.get")
        index = cluster.pools.index(_pool(cluster, request))
        document: Json = self.gke.render(cluster)["nodePools"][index]
        return document

    def list(self, request: Request) -> Json:
        document = self.gke.render(self.gke.find_cluster(request, "clusters.get"))
        return {"nodePools": document["nodePools"]} if "nodePools" in document else {}

    def delete(self, request: Request) -> Json:
        return _accepted(self.pools.delete(*self._to_change(request)))

    def update(self, request: Request) -> Json:
        (cluster, pool), changes = self._to_change(request), request.json()
        if changes.get("etag") not in (None, "", cluster.etag(pool)):
            raise ApiError(409, "The node pool has changed since its etag was read.", "ABORTED")
        body, recreates = updated_body(pool, changes, self.scenario.pools)
        body = parse_pool(cluster, body, self.scenario).body
        return _accepted(self.pools.update(cluster, pool, body, recreates=recreates))

    def set_size(self, request: Request) -> Json:
        (cluster, pool), size = self._to_change(request), request.json().get("nodeCount", 0)
        if type(size) is not int or size < 0:
            raise ApiError(400, f"Invalid value at 'node_count': {size!r}")
        return _accepted(self.pools.resize(cluster, pool, size))

    def set_autoscaling(self, request: Request) -> Json:
        cluster, pool = self._to_change(request)
        body = pool.body | {"autoscaling": request.json().get("autoscaling", {})}
        body = parse_pool(cluster, body, self.scenario).body
        return _accepted(self.pools.set_autoscaling(cluster, pool, body))

    def cancel(self, request: Request) -> Json:
        self.pools.cancel(self.gke.find_operation(request, "clusters.update"))
        return {}

    def _to_change(self, request: Request) -> tuple[Cluster, Pool]:
        cluster = self.gke.find_cluster(request, "clusters.update")
        # A cancelled create holds its pool's name for a while after the pool has gone.
        refuse_during(cluster.pool_operations.get(request.params["pool"]))
        return cluster, _pool(cluster, request)


def _pool(cluster: Cluster, request: Request) -> Pool:
    if pool := cluster.pool(request.params["pool"]):
        return pool
    raise ApiError(404, f'Not found: node pool "{request.params["pool"]}" not found.')


def _accepted(operation: Operation) -> Json:
    # Unlike a cluster's operations, a pool's are first shown as pending.
    return operation_json(operation) | {"status": "PENDING"}
