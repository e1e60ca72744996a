"""Serves Compute's projects and regions with their quotas, its zones, and what they offer."""

from __future__ import annotations

from collections.abc import Callable

from provisioner.emulator.access import Access
from provisioner.emulator.compute.accelerators import GPUS
from provisioner.emulator.compute.filters import Filter
from provisioner.emulator.compute.listing import aggregated_list, by_link, plain_list
from provisioner.emulator.compute.networks import Networks
from provisioner.emulator.compute.quotas import Quotas
from provisioner.emulator.compute.zones import Zones, cpus_of
from provisioner.emulator.locations import is_location, is_zone, region_of
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.wire import LINK, Handler, Json, Request, not_found, project_number


class ZonesApi:
    """Renders what `Zones` and `Quotas` know."""

    def __init__(
        self, scenario: Scenario, access: Access, zones: Zones, quotas: Quotas, networks: Networks
    ) -> None:
        self._missing_zones = (*scenario.missing_zones, *scenario.compute.unreachable)
        self._page_size = scenario.compute.page_size
        self._quotas = quotas
        self._networks = networks
        self._access = access
        self._zones = zones

    def handlers(self) -> dict[str, Handler]:
        return {
            "projects.get": self.get_project,
            "regions.get": self.get_region,
            "zones.get": self.get_zone,
            "zones.list": self.list_zones,
            "machineTypes.aggregatedList": self.list_machine_types,
            "acceleratorTypes.aggregatedList": self.list_accelerator_types,
        }

    def get_project(self, request: Request) -> Json:
        project = self._access.compute(request, "projects.get")
        self._networks.open_project(project)
        account = f"{project_number(project)}-compute@developer.gserviceaccount.com"
        document = {"kind": "compute#project", "name": project, "defaultServiceAccount": account}
        link = {"selfLink": f"{LINK}projects/{project}"}
        return document | link | self._quotas.report(project, None)

    def get_region(self, request: Request) -> Json:
        project, region = self._access.compute(request, "regions.get"), request.params["name"]
        if not is_location(region) or is_zone(region):
            raise not_found(f"projects/{project}/regions/{region}")
        link = f"{LINK}projects/{project}"
        return {
            "kind": "compute#region",
            "name": region,
            "status": "UP",
            "zones": [f"{link}/zones/{zone}" for zone in self._zones.in_region(region)],
            "selfLink": f"{link}/regions/{region}",
            **self._quotas.report(project, region),
        }

    def get_zone(self, request: Request) -> Json:
        project, zone = self._access.compute(request, "zones.get"), request.params["name"]
        if zone not in self._zones.in_region(region_of(zone)):
            raise not_found(f"projects/{project}/zones/{zone}")
        return self._zone(project, zone)

    def list_zones(self, request: Request) -> Json:
        project = self._access.compute(request, "zones.list")
        items = sorted((self._zone(project, zone) for zone in self._zones.names), key=by_link)
        return plain_list(request, "zone", f"projects/{project}/zones", items, self._page_size)

    def list_machine_types(self, request: Request) -> Json:
        items = [_machine_type(name) for name in self._zones.machine_types]
        return self._list_offers(request, "machineType", items, self._zones.has_machine_type)

    def list_accelerator_types(self, request: Request) -> Json:
        items = [{"name": name, "maximumCardsPerInstance": 8} for name in self._zones.accelerators]
        return self._list_offers(request, "acceleratorType", items, self._zones.has_accelerator)

    def _zone(self, project: str, zone: str) -> Json:
        return {
            "kind": "compute#zone",
            "name": zone,
            "status": self._zones.status(zone),
            "region": f"{LINK}projects/{project}/regions/{region_of(zone)}",
            "selfLink": f"{LINK}projects/{project}/zones/{zone}",
        }

    def _list_offers(
        self, request: Request, kind: str, types: list[Json], offers: Callable[[str, str], bool]
    ) -> Json:
        link = f"{LINK}projects/{self._access.compute(request, f'{kind}s.list')}/zones"
        wanted = Filter(request.query.get("filter", ""))
        if wanted.fields == {"name"}:  # Filtering early saves building 30,000 items.
            types = list(filter(wanted.matches, types))
        items = [
            {
                "kind": f"compute#{kind}",
                **one,
                # Compute gives a machine type's zone by name, and an accelerator's by URL.
                "zone": zone if kind == "machineType" else f"{link}/{zone}",
                "selfLink": f"{link}/{zone}/{kind}s/{one['name']}",
            }
            for zone in self._zones.names
            if zone not in self._missing_zones
            for one in types
            if offers(zone, one["name"])
        ]
        scopes = [f"zones/{zone}" for zone in self._zones.names]
        unreachable = [f"zones/{zone}" for zone in self._missing_zones if is_zone(zone)]
        items.sort(key=by_link)
        return aggregated_list(
            request, kind, f"{kind}s", items, scopes, unreachable, self._page_size
        )


def _machine_type(name: str) -> Json:
    document: Json = {"name": name, "guestCpus": cpus_of(name)}
    if gpus := GPUS.get(name):
        implied = {"guestAcceleratorType": gpus.type, "guestAcceleratorCount": gpus.cards}
        document["accelerators"] = [implied]
    return document
