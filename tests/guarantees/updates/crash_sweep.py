"""Stops `up --update` before and after each of its calls to GKE, the store and Kubernetes.

The update replaces an autoscaled pool under a Deployment, after a stockout. It also adds a pool,
grows one, shrinks one and removes one.
Run it all with `python -m tests.guarantees.updates.crash_sweep`.
"""

import argparse
import contextlib
import itertools
from collections import Counter

from provisioner.errors import ProvisionError
from tests.guarantees.updates.world import UpdateWorld
from tests.support.existing import SHARED
from tests.support.pools import A
from tests.support.updates import LEAST_READY, REPLICAS, start_update
from tests.support.virtual import PROJECT, spec
from tests.support.workloads import budget, deployment

OLD, EMPTY, NEW = "e2-standard-4", "n2-standard-4", "n2d-standard-4"
WEB = {"num_nodes": 2, "autoscaling": {"min": 2, "max": 4}, "node_labels": {"web": "yes"}}
BEFORE = {**WEB, "machine_type": OLD}, {"grows": 1, "shrinks": 2, "goes": 1}
AFTER = {**WEB, "machine_type": EMPTY, "fallbacks": [NEW]}, {"grows": 2, "shrinks": 1, "comes": 1}
PODS = {
    "nodeSelector": {"web": "yes"},
    "tolerations": [{"key": "provision-run", "operator": "Exists"}],
}
SCENES = ("own", "existing")
# Each way to stop the update, with what follows it.
CASES = (
    *(("kill", "again"), ("kill", "undo"), ("kill", "janitor"), ("kill", "down")),
    *(("signal", "again"), ("down", "down")),
)
AFTER_A_SIGNAL = 4


def spec_of(scene, web, sizes):
    pools = [{"name": name, "num_nodes": size} for name, size in sizes.items()]
    keys = {"retry_locations": [], "timeout": "1h", "timing": {"poll": "20s"}}
    if scene == "own":
        return spec(**keys, **web, node_pools=pools)
    return spec(**keys, existing_cluster=SHARED, node_pools=[{"name": "web", **web}, *pools])


def crash(scene, harm, recovery, step):
    """Harm the update at its step of this number and recover. Say whether it had so many steps."""
    with UpdateWorld(failures=[{"kind": "stockout", "machine_type": EMPTY}]) as sim:
        if scene == "existing":
            sim.cloud.add_cluster(PROJECT, A, SHARED, {})
        assert sim.up(spec_of(scene, *BEFORE)).wait().state == "ready"
        workloads = deployment(replicas=REPLICAS, **PODS), budget(minAvailable=LEAST_READY)
        sim.put_to_use(["default-pool"] * (scene == "existing"), *workloads)
        if not _harmed(sim, start_update(sim, spec_of(scene, *AFTER)), harm, step):
            return False
        if recovery == "down":
            sim.ending = True
            assert sim.down(poll=20).wait().ok
            sim.pass_time(300)
            left = {pool.name for cluster in sim.cloud.clusters() for pool in cluster.pools}
            assert left == (sim.strangers if scene == "existing" else set())
            return True
        assert sim.ledger().state == "ready"
        if recovery == "janitor":
            sim.janitor(poll=20).wait()
        web, sizes = BEFORE if recovery == "undo" else AFTER
        start_update(sim, spec_of(scene, web, sizes)).wait()
        _check_finished(sim, OLD if recovery == "undo" else NEW, sizes)
        return True


def _harmed(sim, process, harm, step):
    steps, harmed_at = itertools.count(), []

    def on_step(what):
        sim.look(what)
        if next(steps) == step:
            harmed_at.append(sim.now)
            sim.ending = harm == "down"
            {"kill": process.kill, "signal": process.signal, "down": sim.down}[harm]()

    process.step = on_step
    with contextlib.suppress(ProvisionError):
        process.wait()
    assert harmed_at or not process.error, process.error
    if harmed_at and harm == "signal":
        assert process.ended_at <= harmed_at[0] + AFTER_A_SIGNAL
        # Only a pool that was drained to the end, and is to be deleted, may stay cordoned.
        assert sim.cordoned_pools() <= {pool.name for pool in sim.ledger().pools if pool.doom}
    return bool(harmed_at)


def _check_finished(sim, machine, sizes):
    """The cluster has the spec's pools and no others of ours, and they are at work."""
    ours = [pool for pool in sim.cluster.pools if pool.name not in sim.strangers]
    (web,) = (pool for pool in ours if "web" in pool.config.get("labels", ()))
    assert (web.machine_type, web.body["autoscaling"]["enabled"]) == (machine, True)
    others = Counter((one.name.partition("-")[0], one.nodes) for one in ours if one is not web)
    assert others == Counter(sizes.items())
    assert (sim.kubectl.cordoned(), sim.kubectl.ready()) == ([], REPLICAS)
    assert {pool.name for pool in sim.cluster.pools} >= sim.strangers


def sweep(scene, harm, recovery, every=1):
    """Return how many steps were tried."""

    def tried(step):
        try:
            return crash(scene, harm, recovery, step)
        except (AssertionError, ProvisionError) as error:
            raise AssertionError(f"crash{scene, harm, recovery, step}") from error

    return sum(1 for _ in itertools.takewhile(tried, itertools.count(every // 2, every)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="Try one step in so many.")
    every = parser.parse_args().every
    for scene, (harm, recovery) in itertools.product(SCENES, CASES):
        tried = sweep(scene, harm, recovery, every)
        print(f"{scene} cluster, {harm} at {tried} steps, then {recovery}: all held", flush=True)
