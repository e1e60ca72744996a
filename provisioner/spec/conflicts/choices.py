"""Finds what is wrong with a pool's `fallbacks` and `node_locations: any`."""

from collections.abc import Callable
from typing import TypeVar

from provisioner.spec.reading.tree import Faults, Where
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.nodes import Fallback, NodeKeys, NodeSettings
from provisioner.spec.settings.variants import laid_over, variants
from provisioner.spec.values.machines import implied_gpus, takes_gpus

S = TypeVar("S", bound=NodeSettings)


def in_every_variant(nodes: S, check: Callable[[S], Faults]) -> Faults:
    """Yield what `check` finds in a pool, and then what else it finds in each fallback."""
    own = list(check(nodes))
    yield from own
    for fallback in (one for one in nodes.fallbacks if one.is_whole):
        variant = laid_over(nodes, fallback)
        for where, problem in check(variant):
            if (where, problem) not in own:
                yield _at_the_fallback(nodes, fallback, where, problem)


def _at_the_fallback(
    nodes: NodeSettings, fallback: Fallback, where: Where, problem: str
) -> tuple[Where, str]:
    """Move a fault of an inherited key to the fallback, which is where it must be mended."""
    for key in NodeKeys.model_fields.keys() - fallback.model_fields_set:
        if nodes.mentions(key) and nodes.where(key) == where:
            return fallback.where(), f"inherits {key} from its pool: {problem}"
    return where, problem


def choice_faults(nodes: NodeSettings) -> Faults:
    """Yield the faults of a pool's list of fallbacks."""
    # A list from a layer below serves other pools too, so what it repeats is only skipped.
    own_list = nodes.where("fallbacks").path == nodes.where().key("fallbacks").path
    kept, flexible = variants(nodes), nodes.flex_start
    for position, fallback in enumerate(nodes.fallbacks, 1):
        variant = kept.get(position)
        if variant and flexible:
            yield (
                fallback.where(),
                "comes after flex_start, which must be the last choice: such a pool is ready as "
                "soon as it exists. Make flex_start: true the last fallback.",
            )
        elif variant and variant.machine_type != nodes.machine_type:
            yield from _unfit_for_the_machine(nodes, fallback, variant)
        elif not variant and own_list and fallback.is_whole:
            yield fallback.where(), "is the same as the pool or as an earlier fallback. Remove it."
        flexible = flexible or bool(variant and variant.flex_start)


def _unfit_for_the_machine(nodes: NodeSettings, fallback: Fallback, variant: NodeKeys) -> Faults:
    """Yield the pool's keys that hold only for its own machine type."""
    machine, given = variant.machine_type or "the default machine", fallback.model_fields_set

    def fault(problem: str, key: str, instead: str) -> Faults:
        if key not in given:
            yield fallback.where(), f"{problem} Give this fallback its own {key}, or {instead}."

    if name := variant.named_reservation:
        problem = f"inherits the reservation {name}, which holds another machine than {machine}."
        yield from fault(problem, "reservation", "reservation: none")
    built_in = implied_gpus(nodes.machine_type)
    if built_in and takes_gpus(machine) and not variant.accelerators:
        problem = f"{machine} cannot have the pool's {built_in.type}, and has no GPU of its own."
        yield from fault(problem, "accelerators", "accelerators: [] to go without")


def any_zone_faults(nodes: NodeSettings) -> Faults:
    if not nodes.any_zone:
        return
    where = nodes.where("node_locations")
    if len(nodes.node_locations) > 1:
        yield (
            where,
            "any stands alone. To prefer a zone, name it here, and add the fallback "
            "{node_locations: any}.",
        )
    if "locations" in nodes.node_pool:
        yield where, "node_pool.locations names zones too. Keep one."
    if isinstance(nodes, Settings) and nodes.passed("locations"):
        yield where, "cluster.locations names zones too. Keep one."
    if isinstance(nodes, Settings) and nodes.autopilot:
        yield where, "Autopilot chooses among the zones itself. Remove this, or list zones."
