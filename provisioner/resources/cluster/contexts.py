"""Puts a run's clusters into a kubeconfig, without taking a context from another live run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from provisioner.engine.world import World
from provisioner.gke.client import CallError
from provisioner.gke.kubeconfig import our_contexts, remove_contexts, write_kubeconfig
from provisioner.gke.resources import Address, GkeCluster
from provisioner.state.records import RunRecord


def add_contexts(
    world: World, run: RunRecord, path: Path, clusters: Mapping[str, GkeCluster]
) -> None:
    """Add `clusters`, by the names that they should have."""
    for context, at in our_contexts(path).items():
        taken = context in clusters and at != clusters[context].address
        if taken and not _in_use_by_another_run(world, run, at):
            remove_contexts(path, [at])
    for wanted, given in write_kubeconfig(path, clusters, world.identity).items():
        if given != wanted:
            message = f"In {path}, the context {wanted} is another run's. This run's is {given}."
            world.say("warning", message, run.id)


def _in_use_by_another_run(world: World, run: RunRecord, at: Address) -> bool:
    """A run that was killed or has expired leaves its contexts behind, so ask GKE."""
    if any(record.address == at and not record.gone for record in run.clusters):
        return False
    try:
        cluster = world.gke(run.timing.poll).cluster(at)
    except CallError:
        return True
    return cluster is not None and cluster.status != "STOPPING"
