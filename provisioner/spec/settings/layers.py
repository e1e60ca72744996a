"""Lays one layer of keys over another: an entry over its profile, and a profile over `defaults`."""

from typing import Any, TypeVar

from provisioner.spec.reading.section import Section
from provisioner.spec.reading.tree import EmptyMapping
from provisioner.spec.settings.cluster import (
    NOT_FOR_AUTOPILOT,
    NOT_FOR_EXISTING,
    SHARED_BY_POOLS,
    Settings,
)
from provisioner.spec.settings.nodes import NodeKeys, NodePool, NodeSettings

S = TypeVar("S", bound=NodeSettings)


def overlay(kind: type[S], base: NodeSettings, top: NodeKeys) -> S:
    """Override `base` with `top`. Mappings are joined key by key, and null restores a default."""
    keys = kind.model_fields.keys()
    own = top.model_fields_set & keys
    inherited = keys - {key for key in own if not top.mentions(key)}
    if isinstance(top, Settings) and top.autopilot:
        # Autopilot would refuse the node settings that are meant for the spec's other clusters.
        inherited -= NOT_FOR_AUTOPILOT
    if isinstance(top, Settings) and top.existing_cluster:
        # The same goes for a cluster that exists, apart from the keys that reach further pools.
        inherited -= NOT_FOR_EXISTING - {*SHARED_BY_POOLS, "labels"}
        inherited -= {"count", "exact_name", "retry_locations"}
    values = {key: getattr(base, key) for key in base.model_fields_set & inherited}
    values |= {key: _join(key, values.get(key), getattr(top, key)) for key in own}
    origins = {key: where for key, where in base._origins.items() if key in inherited}
    return kind.from_valid(values, {"": base.where()} | origins | top._origins)


def _join(key: str, below: Any, above: Any) -> Any:
    if key == "node_pools" and below:
        namesakes = {pool.name: pool for pool in below}
        return tuple(overlay(NodePool, namesakes.get(pool.name, pool), pool) for pool in above)
    if key == "readiness" and isinstance(below, Section) and isinstance(above, Section):
        return below.model_copy(update={k: getattr(above, k) for k in above.model_fields_set})
    return _join_mappings(below, above)


def _join_mappings(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict) and not isinstance(above, EmptyMapping):
        return below | {key: _join_mappings(below.get(key), value) for key, value in above.items()}
    return above
