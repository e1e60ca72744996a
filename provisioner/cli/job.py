"""What the commands that act on clusters share: signals, progress and reports."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from provisioner.ci import github
from provisioner.ci.documents import run_document
from provisioner.ci.notes import remaining_notes
from provisioner.ci.reporter import Reporter
from provisioner.cli.child import Child
from provisioner.cli.output import Output
from provisioner.cli.progress import Progress
from provisioner.errors import ProvisionError
from provisioner.files import absolute
from provisioner.results import Event, Run
from provisioner.runs.session import Session
from provisioner.runs.signals import Response, responding
from provisioner.runs.workspace import Workspace

# A shell gives these statuses to a command that cannot be run, and to one that is not there.
_CANNOT_RUN, NOT_FOUND = 126, 127


class Job:
    """Connects a workspace to the terminal. Within its block, a signal cancels the work."""

    def __init__(self, output: Output, settings: dict[str, Any], suite: str = "") -> None:
        """With a `suite`, the name of the command in JUnit, events are logged among the reports."""
        self.output = output
        self.progress = Progress(output.stderr)
        self.workspace = Workspace(**settings, on_event=self._on_event)
        self.reporter = Reporter(self.workspace.artifacts, suite, output.warn)
        self._log_events = bool(suite)
        # After a signal, this runs once, on a thread of its own.
        self.clean_up: Callable[[], object] = lambda: None
        self.lease_lost: Callable[[], bool] = lambda: False
        # The user's command that was started last. It gets our signals.
        self.child: Child | None = None
        self._signals = contextlib.ExitStack()

    def __enter__(self) -> Job:
        cancellation = self.workspace.cancellation
        response = Response("command", cancellation, lambda: self.clean_up(), self._notify)
        self._signals.enter_context(responding(response))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._signals:
            self.workspace.wait_for_events()
            self.progress.close()

    def bring_up(self, session: Session, *, export: bool, updating: bool = False) -> Run:
        """Run Up, and report on it however it ends."""
        self.lease_lost = session.lost.done
        try:
            return self.reporter.bring_up(session, export=export)
        except Exception as error:
            self.progress.close()
            if os.environ.get("GITHUB_ACTIONS") == "true":
                self.output.stderr.write(github.annotation("error", str(error)))
            # A run that was to be updated is in use, so it gets no advice to take it down.
            self.say_what_remains(session.run, kept=not updating)
            raise
        finally:
            self.progress.close()
            self.output.document.update(run_document(session.run))

    def environment_for(self, run: Run) -> dict[str, str]:
        return {**os.environ, **run.env, **self.workspace.variables_for_a_command()}

    def run_command(self, command: Sequence[str], env: Mapping[str, str]) -> int | None:
        """Run the user's command, and return its status, or None if a signal came first."""
        if self.output.signal:
            return None
        try:
            self.child = child = Child(command, env, to_stderr=self.output.as_json)
        except OSError as error:
            self.output.fail(ProvisionError(f"{command[0]}: {error.strerror}.", "spec"))
            return NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        if self.output.signal:  # It came while the process was starting.
            child.forward(self.output.signal)
        child.wait(self.workspace.cancellation, self.lease_lost)
        return child.status

    def say_what_remains(self, run: Run | None, *, kept: bool) -> None:
        for note in remaining_notes(self.workspace, run, kept=kept):
            self.output.note(note)

    def _on_event(self, event: Event) -> None:
        if self._log_events:
            self.reporter.on_event(event)
        self.progress.show(event)

    def _notify(self, number: int) -> None:
        self.output.signal = self.output.signal or number
        if self.child:
            self.child.forward(number)


def suite_of(spec: str) -> str:
    stem = absolute(os.path.splitext(spec)[0])
    return f"provision.{'stdin' if spec == '-' else os.path.relpath(stem, absolute('.'))}"
