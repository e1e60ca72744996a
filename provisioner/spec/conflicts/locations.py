"""Finds settings that cannot hold in one of a profile's locations."""

import re
from functools import partial

from provisioner.spec.conflicts.choices import in_every_variant
from provisioner.spec.reading.tree import Faults, Where
from provisioner.spec.request.body import (
    ZONES_OF_A_REGION,
)
from provisioner.spec.settings.cluster import (
    Settings,
)
from provisioner.spec.settings.nodes import NodePool, NodeSettings
from provisioner.spec.values.locations import is_wildcard, is_zone, region_of

_OVERRIDE = "An entry of retry_locations can be a mapping with its own"


def location_faults(settings: Settings, location: str, where: Where) -> Faults:
    """Yield the settings that cannot hold in `location`, which is written at `where`."""
    if settings.autopilot and is_zone(location) and not settings.existing_cluster:
        yield where, f"Autopilot clusters are regional. Did you mean {region_of(location)}?"
    if settings.existing_cluster and is_wildcard(location):
        yield where, "an existing cluster is in one place. Give its zone or its region."
    yield from in_every_variant(settings, partial(_cluster_zones, location, where))
    for pool in settings.node_pools:
        yield from in_every_variant(pool, partial(_pool_zones, location, where, settings))
    region = region_of(location)
    home = re.search("/regions/([^/]+)/", settings.subnetwork or "")
    if home and home[1] != region:
        yield where, f"the subnetwork is in {home[1]}, not {region}. {_OVERRIDE} subnetwork."


def _cluster_zones(location: str, where: Where, settings: Settings) -> Faults:
    zones = settings.zones
    inside = all(region_of(zone) == region_of(location) for zone in zones)
    if zones and inside and is_zone(location) and location not in zones:
        problem = f"node_locations must include the cluster's own zone, {location}."
        yield where, f"{problem} {_OVERRIDE} node_locations."
    # A further pool that names no zones has the cluster's, which a fallback may change.
    for nodes in (settings, *settings.node_pools):
        yield from _pool_zones(location, where, settings, nodes)


def _pool_zones(location: str, where: Where, settings: Settings, nodes: NodeSettings) -> Faults:
    region = region_of(location)
    if outside := [zone for zone in nodes.zones if region_of(zone) != region]:
        whose = f"pool {nodes.name}'s " if isinstance(nodes, NodePool) else ""
        problem = f"{whose}node_locations has {outside[0]}, which is outside {region}."
        yield where, f"{problem} {_OVERRIDE} node_locations."
    own = nodes.node_locations or nodes.node_pool.get("locations")
    named = own or settings.node_locations or settings.passed("locations") or ()
    zones = len(named) or (1 if is_zone(location) else ZONES_OF_A_REGION)
    unknown = nodes.was_refused("node_locations") or settings.was_refused("node_locations")
    if (nodes.slice_nodes or 0) > 1 and zones > 1 and not unknown:
        yield (
            nodes.where("tpu_topology"),
            f"a slice of several nodes lies in one zone, and in {location} this pool has {zones}. "
            "Set node_locations to one zone, or to any.",
        )
