"""Finds a pool's ways of buying, GPUs and TPUs that do not go together or with its machine type."""

from provisioner.spec.reading.tree import Faults
from provisioner.spec.settings.nodes import MAX_NODES, NodeSettings
from provisioner.spec.values.machines import TPUS, implied_gpus, topology_chips, tpu_chips

# Only machines with this many chips can be joined into a slice of several nodes.
_CHIPS_OF_A_SLICE_NODE = 4


def machine_faults(nodes: NodeSettings) -> Faults:
    yield from _purchase(nodes)
    yield from _gpus(nodes)
    if nodes.flex_start:
        yield from _flex_start(nodes)
    if nodes.was_refused("machine_type"):
        return
    if problem := nodes.tpu_topology and _topology_problem(nodes, nodes.tpu_topology):
        yield nodes.where("tpu_topology"), problem
    else:
        yield from _slice_size(nodes)


def _purchase(nodes: NodeSettings) -> Faults:
    """Yield the ways of buying that are on together. A pool has only one."""
    ways = [key for key in ("spot", "preemptible", "flex_start") if getattr(nodes, key)]
    if nodes.named_reservation or (nodes.flex_start and nodes.reservation == "any"):
        ways.append("reservation")
    if len(ways) > 1:
        first, second, *_ = ways
        off = "none" if second == "reservation" else "false"
        advice = f"Keep one, with {first}: false or {second}: {off}."
        yield nodes.where(second), f"cannot be used with {first}. {advice}"


def _gpus(nodes: NodeSettings) -> Faults:
    machine, where = nodes.machine_type, nodes.where("accelerators")
    if nodes.accelerators and tpu_chips(machine):
        yield where, f"{machine} has TPUs, and takes no accelerators."
    elif nodes.accelerators and (built_in := implied_gpus(machine)):
        # A virtual workstation has the same GPUs, under a name of its own.
        given = [(gpu.type.removesuffix("-vws"), gpu.count) for gpu in nodes.accelerators]
        if given != [(built_in.type, built_in.count)]:
            yield (
                where,
                f"{machine} always has {built_in.count} {built_in.type}. Leave this out, or write "
                f"{{type: {built_in.type}, count: {built_in.count}}}.",
            )


def _flex_start(nodes: NodeSettings) -> Faults:
    empty = "a flex_start pool starts with no nodes"
    bounds, passed = nodes.autoscaling, nodes.node_pool.get("autoscaling")
    if bounds and (bounds.min or bounds.total_min):
        yield nodes.where("autoscaling"), f"{empty}, so the minimum must be 0."
    elif nodes.num_nodes == 0 and not (bounds or nodes.tpu_topology or passed):
        problem = f"{empty}, and this is the most that it may get. Give 1 or more, or autoscaling."
        yield nodes.where("num_nodes"), problem
    for field in filter(nodes.passed_config, ("spot", "preemptible")):
        yield nodes.where("flex_start"), f"cannot be used with node_pool.config.{field}. Keep one."


def _topology_problem(nodes: NodeSettings, topology: str) -> str | None:
    machine = nodes.machine_type or ""
    if not (chips := tpu_chips(machine)):
        return "needs a machine_type with TPUs, such as ct6e-standard-4t."
    known, total = TPUS.get(machine), topology_chips(topology)
    if known and known.dimensions != topology.count("x") + 1:
        example = "2x2x4" if known.dimensions == 3 else "4x4"
        return f"a topology of {machine} has {known.dimensions} dimensions, as {example} does."
    if total % chips:
        return f"{topology} is {total} chip(s), which do not fill nodes of {chips} ({machine})."
    if total > chips != _CHIPS_OF_A_SLICE_NODE:
        larger = f"{machine.rpartition('-')[0]}-{_CHIPS_OF_A_SLICE_NODE}t"
        return f"{topology} needs several nodes, and only {larger} can be joined into a slice."
    if total > chips and any(int(side) % 2 for side in topology.split("x")[:2]):
        return f"{topology} cannot be made of nodes whose chips lie 2x2. Make its sides even."
    if total // chips > MAX_NODES:
        return f"{topology} is {total // chips:,} nodes. The most is {MAX_NODES:,}."
    policy = nodes.node_pool.get("placementPolicy", {}).get("policyName")
    if total > chips and machine.startswith("tpu7x-") and not policy:
        return (
            f"a slice of several {machine} nodes needs a Compute workload policy. Create one, and "
            "name it in node_pool.placementPolicy.policyName."
        )
    return None


def _slice_size(nodes: NodeSettings) -> Faults:
    if not (count := nodes.slice_nodes):
        return
    size = f"tpu_topology {nodes.tpu_topology} is {count} node(s) of {nodes.machine_type}"
    may_start_empty = nodes.autoscaling or nodes.flex_start
    if nodes.num_nodes not in (None, count, *[0] * bool(may_start_empty)):
        yield nodes.where("num_nodes"), f"{size}, not {nodes.num_nodes}. Leave it to the topology."
    if (bounds := nodes.autoscaling) and count > 1:
        least, most = bounds.min or bounds.total_min, bounds.max or bounds.total_max
        if most != count or least not in (0, count):
            yield nodes.where("autoscaling"), f"{size}, which come together. Use {{max: {count}}}."
