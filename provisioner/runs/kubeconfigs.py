"""Writes a run's kubeconfig again, and takes deleted clusters out of it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import WRITES_END, wait_for
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.kubeconfig import Visit, context_of, our_contexts, remove_contexts
from provisioner.gke.resources import Address, GkeCluster
from provisioner.resources.cluster.contexts import add_contexts, target_of
from provisioner.resources.cluster.kind import read_cluster
from provisioner.results import Cleanup, Run
from provisioner.runs.workspace import Workspace
from provisioner.state.records import RunRecord

_LONGEST_WAIT = 1.0


def refresh_kubeconfig(world: World, run: RunRecord, path: Path) -> None:
    """Write it from fresh reads: a server's address is never taken from a ledger."""
    world.check_endpoint(run.id, run.endpoint)
    contexts: dict[str, GkeCluster] = {}
    wanted = [record for record in run.all_clusters if record.wanted and not record.deleting]
    for record in sorted(wanted, key=lambda record: record.ready_at is None):
        cluster = world.gke(run.timing.poll).retry(partial(read_cluster, world, run, record))
        if cluster and cluster.api_server:
            contexts[record.name if record.context in contexts else record.context] = cluster
        elif record.ready_at is not None:
            raise ProvisionError(f"{record.name} is gone, or is no longer this run's.", "not_found")
    if not contexts:
        raise ProvisionError(f"No cluster of run {run.id} has an endpoint.")
    add_contexts(world, run, path, contexts)


def run_in(path: Path | None, record: RunRecord) -> Run:
    """Return the run with its contexts as a kubeconfig names them, which may be shared."""
    run, ours = Run.of(record, path), {}
    with contextlib.suppress(ProvisionError):
        ours = our_contexts(path) if path else {}
    clusters = []
    for one in run.clusters:
        at = target_of(record, Address(one.project, one.location, one.name))
        context = context_of(ours, one.context, at)
        clusters.append(replace(one, context=context or one.context))
    return replace(run, clusters=tuple(clusters))


def forget_clusters(
    workspace: Workspace, run: RunRecord, cleanup: Cleanup, given: Path | None
) -> None:
    """Remove the contexts of what was taken down. Trouble with a file is only a warning."""
    world, own = workspace.world, workspace.kubeconfig(run.id)

    def forget() -> None:
        try:
            unwanted = [Address(*record.address) for record in run.clusters if not record.wanted]
            remove_contexts(own, [*unwanted, *_ended_visits(run)], delete_if_empty=True)
            # In a shared file, an exact name from long ago may be a later run's by now.
            mine = [one for one in cleanup.clusters if one.run_id == run.id]
            if given and given != own:
                deleted = (Address(c.project, c.location, c.name) for c in mine)
                remove_contexts(given, [*deleted, *_ended_visits(run)])
        except ProvisionError as error:
            world.say("warning", f"The deleted clusters' contexts are left. {error}")

    until = world.runtime.now() + _LONGEST_WAIT
    wait_for(world, world.runtime.in_background(forget), until, WRITES_END)


def _ended_visits(run: RunRecord) -> list[Visit]:
    """Profiles on one existing cluster share its entry, which goes with the last of them."""
    visited = {record.address for record in run.existing_clusters}
    in_use = {record.address for record in run.existing_clusters if record.wanted}
    return [Visit(*address, run.id) for address in visited - in_use]
