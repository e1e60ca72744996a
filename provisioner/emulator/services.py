"""Builds the emulated services from a scenario, and connects them to each other."""

from __future__ import annotations

from provisioner.emulator.access import Access
from provisioner.emulator.boskos import BoskosApi
from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.networks import Networks
from provisioner.emulator.compute.operations import Operations
from provisioner.emulator.compute.quotas import Quotas
from provisioner.emulator.compute.resources_api import ResourcesApi
from provisioner.emulator.compute.zones import Zones
from provisioner.emulator.compute.zones_api import ZonesApi
from provisioner.emulator.gke.api.clusters import GkeApi
from provisioner.emulator.gke.api.groups import GroupsApi
from provisioner.emulator.gke.api.pools import PoolsApi
from provisioner.emulator.gke.capacity import Capacity
from provisioner.emulator.gke.cluster_network import ClusterNetwork
from provisioner.emulator.gke.clusters import Clusters
from provisioner.emulator.gke.control_planes import ControlPlanes
from provisioner.emulator.gke.machines import Machines
from provisioner.emulator.gke.operations import Operations as GkeOperations
from provisioner.emulator.gke.pools import Pools
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.leftovers.controllers import Controllers
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.storage_api import StorageApi
from provisioner.emulator.timeline import Timeline


class Services:
    """Holds the parts of one Cloud. None has a lock, so use them only under the Cloud's."""

    def __init__(
        self, scenario: Scenario, timeline: Timeline, control_planes: ControlPlanes
    ) -> None:
        compute, zones, quotas = scenario.compute, Zones(scenario), Quotas(scenario.quota)
        self._control_planes = control_planes
        self.access = access = Access(scenario, timeline)
        self.inventory = inventory = Inventory(scenario.seed, timeline, quotas)
        self.networks = networks = Networks(compute, inventory)
        self.operations = operations = Operations(scenario, timeline)
        self.controllers = Controllers(scenario, inventory)
        self.boskos = BoskosApi(scenario.boskos, timeline, self._wipe)
        cluster_network = ClusterNetwork(compute, inventory, networks)
        self.failures = Rules(scenario.failures, f"{scenario.seed}/failures")
        capacity = Capacity(scenario, timeline, zones, quotas, cluster_network, self.failures)
        gke_operations = GkeOperations(scenario, timeline)
        self.machines = machines = Machines(scenario, timeline)
        self.clusters = Clusters(
            scenario,
            timeline,
            capacity,
            gke_operations,
            machines,
            on_ready=self.controllers.cluster_ready,
            on_gone=self._cluster_gone,
        )
        self.pools = Pools(
            scenario, timeline, capacity, gke_operations, machines, self.clusters.delete_failures
        )
        gke = GkeApi(scenario, timeline, access, self.clusters, gke_operations, control_planes)
        apis = (
            access,
            self.boskos,
            gke,
            PoolsApi(scenario, gke, self.pools),
            GroupsApi(timeline, access, machines),
            ZonesApi(scenario, access, zones, quotas, networks),
            ResourcesApi(compute, access, zones, quotas, inventory, networks, operations),
            StorageApi(scenario.storage, timeline, access),
        )
        self.handlers = {call: one for api in apis for call, one in api.handlers().items()}

    def _cluster_gone(self, cluster: Cluster) -> None:
        self._control_planes.close(cluster)
        self.controllers.cluster_gone(cluster)

    def _wipe(self, project: str) -> None:
        """Remove all that a project did not come with, as Boskos's janitor does."""
        for cluster in self.clusters.history:
            if cluster.project == project and cluster.gone_at is None:
                self.clusters.remove(cluster)
        for resource in reversed(list(self.inventory.by_path.values())):
            if resource.project == project and resource.made_by != "project":
                self.inventory.remove(resource)
