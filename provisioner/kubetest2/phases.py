"""Runs kubetest2's phases in order: Up, the test commands, and Down whatever became of those."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from provisioner.ci.junit import Step, step
from provisioner.cli.job import Job
from provisioner.cli.output import Output
from provisioner.durations import parse_duration
from provisioner.errors import ProvisionError, UsageError
from provisioner.importing.kubetest2.flags import Flags, Line
from provisioner.kubetest2.clusters import refusal, spec_of, spec_of_existing, workspace_settings
from provisioner.kubetest2.earlier import EarlierRuns
from provisioner.kubetest2.naming import Names
from provisioner.kubetest2.tester import check_tester, expanded, tester_command, tester_variables
from provisioner.results import Cleanup, CleanupError, Run
from provisioner.runs.operations import down_runs, reachable_runs
from provisioner.runs.session import Session, UpOptions

_DOWN_TIMEOUT = 45 * 60.0
_NO_UP = "No --up with this --project, location and --cluster-name is known here."


def run_phases(output: Output, line: Line) -> None:
    flags = line.flags
    _check(line, output)
    names, down_timeout = Names.of(flags), _down_timeout(flags)
    settings = {**workspace_settings(flags), "artifacts": names.artifacts}
    try:
        names.run_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot create {names.run_dir}: {error.strerror}.") from None
    with Job(output, settings, _suite(flags)) as job:
        # A tester fails if it finds the keys that it means to add.
        versions = dict.fromkeys(("tester-version", "job-version") if flags.test else ())
        versions["kubetest-version"] = os.environ.get("KUBETEST2_VERSION", "")
        job.reporter.set_metadata(versions | {"deployer-version": version("gke-provisioner")})
        phases = _Phases(job, line, names, down_timeout)
        try:
            if flags.up:
                phases.from_up()
            else:
                phases.on_an_earlier_run()
        finally:
            # After a signal, the deletes have gone out by now, and the command has had its time.
            if job.child:
                job.child.finish(job.workspace.cancellation)


def _suite(flags: Flags) -> str:
    """A later call adds to the report of the call that had --up."""
    later = "test" if flags.test else "down" if flags.down else "commands"
    return "kubetest2" if flags.up else f"kubetest2.{later}"


def _has_commands(flags: Flags) -> bool:
    return bool(flags.test or flags.pre_test_cmd or flags.post_test_cmd)


def _check(line: Line, output: Output) -> None:
    flags = line.flags
    # To refuse the --down of an earlier run would leave its clusters up.
    if flags.up or not flags.down:
        _check_before_work(line)
    for reason in () if flags.test else line.refused:
        output.warn(reason)
    if not (flags.up or flags.down or _has_commands(flags)):
        raise UsageError("There is nothing to do. Give --up, --test or --down.")
    if not flags.project and not (flags.up and flags.down):
        raise UsageError(
            "With no --project, one is leased from Boskos, and the lease ends with this process. "
            "Give --up and --down in one call, or give --project."
        )


def _check_before_work(line: Line) -> None:
    if line.refused:
        raise refusal(line.refused)
    if line.flags.test:
        check_tester(line)


def _down_timeout(flags: Flags) -> float | None:
    try:
        return parse_duration(flags.down_timeout) if flags.down_timeout else None
    except ValueError as error:
        raise UsageError(f"--down-timeout: {error}") from None


class _Phases:
    """One call's phases, on the main thread. A failed command is reported, and Down goes on."""

    def __init__(self, job: Job, line: Line, names: Names, down_timeout: float | None) -> None:
        self._job, self._line, self._flags = job, line, line.flags
        self._names, self._down_timeout = names, down_timeout

    def from_up(self) -> None:
        job, down = self._job, self._flags.down
        spec, run_id = spec_of(job, self._line), self._names.own_id
        session = Session(
            job.workspace,
            spec,
            UpOptions(),
            run_id=run_id,
            keep="never" if down else None,
            leave_to_boskos=False,
        )
        job.clean_up = session.close
        ready = job.bring_up(session, export=not down)
        try:
            self._test(ready)
        finally:
            confirmed = down and self._down_timeout and self._flags.project

            def confirm() -> None:
                if confirmed and not job.output.signal:
                    self._confirm_down(run_id)

            try:
                job.reporter.close(session, failed=False, then=confirm)
            finally:
                # The session knows nothing of how its deletes ended after it had closed.
                if not confirmed or job.output.signal:
                    job.say_what_remains(session.run, kept=session.kept)

    def on_an_earlier_run(self) -> None:
        workspace, flags = self._job.workspace, self._flags
        earlier = EarlierRuns(workspace, self._names, flags)
        if flags.cluster_name and not (flags.down or earlier.meant or earlier.problems):
            self._on_existing_clusters()
            return
        try:
            if flags.test:
                _check_before_work(self._line)
            if _has_commands(flags):
                if not earlier.meant:
                    advice = earlier.problems or ["Give the --run-id of the one that is meant."]
                    raise UsageError(" ".join([_NO_UP, *advice]))
                run_id, endings = [*earlier.meant.items()][-1]
                runs = reachable_runs(workspace, run_id, None, rewrite=False, token_endings=endings)
                self._test(runs[0])
        finally:
            if flags.down:
                self._down(earlier)

    def _on_existing_clusters(self) -> None:
        """The run only checks the clusters and writes their kubeconfig, so it is no Up step."""
        job = self._job
        spec = spec_of_existing(job.workspace, self._flags)
        session = Session(job.workspace, spec, UpOptions(), keep="never")
        job.clean_up = session.close
        try:
            run = session.up()
            job.progress.close()
            self._test(run)
        finally:
            session.close()

    def _test(self, run: Run) -> None:
        flags = self._flags
        if not _has_commands(flags):
            return
        with tempfile.TemporaryDirectory(prefix="kubetest2-provision-") as scratch:
            env = self._job.environment_for(run) | tester_variables(run, self._names, Path(scratch))
            if self._run("PreTestCmd", expanded(flags.pre_test_cmd, env), run, env):
                if flags.test:
                    self._run("Test", tester_command(self._line, env), run, env)
                self._run("PostTestCmd", expanded(flags.post_test_cmd, env), run, env)

    def _run(self, name: str, command: Sequence[str], run: Run, env: dict[str, str]) -> bool:
        """Run one command as a step, and say whether it passed."""
        job, began = self._job, time.monotonic()
        if not command or job.workspace.cancellation.requested or job.lease_lost():
            return True
        status = job.run_command(command, env)
        stopped = status is None or job.workspace.cancellation.requested
        ending = "was stopped" if stopped else f"exited with {status}"
        problem = f"The command {ending}." if stopped or status else None
        if name != "Test" or not self._flags.skip_test_junit_report:
            job.reporter.add_step(Step(name, time.monotonic() - began, problem), run)
        if problem:
            job.output.fail(ProvisionError(f"{name}: {problem}"))
        return problem is None

    def _down(self, earlier: EarlierRuns) -> None:
        output, began, failure = self._job.output, time.monotonic(), None
        deleted: list[str] = []
        for warning in earlier.warnings if earlier.meant else [_NO_UP, *earlier.warnings]:
            output.warn(warning)
        for run_id, endings in earlier.meant.items():
            try:
                deleted += [one.name for one in self._confirm_down(run_id, endings).clusters]
            except ProvisionError as error:
                output.fail(failure := error)
        left = [] if failure or output.signal else earlier.still_running(deleted)
        if problems := dict.fromkeys([*earlier.problems, *left]):
            output.fail(failure := ProvisionError("\n".join(problems)))
        self._job.reporter.add_step(step("Down", began, failure))

    def _confirm_down(self, run_id: str, token_endings: tuple[str, ...] = ()) -> Cleanup:
        workspace, timeout = self._job.workspace, self._down_timeout or _DOWN_TIMEOUT
        cleanup = down_runs(workspace, run_id, timeout=timeout, token_endings=token_endings)
        if cleanup and not cleanup.ok:
            raise CleanupError(cleanup)
        return cleanup or Cleanup()
