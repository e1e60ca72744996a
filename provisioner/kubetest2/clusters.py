"""The spec that kubetest2's flags stand for, and the workspace to bring it up in."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from provisioner.cli.job import Job
from provisioner.errors import ProvisionError, UsageError
from provisioner.files import absolute
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute
from provisioner.importing.kubetest2.flags import Flags, Line
from provisioner.importing.kubetest2.importer import import_kubetest2
from provisioner.runs.find_runs import list_clusters
from provisioner.runs.waiting import run_and_wait
from provisioner.runs.workspace import Workspace
from provisioner.spec import Spec, Timing


def workspace_settings(flags: Flags) -> dict[str, Any]:
    """Return a Workspace's arguments. A key file goes in the environment, for testers too."""
    if flags.environment != "prod" and "://" not in flags.environment:
        raise UsageError(f"--environment={flags.environment}: give prod, or the endpoint's URL.")
    if key_file := flags.gcp_service_account:
        if not os.path.isfile(key_file):
            raise UsageError(f"--gcp-service-account: there is no file {key_file}.")
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = str(absolute(key_file))
    return {
        "endpoint": None if flags.environment == "prod" else flags.environment,
        "project": flags.project[0] if flags.project else None,
    }


def spec_of(job: Job, line: Line) -> Spec:
    imported = import_kubetest2(line, partial(_network_exists, job.workspace))
    if imported.not_carried:
        raise refusal(imported.not_carried)
    for notice in imported.notices:
        job.output.note(notice)
    return Spec(**imported.document)


def spec_of_existing(workspace: Workspace, flags: Flags) -> Spec:
    """Return a spec that only checks the clusters of `--cluster-name`, and hands them over."""
    project, locations = flags.project[0], flags.zone or flags.region
    # With several projects, a name ends in its project's index.
    names = dict.fromkeys(name.partition(":")[0] for name in flags.cluster_name)
    where = dict.fromkeys(names, locations[0]) if len(locations) == 1 else {}
    where = where or _find(workspace, project, names, locations)
    profiles = [{"name": one, "existing_cluster": one, "location": where[one]} for one in names]
    return Spec(project=project, up=profiles)


def _find(
    workspace: Workspace, project: str, names: Iterable[str], locations: Sequence[str]
) -> dict[str, str]:
    """Return each cluster's location, which is among these if there are any."""
    clusters, problems = list_clusters(workspace, project)
    where = {}
    for name in names:
        found = [one.location for one in clusters if one.name == name and not one.deleting]
        found = [one for one in found if one in locations or not locations]
        if not found:
            missing = f"There is no cluster {name} in {', '.join(locations) or project}."
            raise ProvisionError(" ".join([missing, *problems]), "not_found")
        if len(found) > 1:
            raise UsageError(f"{name} is in {' and '.join(found)}. Give one --zone or --region.")
        where[name] = found[0]
    return where


def refusal(reasons: tuple[str, ...]) -> UsageError:
    lines = "".join(f"\n  {reason}" for reason in reasons)
    return UsageError(f"This cannot be honoured, so nothing was done:{lines}")


def _network_exists(workspace: Workspace, project: str, name: str) -> bool:
    def read() -> bool:
        gke = workspace.world.gke(Timing().poll)
        path = f"projects/{project}/global/networks/{name}"
        return gke.retry(partial(Compute(gke).get, path)) is not None

    try:
        return run_and_wait(workspace, read)
    except CallError as error:
        message = f"Cannot tell whether the network {name} exists: {error.failure.message}"
        raise ProvisionError(message, error.failure.error_class) from None
