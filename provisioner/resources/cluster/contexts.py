"""Puts a run's clusters into a kubeconfig, without taking a context from another live run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from provisioner.engine.world import World
from provisioner.gke.client import CallError
from provisioner.gke.kubeconfig import (
    Target,
    Visit,
    our_contexts,
    remove_contexts,
    write_kubeconfig,
)
from provisioner.gke.resources import Address, GkeCluster
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.store import or_store_error


def add_contexts(
    world: World, run: RunRecord, path: Path, clusters: Mapping[str, GkeCluster]
) -> None:
    """Add `clusters`, by the names that they should have."""
    targets = {context: target_of(run, one.address) for context, one in clusters.items()}
    for context, at in our_contexts(path).items():
        if at != targets.get(context, at) and not _is_in_use(world, run, at):
            remove_contexts(path, [at])
    visits = [target for target in targets.values() if isinstance(target, Visit)]
    for wanted, given in write_kubeconfig(path, clusters, world.identity, visits).items():
        if given != wanted:
            message = f"In {path}, the context {wanted} is another run's. This run's is {given}."
            world.say("warning", message, run.id)


def target_of(run: RunRecord, at: Address) -> Target:
    """Return what the run's entries for this cluster are named after."""
    visited = any(record.address == at for record in run.existing_clusters)
    return Visit(*at, run.id) if visited else at


def _is_in_use(world: World, run: RunRecord, at: Target) -> bool:
    """A run that was killed or has expired leaves its contexts behind, so ask whether it lives."""
    if isinstance(at, Visit):
        return at.run_id != run.id and not _has_ended(world, at.run_id)
    if any(record.address == at and not record.gone for record in run.clusters):
        return False
    try:
        cluster = world.gke(run.timing.poll).cluster(at)
    except CallError:
        return True
    return cluster is not None and cluster.status != "STOPPING"


def _has_ended(world: World, run_id: str) -> bool:
    """An existing cluster outlives the run, so only the ledger can tell."""
    ledger = or_store_error(partial(Ledger.open, world.store, run_id))
    if not isinstance(ledger, Ledger):
        return False
    return not any(record.wanted for record in ledger.run.existing_clusters)
