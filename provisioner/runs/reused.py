"""A run that exists already, which tests use as it is. Nothing here can delete it."""

from __future__ import annotations

import contextlib

from provisioner.engine.google_time import try_to_set_clock
from provisioner.errors import UsageError
from provisioner.results import Run
from provisioner.runs.kubeconfigs import refresh_kubeconfig, run_in
from provisioner.runs.waiting import run_and_wait
from provisioner.runs.which_run import select
from provisioner.runs.workspace import Workspace


class ReusedRun:
    """Hides the run from a bare `down` between `up` and `close`."""

    def __init__(self, workspace: Workspace, run_id: str) -> None:
        self.workspace, self._run_id = workspace, run_id
        self._hidden = contextlib.ExitStack()

    def up(self) -> Run:
        return run_and_wait(self.workspace, self._find)

    def close(self) -> None:
        self._hidden.close()

    def _find(self) -> Run:
        workspace = self.workspace
        selection = select(workspace, self._run_id)
        try_to_set_clock(workspace.world)
        now = workspace.runtime.now()
        record = selection.ledgers[0].run if selection.ledgers else None
        if record and (record.state != "ready" or record.expired(now)):
            state = "past its TTL" if record.state == "ready" else record.state
            raise UsageError(f"Run {record.id} is {state}, and only a ready run can be reused.")
        record = selection.usable(now)[0]
        # A folder that cannot be written must not fail the tests.
        with contextlib.suppress(OSError):
            self._hidden.callback(workspace.pointers.share(record.id))
        path = workspace.kubeconfig(record.id)
        refresh_kubeconfig(workspace.world, record, path)
        workspace.world.say("ready", f"reusing run {record.id}", record.id)
        return run_in(path, record)
