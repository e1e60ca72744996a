"""Writes a session's pointer in the working directory, and removes those of finished runs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from provisioner.errors import ProvisionError, UsageError
from provisioner.policy.names import token_endings
from provisioner.runs.workspace import Workspace
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.pointers import Pointer, current_build
from provisioner.state.records import RunRecord
from provisioner.state.store import Release

# A pointer whose ledger cannot be looked at is removed at this age.
_POINTER_LIFE = 30 * 86400
_CHECKED_PER_RUN = 10


def write_pointer(
    workspace: Workspace,
    run: RunRecord,
    spec_file: str | None,
    kubeconfig: Path | None,
    keep_hidden: Callable[[Release], None] | None,
) -> Path:
    """Point at the run, and return where its kubeconfig goes.

    With `keep_hidden`, a bare `down` leaves the run alone until the release that it is given.
    """
    world, path = workspace.world, kubeconfig or workspace.kubeconfig(run.id)
    projects = tuple(sorted({profile.project for profile in run.profiles}))
    where = run.id, world.store.location, world.endpoint, projects, current_build(os.environ)
    which = run.started_at, token_endings(run)
    pointer = Pointer(*where, spec_file, str(path), world.runtime.now(), *which)
    for old in workspace.pointers.read():
        if old.run_id == run.id and old.store not in ("", pointer.store):
            flags = f"--run-id {run.id} --state {old.store}"
            world.say(
                "warning", f"If the earlier run of this id is still up, `down` needs {flags}."
            )
    try:
        # Owned first, so that no `down` ever finds it unowned.
        if keep_hidden:
            keep_hidden(workspace.pointers.own(run.id))
        workspace.pointers.write(pointer)
    except OSError as error:
        why = error.strerror or "another process holds it"
        world.say("warning", f"Cannot write {workspace.home}: {why}. `down` will need --run-id.")
        return kubeconfig or _temporary_kubeconfig()
    return path


def reserve_for_reuse(workspace: Workspace, spec: Spec, spec_file: str | None) -> Release:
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


def cover_tokens(workspace: Workspace, run: RunRecord) -> None:
    """Let a `down` without the ledger know the clusters of a spare that the run has claimed."""
    for pointer in workspace.pointers.read():
        if (pointer.run_id, pointer.started_at) == (run.id, run.started_at):
            try:
                workspace.pointers.write(replace(pointer, token_endings=token_endings(run)))
            except OSError as error:
                why = error.strerror or "another process holds it"
                workspace.world.say("warning", f"Cannot write {workspace.home}: {why}.")


def prune_later(workspace: Workspace, poll: float, but: str) -> None:
    """Remove some pointers of finished runs, on a thread that nothing waits for."""
    runtime = workspace.runtime
    others = [pointer for pointer in workspace.pointers.read() if pointer.run_id != but]

    def prune() -> None:
        # The run's own first calls go first.
        runtime.sleep(min(poll, 2))
        for pointer in runtime.random.sample(others, min(len(others), _CHECKED_PER_RUN)):
            with contextlib.suppress(ProvisionError, OSError):
                if _finished(workspace, pointer):
                    workspace.pointers.remove(pointer)

    if others:
        runtime.try_spawn(prune)


def _finished(workspace: Workspace, pointer: Pointer) -> bool:
    world, now = workspace.world, workspace.runtime.now()
    here = (pointer.store, pointer.endpoint) == (world.store.location, world.endpoint)
    ledger = Ledger.open(world.store, pointer.run_id) if here else None
    if ledger is None or ledger.run.started_at < pointer.started_at:
        return 0 < pointer.written_at < now - _POINTER_LIFE
    return ledger.stored.finished(now)


def _temporary_kubeconfig() -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix="provision-"), "kubeconfig")
    except OSError as error:
        raise ProvisionError(f"There is nowhere to write a kubeconfig: {error}") from None
