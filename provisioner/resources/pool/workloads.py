"""The last look before a pool of a run in use is deleted, by whichever command deletes it."""

from __future__ import annotations

from provisioner.drain import cordon_and_name_pods
from provisioner.engine.world import World
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.client import CallError, Gke
from provisioner.gke.instance_groups import read_group
from provisioner.gke.resources import GkeCluster, GkePool

_SECONDS = 60.0


def require_no_workloads(world: World, gke: Gke, cluster: GkeCluster | None, pool: GkePool) -> None:
    """Cordon the pool's nodes, and raise CallError unless they have no Pod that must move."""
    try:
        if not (cluster and cluster.api_server):
            raise ProvisionError("GKE names no endpoint for its cluster.")
        with world.connect_kube(*cluster.api_server) as kube:
            pods = cordon_and_name_pods(kube.within(_SECONDS), pool.name)
    except ProvisionError as error:
        if runs_no_machine(gke, pool):
            return
        message = f"It may have workloads, and the Kubernetes API did not say: {error}"
        raise CallError(Failure("transient", message), refused=True) from None
    if pods:
        message = f"It has workloads, which `provision up --update` drains: {pods}."
        raise CallError(Failure("unknown", message), refused=True)


def runs_no_machine(gke: Gke, pool: GkePool) -> bool:
    counts = [read_group(gke, group).machines for group in pool.instance_groups]
    return bool(counts) and all(one and not one.delivered for one in counts)
