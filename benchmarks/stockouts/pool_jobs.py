"""Jobs that want a reserved pool and a GPU pool with four choices, and what each of them cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks.jobs import GCLOUD_POLL, TESTS_TAKE, ZONES, error_of, use_store
from provisioner.emulator import Pool
from provisioner.engine.world import World
from provisioner.gke.resources import Address
from provisioner.spec import Spec, pool_body
from provisioner.state.memory import MemoryStore
from tests.support.spares import drain, fill
from tests.support.virtual import PROJECT, Process, Sim, spec

_RESERVED = {"name": "reserved", "machine_type": "a3-highgpu-8g", "reservation": "h100"}
_GPU = {"name": "gpu", "machine_type": "g2-standard-8", "spot": True}
_FALLBACKS = [
    {"spot": False},
    {"machine_type": "g2-standard-12", "spot": False},
    {"machine_type": "n1-standard-8", "accelerators": "nvidia-tesla-t4", "spot": False},
]
_SHARED = {"project": PROJECT, "location": ZONES[0], "name": "shared"}
_CREATES_END_WITHIN = 600


class Sample(NamedTuple):
    """One job. Times are in seconds."""

    ready: float
    # What GKE took for the cluster, if the job waited for one, and for its slowest pool.
    limit: float
    clusters: int
    reserved_pools: int
    gpu_pools: int
    # The pools with accelerators that existed before the job began.
    idle_pools: int


def _spec(*pools: dict[str, Any], **keys: Any) -> Spec:
    sized = [{"num_nodes": 2, **pool} for pool in pools]
    return spec(location=ZONES[0], retry_locations=[], node_pools=sized, **keys)


WITH_CHOICES = _spec(_RESERVED, {**_GPU, "fallbacks": _FALLBACKS})
WITHOUT_CHOICES = _spec(_RESERVED, _GPU)


def _sim(seed: int, starving: str | None = None, **scenario: Any) -> Sim:
    """With `starving`, every L4 runs out in that way, and so the first three choices do."""
    failures = [{"kind": starving, "accelerator": "nvidia-l4"}] if starving else []
    return Sim(seed, failures=failures, **scenario)


def new_cluster(wanted: Spec, starving: str | None, seed: int) -> list[Sample]:
    with _sim(seed, starving) as sim:
        store = MemoryStore()
        up = use_store(sim.up(wanted), store)
        up.wait()
        sample = _sample_of_up(sim, up)
        sim.pass_time(TESTS_TAKE)
        use_store(sim.down(), store).wait()
        _require_empty(sim)
    return [sample]


def with_a_spare(seed: int) -> list[Sample]:
    with _sim(seed) as sim:
        fill(sim, WITH_CHOICES, 1).wait()
        sim.pass_time(_CREATES_END_WITHIN)
        up = sim.up(WITH_CHOICES)
        up.wait()
        sample = _sample_of_up(sim, up)
        sim.down().wait()
        drain(sim).wait()
        _require_empty(sim)
    return [sample]


def on_an_existing_cluster(jobs: int, seed: int) -> list[Sample]:
    """Readiness is on, with GPUs that come with their nodes, and the state is in a bucket."""
    wanted = _spec({**_GPU, "fallbacks": _FALLBACKS}, existing_cluster=_SHARED["name"])
    with _sim(seed, clusters=[_SHARED], durations={"devices": 0}) as sim:
        run_ids = (f"job{number}" for number in range(jobs))
        ups = {run_id: sim.up(wanted, run_id, readiness=True) for run_id in run_ids}
        for up in ups.values():
            up.wait()
        samples = [_sample_of_up(sim, up) for up in ups.values()]
        for down in [sim.down(run_id) for run_id in ups]:
            down.wait()
        if left := [pool for one in sim.cloud.clusters() for pool in one.pools if pool.serial]:
            raise RuntimeError(f"{left} are left")
    return samples


def loop_model(starving: str, seed: int) -> list[Sample]:
    with _sim(seed, starving) as sim:
        process = sim.start(_create_wait_and_delete)
        process.wait()
        (cluster,) = sim.cloud.history
        pools = [pool for pool in cluster.pool_history if pool.serial]
        return [_sample(process, process.ended_at, [cluster], pools)]


def _create_wait_and_delete(world: World) -> None:
    """Create the cluster, then both pools side by side, each with one choice after another.

    The model is charged nothing for starting gcloud, and does not wait for its deletes.
    """
    gke, at = world.gke(GCLOUD_POLL), Address(PROJECT, ZONES[0], "app")
    place, done = WITH_CHOICES.up[0].places[0], world.runtime.mailbox()
    error_of(world, at, gke.create(at, {"name": at.name, "initialNodeCount": 3}, math.inf, ()))

    def try_in_turn(variants: Sequence[Any]) -> None:
        for number, nodes in enumerate(variants):
            body = pool_body(place.settings, nodes, zone=None, zones=1, version=None)
            name = f"{nodes.name}-{number}"
            create = gke.create_pool(at, {**body, "name": name}, math.inf, ())
            if not error_of(world, at, create):
                done.put(name)
                return
            gke.delete_pool(at, name)

    for pool in place.pools:
        world.runtime.spawn(partial(try_in_turn, pool.variants))
    for _ in place.pools:
        done.get(timeout=86400)


def _sample_of_up(sim: Sim, up: Process) -> Sample:
    run = up.result
    if run.state != "ready":
        raise RuntimeError(f"{run.id} failed: {run.failure}")
    sim.cloud.advance()
    names = {record.name for record in run.clusters}
    tries = {(record.cluster, record.name) for record in run.pools}
    clusters = [one for one in sim.cloud.history if one.name in names]
    pools = [
        pool
        for cluster in sim.cloud.history
        for pool in cluster.pool_history
        if (cluster.name, pool.name) in tries or (pool.accelerators and not pool.serial)
    ]
    everything = (pool for cluster in sim.cloud.history for pool in cluster.pool_history)
    idle = sum(bool(pool.accelerators) and pool.created_at < up.started_at for pool in everything)
    return _sample(up, up.ready_at, clusters, pools)._replace(idle_pools=idle)


def _sample(job: Process, ready_at: float, clusters: Sequence[Any], pools: list[Pool]) -> Sample:
    new = [one for one in clusters if one.created_at >= job.started_at]
    limit = sum(
        max((one.ready_at - one.created_at for one in made if one.ready_at), default=0)
        for made in (new, [pool for pool in pools if pool.serial])
    )
    reserved = sum(pool.purchase == "reservation" for pool in pools)
    return Sample(ready_at - job.started_at, limit, len(new), reserved, len(pools) - reserved, 0)


def _require_empty(sim: Sim) -> None:
    if left := sim.cloud.clusters():
        raise RuntimeError(f"{left} are left")
