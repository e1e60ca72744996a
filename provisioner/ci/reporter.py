"""Writes a command's reports. A report that cannot be written never fails the command."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import filelock

from provisioner.ci import github
from provisioner.ci.junit import Step, junit, timed_step
from provisioner.files import replace_file
from provisioner.results import Event, Run
from provisioner.runs.session import Session

_STEPS = ("Up", "PreTestCmd", "Test", "PostTestCmd", "Down")


class Reporter:
    """Keeps one command's steps, and rewrites the reports after each."""

    def __init__(self, folder: Path, suite: str, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._suite = suite
        self._warn = warn
        self._warned: set[str] = set()
        self._steps: list[Step] = []

    def bring_up(self, session: Session, *, export: bool) -> Run:
        """Run the session's Up as a step."""
        endpoint = session.workspace.identity.endpoint
        with timed_step("Up", lambda up: self.add_up(up, session.run, endpoint, export=export)):
            return session.up()

    def close(
        self, session: Session, *, failed: bool, then: Callable[[], None] = lambda: None
    ) -> None:
        """Close the session, which is a step if it has clusters to take down.

        `then` runs after the close, and its failure fails the same step.
        """

        def report(down: Step) -> None:
            # An Up that failed has rolled back as part of its own step.
            if (run := session.run) and run.kubeconfig and not session.kept:
                self.add_step(down, run)

        with timed_step("Down", report):
            session.close(failed=failed)
            then()

    def on_event(self, event: Event) -> None:
        with self._tolerated():
            self._folder.mkdir(parents=True, exist_ok=True)
            _append(self._folder / "events.jsonl", json.dumps(asdict(event)) + "\n")

    def add_step(self, step: Step, run: Run | None = None) -> None:
        """The files are whole after each step, since the process may be killed during the next."""
        self._steps = sorted([*self._steps, step], key=lambda one: _STEPS.index(one.name))
        with self._tolerated(), self._exclusive():
            path = self._folder / "junit_runner.xml"
            attempts = run.attempts if run else ()
            replace_file(path, junit(_read(path), self._suite, self._steps, attempts))

    def add_up(self, step: Step, run: Run | None, endpoint: str, *, export: bool) -> None:
        """Report how Up ended. With `export`, later steps on GitHub Actions get KUBECONFIG."""
        if step.error is not None:
            run_id = run.id if run else None
            event = Event("failed", step.error, time.time(), run_id, error_class=step.error_class)
            self.on_event(event)
        self.add_step(step, run)
        variables = [*run.env.items(), ("GKE_SPARE", run.spare)] if run else []
        self.set_metadata(
            {k.lower().replace("_", "-"): value for k, value in variables if k.startswith("GKE_")}
        )
        if run and run.lease:
            self.set_metadata({"boskos-owner": run.lease.owner})
        files = {"GITHUB_STEP_SUMMARY": github.summary(run, step.error, endpoint)}
        if run:
            files["GITHUB_OUTPUT"] = github.assignments(github.outputs(run))
        if run and run.kubeconfig and export and not step.error:
            files["GITHUB_ENV"] = github.assignments({"KUBECONFIG": str(run.kubeconfig)})
        for variable, text in files.items():
            with self._tolerated():
                if path := os.environ.get(variable):
                    _append(Path(path), text)

    def set_metadata(self, values: Mapping[str, str | None]) -> None:
        """Merge these into metadata.json. None removes a key."""
        path = self._folder / "metadata.json"
        with self._tolerated(), self._exclusive():
            try:
                merged = {**json.loads(_read(path).strip() or b"{}"), **values}
            except (ValueError, TypeError):
                self._warn(f"{path} is not a JSON object, so it is left as it is.")
                return
            metadata = {k: v for k, v in merged.items() if v is not None or k not in values}
            replace_file(path, json.dumps(metadata, indent=1).encode() + b"\n")

    def _exclusive(self) -> filelock.BaseFileLock:
        """Commands that run side by side share the folder, and each adds to the others' files."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self._folder / ".reports.lock", timeout=2)

    @contextlib.contextmanager
    def _tolerated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Once for each cause, or a full disk would double every line of the log.
            if (cause := error.strerror or str(error)) not in self._warned:
                self._warned.add(cause)
                self._warn(f"A report was not written: {error}")


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)
