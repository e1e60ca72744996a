"""Lists where, and with which machines, a profile's clusters may be created."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from provisioner.nested import merge
from provisioner.spec.reading.section import fingerprint
from provisioner.spec.request.body import DEFAULT_POOL, legacy_pool
from provisioner.spec.request.fields import pool_fields
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.nodes import NodePool
from provisioner.spec.settings.variants import SeparatePool, variants
from provisioner.spec.values.locations import is_wildcard, known_zones, region_of


@dataclass(frozen=True)
class Place:
    """One entry in a profile's list of locations, with one variant of the default pool."""

    location: str
    # What the cluster's create request is built from.
    settings: Settings
    # Places with equal overrides have equal text here. Values are hashed, as they may be secret.
    overrides: str = ""
    # The index in `[location, *retry_locations]`.
    entry: int = 0
    # 0 for the default pool's own machine, and else its fallback's position, counted from 1.
    variant: int = 0
    # The further pools, if they are created on their own. `settings` then has none.
    pools: tuple[SeparatePool, ...] = ()


def places_of(entries: Sequence[tuple[str, Settings]]) -> tuple[Place, ...]:
    """Return every entry with the default pool's own machine, then with its first fallback, ..."""
    own = entries[0][1]
    # Most entries share the profile's own settings, and their places then share them too.
    distinct = {id(settings): settings for _, settings in entries}
    separate = any(settings.needs_separate_pools for settings in distinct.values())
    parts = {key: _split(settings, separate) for key, settings in distinct.items()}
    places = []
    for entry, (location, settings) in enumerate(entries):
        clusters, pools = parts[id(settings)]
        overrides = "" if settings is own else _overrides(own, settings)
        for variant, cluster in clusters.items():
            text = f"{overrides}+fallback{variant}" if variant else overrides
            places.append(Place(location, cluster, text, entry, variant, pools))
    return tuple(sorted(places, key=lambda place: place.variant))


def every_pool_in(places: Sequence[Place]) -> dict[int, tuple[SeparatePool, ...]]:
    """Return each entry's pools, the default one first, as they would be created on their own."""
    by_entry: dict[int, list[Place]] = {}
    for place in places:
        by_entry.setdefault(place.entry, []).append(place)
    return {entry: _every_pool(alike) for entry, alike in by_entry.items()}


def _every_pool(variants: Sequence[Place]) -> tuple[SeparatePool, ...]:
    settings, separate = variants[0].settings, variants[0].pools
    if settings.existing_cluster or settings.autopilot or settings.passed("nodePools"):
        return separate
    default = SeparatePool(DEFAULT_POOL, tuple(_default_pool(one.settings) for one in variants))
    return default, *separate, *(SeparatePool(one.name, (one,)) for one in settings.node_pools)


def _default_pool(settings: Settings) -> NodePool:
    keys = settings.model_fields_set & NodePool.model_fields.keys()
    values = {key: getattr(settings, key) for key in keys} | {"name": DEFAULT_POOL}
    pool = NodePool.from_valid(values, {"": settings.where()})
    if not (legacy := legacy_pool(settings)):
        return pool
    # These lie under the pool's own keys, as they do in the cluster's create.
    fields = merge(legacy, *pool_fields(pool).values(), pool.node_pool)
    return pool.model_copy(update={"node_pool": fields})


def _split(
    settings: Settings, separate: bool
) -> tuple[dict[int, Settings], tuple[SeparatePool, ...]]:
    """Return the settings of each variant's create request, and the pools that it leaves out."""
    if not separate:
        return {0: settings}, ()
    pools = (SeparatePool(one.name, tuple(variants(one).values())) for one in settings.node_pools)
    return variants(settings.model_copy(update={"node_pools": ()})), tuple(pools)


def _overrides(own: Settings, settings: Settings) -> str:
    ours, theirs = own.content(), settings.content()
    keys = sorted(ours | theirs)
    changed = {key: theirs.get(key) for key in keys if theirs.get(key) != ours.get(key)}
    return f"{','.join(changed)}#{fingerprint(changed)[:12]}" if changed else ""


def expand_places(
    places: Sequence[Place], zones_of: Callable[[Place], Sequence[str]] | None = None
) -> tuple[tuple[int, str], ...]:
    """Return each concrete location with the index of its place.

    A wildcard stands for the zones that no entry with equal overrides names.
    """
    named = {(place.location, place.overrides) for place in places}
    expanded: list[tuple[int, str]] = []
    for index, place in enumerate(places):
        if is_wildcard(place.location):
            zones = zones_of(place) if zones_of else known_zones(region_of(place.location))
            expanded += [(index, zone) for zone in zones if (zone, place.overrides) not in named]
        else:
            expanded.append((index, place.location))
    return tuple(expanded)
