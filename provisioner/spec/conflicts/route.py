"""Finds the faults that show only across all of a profile's places."""

from collections.abc import Sequence

from provisioner.spec.places import Place
from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import POOL_LABEL

# A run puts these on the nodes of the pools that it creates on their own.
_RESERVED_NODE_LABELS = (POOL_LABEL, "provision-run", "provision-expires")


def route_faults(places: Sequence[Place]) -> Faults:
    yield from _flex_start_too_early(places)
    for place in (place for place in places if place.pools and not place.variant):
        if (place.settings.image_type or "").startswith("windows"):
            problem = "a cluster whose pools have choices is created with only this pool, and "
            yield place.settings.where("image_type"), problem + "system pods need Linux."
        for nodes in (nodes for pool in place.pools for nodes in pool.variants):
            passed = nodes.passed_config("labels") or {}
            for key, labels in (("node_labels", nodes.node_labels), ("node_pool", passed)):
                for label in (label for label in _RESERVED_NODE_LABELS if label in labels):
                    yield nodes.where(key), f"the run sets the node label {label}. Rename yours."


def _flex_start_too_early(places: Sequence[Place]) -> Faults:
    """Yield a default pool with `flex_start` that hides a later location's ordinary machines."""
    first = next((n for n, place in enumerate(places) if place.settings.flex_start), len(places))
    for later in places[first + 1 :]:
        if not later.settings.flex_start and later.entry != places[first].entry:
            yield (
                places[first].settings.where("flex_start"),
                "must be the last choice, since such a pool is ready as soon as it exists. "
                f"The machines in {later.location} would never be tried.",
            )
            return
