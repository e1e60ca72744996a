"""The description that says whose a network part is. It is a stored format (version 2).

Compute gives these resources no labels, and the description is never changed, so its expiry is
the one that the run had when the part was created.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from provisioner.gke import labels
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute, path_of
from provisioner.gke.transport import Json
from provisioner.state.records import RUN_ID, RunRecord

_VERSION, _RESOURCE, _CLUSTERS_IN = "provision-format", "provision-resource", "provision-project"
_PROJECT = r"[a-z0-9][a-z0-9.:-]*"


@dataclass(frozen=True)
class Ownership:
    run_id: str
    token: str
    # Infinity means never.
    expires_at: float
    # The project of the clusters that use it. With Shared VPC, that is not its own.
    project: str
    # As in a cluster's label. Version 1 has none.
    owner: str | None


def describe(
    run: RunRecord, token: str, path: str, clusters_project: str, owner: str | None
) -> str:
    own = {**labels.ownership(run.id, token, run.expires_at), labels.OWNER: owner}
    return json.dumps({_VERSION: "2", **own, _RESOURCE: path, _CLUSTERS_IN: clusters_project})


def ownership_of(compute: Compute, project: str, resource: Json) -> Ownership | None:
    """Return None unless the description is whole, and was written for this very resource.

    `project` is as the call that read the resource named it. This may raise CallError.
    """
    try:
        fields = json.loads(resource["description"])
        run_id, token, users = fields[labels.RUN], fields[labels.TOKEN], fields[_CLUSTERS_IN]
        expires_at = labels.expiry(fields)
        ours = (
            fields[_VERSION] in ("1", "2")
            # A copy of the resource has its description too.
            and _names(compute, project, fields[_RESOURCE], resource["selfLink"])
            and re.fullmatch(RUN_ID, run_id)
            and re.fullmatch("[0-9a-f]{32}", token)
            and re.fullmatch(_PROJECT, users)
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if not ours or expires_at is None:
        return None
    return Ownership(run_id, token, expires_at, users, fields.get(labels.OWNER))


def _names(compute: Compute, asked_in: str, path: str, link: str) -> bool:
    """A link names its project by the id, and the path may have the number in its place."""
    _, project, rest = path.split("/", 2)
    _, project_id, linked = path_of(link).split("/", 2)
    if rest != linked or not (project.isdecimal() and project != asked_in):
        return rest == linked and project in (asked_in, project_id)
    try:
        return (compute.get(f"projects/{project}") or {}).get("name") == project_id
    except CallError as error:
        if error.error_class == "permission":
            return False
        raise
