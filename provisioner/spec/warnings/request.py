"""Works out what a profile asks GKE for, once for all locations that share their settings."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from provisioner.nested import dig, merge
from provisioner.spec.places import Place, expand_places
from provisioner.spec.profile import Profile
from provisioner.spec.request.body import ZONES_OF_A_REGION, pool_bodies, pool_body
from provisioner.spec.request.fields import Json, cluster_fields
from provisioner.spec.root import Spec
from provisioner.spec.settings.nodes import NodePool, NodeSettings
from provisioner.spec.values.locations import is_zone


class Request:
    """What a profile asks GKE for, in all of its locations that share one `Settings`."""

    def __init__(
        self,
        spec: Spec,
        profile: Profile,
        place: Place,
        locations: list[str],
        instead: NodePool | None = None,
    ) -> None:
        """`instead` is a fallback that stands in for the further pool of its name."""
        self._spec, self._place = spec, place
        self.profile, self.locations = profile, locations
        self.settings = settings = place.settings
        self.cluster = merge(*cluster_fields(settings).values(), settings.cluster)
        zones = max(self.zone_counts(), default=1)
        # Each pool comes with the section of the spec that a warning should point at.
        owners = iter((settings, *settings.node_pools))
        inline = [] if settings.existing_cluster else pool_bodies(settings, zones)
        self.pools: list[tuple[NodeSettings, Json]] = [
            (next(owners, settings), pool) for pool in inline
        ]
        zones = len(settings.zones) or zones
        for pool in place.pools:
            nodes = instead if instead and instead.name == pool.name else pool.variants[0]
            # Which zone `any` gets makes no difference to a warning.
            zone = "any" if nodes.any_zone else None
            body = pool_body(settings, nodes, zone=zone, zones=zones, version=None)
            self.pools.append((nodes, body))
        project = profile.project or spec.project or ""
        self.network = project if settings.create_network else settings.network_path(project)

    def with_each_fallback(self) -> Iterator["Request"]:
        """Yield this request, and then what each fallback of a further pool makes of it."""
        yield self
        if not self._place.variant:
            for nodes in (nodes for pool in self._place.pools for nodes in pool.variants[1:]):
                yield Request(self._spec, self.profile, self._place, self.locations, nodes)

    def range_name(self, key: str) -> str:
        """Return the name of the secondary range that the request gives, or else ""."""
        text = self.settings.range_of(key)
        return text if text[:1].isalpha() else ""

    def ip_range(self, key: str) -> str:
        """Return a range given as a size or a CIDR, by its key or under `cluster:`, or else ""."""
        text = self.settings.range_of(key)
        try:
            network = IPv4Network(f"0.0.0.0{text}" if text.startswith("/") else text)
        except ValueError:
            return ""
        return f"/{network.prefixlen}" if text.startswith("/") else str(network)

    def zone_counts(self) -> list[int]:
        """Return the different numbers of zones that these locations give a pool by default."""
        one = self.settings.any_zone
        return sorted({1 if one or is_zone(at) else ZONES_OF_A_REGION for at in self.locations})

    def most_nodes(self, pool: Json, zones: int) -> int:
        zones = len(pool.get("locations") or self.cluster.get("locations") or ()) or zones
        bounds = pool["autoscaling"] if dig(pool, "autoscaling", "enabled") else {}
        per_zone: int = max(pool["initialNodeCount"], bounds.get("maxNodeCount", 0))
        return max(per_zone * zones, int(bounds.get("totalMaxNodeCount", 0)))


def requests_of(spec: Spec, profile: Profile) -> Iterator[Request]:
    groups: dict[int, tuple[Place, list[str]]] = {id(p.settings): (p, []) for p in profile.places}
    for index, location in expand_places(profile.places):
        groups[id(profile.places[index].settings)][1].append(location)
    return (Request(spec, profile, place, locations) for place, locations in groups.values())
