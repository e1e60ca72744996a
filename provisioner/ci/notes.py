"""Tells the user which clusters outlive the process, and the commands that reach them."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from provisioner.gke.endpoint import GOOGLE
from provisioner.results import Cluster, NetworkResource, Run, UnwantedPool
from provisioner.runs.workspace import Workspace
from provisioner.state.records import Lease

Resource = Cluster | UnwantedPool | NetworkResource


def remaining_notes(workspace: Workspace, run: Run | None, *, kept: bool) -> list[str]:
    """Return what to say of the clusters that are still there. `kept` includes the wanted ones."""
    if run is None:
        return []
    notes, down = [], command_for(workspace, "down", run.id)
    pools = (pool for pool in run.unwanted_pools if pool.state == "deleting")
    deleting: list[Resource] = [*run.deleting, *pools]
    if pending := still_to_delete(run):
        after = " when you are done with the run" if run.clusters else ""
        finish = f"The janitor finishes this, or{after}:\n  {down}"
        if run.blocked_deletes:
            causes = "".join(f"\n  {cause}" for cause in run.blocked_deletes)
            finish = f"These need you first:{causes}\nThen{after}:\n  {down}"
        notes.append(f"warning: not deleted yet: {_names(pending)}. {finish}")
    elif deleting and not run.clusters:
        accepted = f"GKE has accepted the deletes of {_names(deleting)}"
        notes.append(f"{accepted}, and they are not confirmed gone. To confirm:\n  {down}")
    if run.lease and run.lease.left_to_boskos:
        notes.append(lease_note(run.lease))
    if run.clusters and kept:
        until = "until they are taken down" if run.expires_at is None else "until the TTL"
        kubeconfig = command_for(workspace, "kubeconfig", run.id)
        notes.append(f"Kept {until}: {_names(run.clusters)}\n  {kubeconfig}\n  {down}")
    return notes


def still_to_delete(run: Run) -> list[Resource]:
    """Return what needs a further delete. A live run's spare subnet goes with its `down`."""
    parts = () if run.clusters else run.networks
    others: list[Resource] = [*run.unwanted_pools, *parts]
    return [*run.pending_cleanup, *(one for one in others if one.state != "deleting")]


def lease_note(lease: Lease) -> str:
    state = {"held": "is leased from", "released": "was released to", "lost": "was lost to"}
    note = f"Project {lease.project} {state[lease.state]} Boskos at {lease.url}."
    left = ", ".join(lease.left_to_boskos)
    return f"{note} Not confirmed gone, and left for it to clean: {left}" if left else note


def command_for(workspace: Workspace, verb: str, run_id: str) -> str:
    """Return a command that works on this run from any folder."""
    identity = workspace.identity
    words = ["provision", verb, "--run-id", run_id, "--state", workspace.world.store.location]
    words += ["--endpoint", identity.endpoint] if identity.endpoint != GOOGLE else []
    return shlex.join(words) + (" --token-command ..." if identity.token_command else "")


def _names(resources: Sequence[Resource]) -> str:
    return ", ".join(f"{_name(one)} ({one.location})" for one in resources)


def _name(resource: Resource) -> str:
    if isinstance(resource, UnwantedPool):
        return f"pool {resource.name} of {resource.cluster}"
    if isinstance(resource, Cluster) and resource.existing:
        what = "pools in" if resource.node_selector else "use of"
        return f"the run's {what} {resource.name}"
    return resource.name
