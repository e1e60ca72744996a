"""Finds the run that `keep="reuse"` means: the one that this folder has kept for the spec."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from provisioner.errors import UsageError
from provisioner.runs.find_runs import own_pointers
from provisioner.runs.pointers import unowned_runs
from provisioner.runs.workspace import Workspace
from provisioner.spec import Spec
from provisioner.state.store import Release
from provisioner.workflows.start import spec_change


def reserve(workspace: Workspace, spec: Spec, spec_file: str | None) -> Release:
    """Let one process at a time reuse a spec, or each of two would make a run and keep it."""
    world, names = workspace.world, sorted(profile.name for profile in spec.up)
    which = f"{spec_file or names} {world.store.location} {world.endpoint}"
    name = f"reuse-{hashlib.sha256(which.encode(errors='replace')).hexdigest()[:16]}"
    try:
        if not workspace.pointers.owned(name):
            return workspace.pointers.own(name)
    except TimeoutError:
        pass
    except OSError as error:
        message = f"Cannot write {workspace.home}: {error.strerror}."
        raise UsageError(f"{message} Without it, a kept run could not be found again.") from None
    raise UsageError(
        "Another process is reusing this spec's run in this folder. Wait until it has ended, or "
        "share its clusters through `provision env --run-id ID` or `pytest --provision-reuse ID`."
    )


def kept_run(
    workspace: Workspace, spec: Spec, spec_file: str | None, projects: Mapping[str, str]
) -> str | None:
    """Return the id of the run of this spec or, failing that, of an earlier form of it.

    Starting under that id resumes the run, refuses a changed spec, or replaces a run that has
    expired or vanished. A spec that is no file is known again by the names of its profiles.
    """
    names, now = {profile.name for profile in spec.up}, workspace.runtime.now()
    found: list[tuple[bool, bool, str]] = []
    for pointer, run in unowned_runs(workspace, lambda pointer: True):
        if run.state not in ("creating", "ready") or run.finished(now):
            continue
        changed = spec_change(run, spec, projects) is not None
        if spec_file and pointer.spec_file:
            same_source = spec_file == pointer.spec_file
        else:
            same_source = names == {profile.name for profile in run.profiles}
        if same_source or not changed:
            found.append((run.expired(now), changed, run.id))
    if not found and spec_file:
        _name_those_passed_over(workspace, spec_file)
    return min(found, key=lambda one: one[:2])[2] if found else None


def _name_those_passed_over(workspace: Workspace, spec_file: str) -> None:
    """The new run will be billed beside any of these that is still up."""
    world, own = workspace.world, list(own_pointers(workspace))
    for pointer in workspace.pointers.read():
        reasons = {
            "a live process is using it": workspace.pointers.owned(pointer.run_id),
            "another CI job made it": pointer not in own,
            f"its state is in {pointer.store}": pointer.store != world.store.location,
            f"it is at {pointer.endpoint}": pointer.endpoint != world.endpoint,
        }
        why = next((reason for reason, holds in reasons.items() if holds), None)
        if why and pointer.spec_file == spec_file:
            world.say("notice", f"Run {pointer.run_id} of this spec is not reused: {why}.")
