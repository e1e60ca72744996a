"""The questions about a pool that gets no machines. Nobody can order a stockout, so the user names
a machine that is likely to have one. If the pool gets it after all, there are no answers.
"""

from provisioner.gke.classification import classify, has_causes
from provisioner.gke.client import CallError
from tests.live.pools.questions import create_flex_start, machine_fields, seconds, yes_or_no


def starved_create(probe, machine):
    began, started = probe.now(), probe.create("scarce", 1, **machine_fields(machine))
    in_conditions = in_errors = False
    for _ in probe.polls():
        pool, errors = probe.pool("scarce"), _lists_errors(probe)
        if (operation := probe.refresh(started)).done:
            break
        in_conditions |= pool.has_conditions or has_causes(operation.json)
        in_errors |= errors
    if "error" not in (ended := probe.finish(started)).json:
        return
    if (failure := classify(ended.json)).error_class != "stockout":
        raise CallError(failure, refused=False)
    yield "A pool's stockout shows early in conditions", yes_or_no(in_conditions)
    yield "A pool's stockout shows early in listErrors", yes_or_no(in_errors)
    yield "Time until a starved create fails", seconds(probe.now() - began)
    pool = probe.pool("scarce")
    yield "The failed pool's status", pool.status if pool else "gone"
    yield "The cluster's status beside it", probe.cluster().status
    yield "The failed pool goes on seeking machines", yes_or_no(pool and _lacks_machines(probe))


def starved_resize(probe, machine):
    probe.succeed(probe.create("scarce", **machine_fields(machine)))
    began = probe.now()
    ended = probe.finish(probe.change("setSize", "scarce", nodeCount=1))
    if _lacks_machines(probe) or classify(ended.json).error_class == "stockout":
        yield "A starved resize", "fails" if "error" in ended.json else "succeeds"
        yield "Time for which it holds the pool", seconds(probe.now() - began)


def flex_start_resize(probe, machine):
    create_flex_start(probe, "scarce", machine)
    accepted = probe.accepts(lambda: probe.change("setSize", "scarce", nodeCount=1))
    yield "A flex-start pool takes a resize", yes_or_no(accepted)
    if accepted:
        listed = any(_lists_errors(probe) for _ in probe.polls(600))
        if _lacks_machines(probe):
            yield "Its waiting request shows in listErrors", yes_or_no(listed)


def _lists_errors(probe):
    return any(page.get("items") for page in probe.read_groups("scarce", "/listErrors"))


def _lacks_machines(probe):
    return any(
        group.get("targetSize", 0) > group.get("currentActions", {}).get("none", 0)
        for group in probe.read_groups("scarce")
    )
