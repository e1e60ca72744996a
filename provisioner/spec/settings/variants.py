"""Turns a pool with `fallbacks` and `node_locations: any` into the settings of each choice."""

from dataclasses import dataclass
from typing import TypeVar

from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.layers import overlay
from provisioner.spec.settings.nodes import Accelerator, Fallback, NodePool, NodeSettings
from provisioner.spec.values.locations import is_zone
from provisioner.spec.values.machines import implied_gpus

S = TypeVar("S", bound=NodeSettings)


@dataclass(frozen=True)
class SeparatePool:
    """A further pool that is created on its own, once its cluster runs."""

    name: str
    # The pool, and then each fallback laid over it. None of them has `fallbacks`.
    variants: tuple[NodePool, ...]


def variants(nodes: S) -> dict[int, S]:
    """Return the pool at 0, and each fallback laid over it at its position, counted from 1.

    A fallback that repeats an earlier variant is left out. An inherited list can have one.
    """
    if not (nodes.has_choices or nodes.flex_start):
        return {0: nodes}
    found = {0: with_implied_gpus(_without_fallbacks(nodes))}
    for position, fallback in enumerate(nodes.fallbacks, 1):
        variant = laid_over(nodes, fallback)
        if _effect(variant) not in map(_effect, found.values()):
            found[position] = variant
    return found


def laid_over(nodes: S, fallback: Fallback) -> S:
    variant = overlay(type(nodes), _without_fallbacks(nodes), fallback)
    built_in = implied_gpus(variant.machine_type)
    changed = variant.machine_type != nodes.machine_type
    if built_in and changed and "accelerators" not in fallback.model_fields_set:
        # The new machine decides the GPUs. The pool's choice of driver still holds.
        update = {"type": built_in.type, "count": built_in.count}
        gpus = tuple(gpu.model_copy(update=update) for gpu in variant.accelerators[:1])
        variant = variant.model_copy(update={"accelerators": gpus})
    return with_implied_gpus(variant)


def with_implied_gpus(nodes: S) -> S:
    """Name the GPUs that the machine type implies, as Google's own tools do in their requests."""
    built_in = implied_gpus(nodes.machine_type)
    if not built_in or nodes.accelerators or nodes.passed_config("accelerators"):
        return nodes
    gpus = Accelerator.from_valid({"type": built_in.type, "count": built_in.count}, {})
    return nodes.model_copy(update={"accelerators": (gpus,)})


def in_zone(settings: Settings, location: str, zone: str) -> Settings:
    """Return the settings with the default pool's `any` resolved to `zone`."""
    if not settings.any_zone:
        return settings
    if not is_zone(location):
        return settings.model_copy(update={"node_locations": (zone,)})
    # A zonal cluster's own list must include its zone, but a pool's list need not.
    elsewhere = {"locations": [zone]} if zone != location else {}
    update = {"node_locations": (), "node_pool": {**settings.node_pool, **elsewhere}}
    return settings.model_copy(update=update)


def _without_fallbacks(nodes: S) -> S:
    return nodes.model_copy(update={"fallbacks": ()})


def _effect(nodes: NodeSettings) -> dict[str, object]:
    """Return the content, in which a way of buying that is turned off equals one that is unset."""
    off = {key for key in ("spot", "preemptible", "flex_start") if not getattr(nodes, key)}
    return {key: value for key, value in nodes.content().items() if key not in off}
