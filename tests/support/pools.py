"""Specs with pools that are created on their own, and what became of those pools."""

from tests.support.runs import FIXED
from tests.support.virtual import Sim, spec

A, B, C, F = (f"us-central1-{letter}" for letter in "abcf")
L4 = "g2-standard-8"
GPU = {"name": "gpu", "machine_type": L4, "num_nodes": 1, "node_locations": "any"}
DURATIONS = {**FIXED, "pool_create": "120s", "pool_delete": "60s"}


def pool_sim(**scenario):
    return Sim(durations=DURATIONS, **scenario)


def with_pools(*pools, **keys):
    return spec(**{"retry_locations": [], "num_nodes": 2, **keys}, node_pools=list(pools or [GPU]))


def tries(run, pool="gpu"):
    """Return each try's zone, and its error class, or else whether it won."""
    return [
        (
            ",".join(one.choice.zones) or one.location,
            "won" if one.won else one.failure.error_class if one.failure else "lost",
        )
        for one in run.pools
        if one.pool == pool
    ]


def live_pools(sim):
    """Return the pools that exist and are not being deleted, without their names' suffixes."""
    return sorted(
        (pool.name.removesuffix("-pool").partition("-")[0], *pool.zones)
        for cluster in sim.cloud.clusters()
        if cluster.status != "STOPPING"
        for pool in cluster.pools
        if pool.status != "STOPPING"
    )
