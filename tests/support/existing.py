"""A cluster that somebody else keeps, and specs that visit it."""

from tests.support.pools import GPU, A, pool_sim
from tests.support.virtual import PROJECT, spec

SHARED = "shared-ci"
# The calls that could change a cluster itself.
CLUSTER_WRITES = ("clusters.create", "clusters.delete", "clusters.setResourceLabels")


def shared_sim(**scenario):
    sim = pool_sim(**scenario)
    sim.cloud.add_cluster(PROJECT, A, SHARED, {"team": "infra"})
    return sim


def visit(*pools, **keys):
    usual = {"existing_cluster": SHARED, "retry_locations": [], "node_pools": list(pools or [GPU])}
    return spec(**usual | keys)


def visitors(sim):
    """Return the pools that are not being deleted, other than each cluster's first."""
    pools = (pool for cluster in sim.cloud.clusters() for pool in cluster.pools)
    return [pool for pool in pools if pool.name != "default-pool" and pool.status != "STOPPING"]


def cluster_writes(sim):
    return [one.call for one in sim.cloud.requests if one.call in CLUSTER_WRITES]


def writes(sim):
    """Return the calls that are not reads."""
    verbs = ("create", "delete", "insert", "set", "update", "cancel", "patch")
    return [one.call for one in sim.cloud.requests if one.call.split(".")[-1].startswith(verbs)]
