"""The questions about pools that need no stockout. Each function yields questions and answers.

Each answer is made of fixed words, counts and durations, so that it can be published.
"""

from provisioner.spec import implied_gpus
from tests.live.pools.probe import DEFAULT_POOL, SMALL
from tests.live.unknowns import NOT_SEEN

GPU_MACHINE = "g2-standard-4"
AUTOSCALING = {"enabled": True, "maxNodeCount": 1, "locationPolicy": "ANY"}
FLEX_START = {
    "flexStart": True,
    "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"},
}


def yes_or_no(fact):
    return "yes" if fact else "no"


def seconds(age):
    return NOT_SEEN if age is None else f"{age:.0f} s"


def machine_fields(machine):
    """Name a machine's GPUs too, since what omitting them does is a question of its own."""
    if not (implied := implied_gpus(machine)):
        return {"machineType": machine}
    accelerator = {"acceleratorType": implied.type, "acceleratorCount": implied.count}
    return {"machineType": machine, "accelerators": [accelerator]}


def create_flex_start(probe, name, machine):
    config = machine_fields(machine) | FLEX_START
    probe.succeed(probe.create(name, 0, {"autoscaling": AUTOSCALING}, **config))


def accepted_during(probe, operation, request):
    """Make a request while an operation runs. It shows nothing if that has already ended."""
    if not probe.accepts(request):
        return "no"
    return NOT_SEEN if probe.refresh(operation).done else "yes"


def creating(probe):
    started = probe.create("first", 1)
    statuses, groups_at, first_vm_at, lacked_vm = set(), None, None, False
    for age in probe.polls():
        status, groups = probe.cluster().status, probe.read_groups("first")
        if probe.refresh(started).done:
            break
        statuses.add(status)
        running = sum(one.get("currentActions", {}).get("none", 0) for one in groups)
        lacked_vm |= sum(one.get("targetSize", 0) for one in groups) > running
        if groups and groups_at is None:
            groups_at = age
        if running and first_vm_at is None:
            first_vm_at = age
    probe.succeed(started)
    yield "The cluster's status during a pool's create", ", ".join(sorted(statuses)) or NOT_SEEN
    yield "A group counts the VMs that it lacks", yes_or_no(lacked_vm) if statuses else NOT_SEEN
    yield "Time until the pool lists its groups", seconds(groups_at)
    yield "Time until its first VM", seconds(first_vm_at)
    yield "Time for a pool's create", seconds(age)
    yield "Time for a pool's delete", seconds(probe.succeed(probe.delete("first")))


def overlapping(probe):
    def relabel():
        cluster = probe.cluster()
        probe.gke.set_labels(cluster, {**cluster.labels, "asked": "yes"})

    requests = {
        "A pool can start beside another's create": lambda: probe.create("beside"),
        "The cluster can be relabelled during a pool's create": relabel,
        "A pool can be deleted during its create": lambda: probe.delete("first"),
        "A pool's create can be cancelled": lambda: probe.gke.cancel(probe.at, started.name),
    }
    for question, request in requests.items():
        # Each has a create of its own, since an accepted request would change the next answer.
        started = probe.create("first", 1)
        yield question, accepted_during(probe, started, request)
        probe.remove_added_pools()


def placing(probe):
    project, home, _ = probe.at
    zones = probe.gke.zones(project, home.rpartition("-")[0], [SMALL])
    elsewhere = {"locations": [next(zone for zone in zones if zone != home)]}
    accepted = probe.accepts(lambda: probe.succeed(probe.create("away", 1, elsewhere)))
    yield "A pool may leave out its cluster's zone", yes_or_no(accepted)


def changing(probe):
    def node_ids():
        nodes = (node["metadata"] for node in probe.nodes("changed"))
        return {(node["name"], node.get("uid")) for node in nodes}

    yield "Time for an empty pool's create", seconds(probe.succeed(probe.create("changed")))
    resize = probe.change("setSize", "changed", nodeCount=1)
    yield "Time for a resize", seconds(probe.succeed(resize))
    for kind, field in ("node", "labels"), ("resource", "resourceLabels"):
        before = next((ids for _ in probe.polls(600) if (ids := node_ids())), None)
        probe.succeed(probe.change("update", "changed", **{field: {"labels": {"asked": "yes"}}}))
        answer = yes_or_no(node_ids() != before) if before else NOT_SEEN
        yield f"New {kind} labels recreate the nodes", answer
    probe.succeed(probe.change("setAutoscaling", "changed", autoscaling=AUTOSCALING))
    started = probe.change("setAutoscaling", "changed", autoscaling={"enabled": False})
    answer = accepted_during(probe, started, lambda: probe.create("beside"))
    yield "A pool can start while another's autoscaling is turned off", answer


def flex_start(probe):
    create_flex_start(probe, "flex", GPU_MACHINE)
    yield "An empty flex-start pool's status", probe.pool("flex").status


def gpus(probe):
    question = "Omitted accelerators are"
    if not probe.accepts(lambda: probe.succeed(probe.create("gpu", 1, machineType=GPU_MACHINE))):
        yield question, "refused"
        return
    implied = probe.pool("gpu").json["config"].get("accelerators")
    yield question, "implied" if implied else "ignored"

    def has_gpu(node):
        return int(node["status"].get("allocatable", {}).get("nvidia.com/gpu", 0))

    ages = (age for age in probe.polls(600) if any(map(has_gpu, probe.nodes("gpu"))))
    yield "Time from a running pool until its GPU is allocatable", seconds(next(ages, None))
    nodes = probe.nodes("gpu")
    keys = {taint["key"] for node in nodes for taint in node["spec"].get("taints", ())}
    yield "GPU nodes are tainted", yes_or_no("nvidia.com/gpu" in keys) if nodes else NOT_SEEN


def emptying(probe):
    """This leaves the cluster without nodes, so it is asked last."""
    accepted = probe.accepts(lambda: probe.succeed(probe.delete(DEFAULT_POOL)))
    yield "The default pool can be deleted, as the last one", yes_or_no(accepted)
    yield "The cluster's status after that", probe.cluster().status
