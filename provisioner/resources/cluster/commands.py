"""Runs a profile's `setup` and `teardown` commands against one cluster."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provisioner import health
from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.kubeconfig import write_kubeconfig
from provisioner.gke.resources import GkeCluster
from provisioner.results import Cluster, tester_env
from provisioner.runtime import Runtime
from provisioner.spec import Command
from provisioner.state.records import BaseClusterRecord, RunRecord
from provisioner.threads import usual_signals

# Both are taken from the end of a command's output.
_KEPT_BYTES, _QUOTED_CHARACTERS = 1_000_000, 4000


class Cancelled(Exception):
    """Raised inside a task that the loop no longer needs."""


@dataclass(frozen=True)
class Finished:
    """How a command ended. It names only the program, since arguments may hold secrets."""

    problem: str | None
    # With secrets redacted.
    output: str

    @property
    def error(self) -> str:
        return f"{self.problem}.\n{self.output[-_QUOTED_CHARACTERS:]}".strip()


class ClusterTask:
    """Waits and commands that a worker thread runs, and that the loop's thread may cancel."""

    def __init__(self, runtime: Runtime) -> None:
        self._wakeups, self._cancelled = runtime.mailbox(), False
        self._process: subprocess.Popen[bytes] | None = None

    def cancel(self) -> None:
        self._cancelled = True
        self._wakeups.put(None)
        self._kill()

    def sleep(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakeups.get(timeout=0 if self._cancelled else max(seconds, 0))
        if self._cancelled:
            raise Cancelled

    def execute(self, label: str, command: Command, env: dict[str, str]) -> Finished:
        label = f"{label} ({os.path.basename(command.argv[0])})"
        self.sleep(0)
        with tempfile.TemporaryFile() as file:
            problem = self._run(command, env, file.fileno())
            self.sleep(0)
            file.seek(max(file.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            output = health.redact(file.read().decode(errors="replace"), env)
        return Finished(problem and f"{label} {problem}", output)

    def _run(self, command: Command, env: dict[str, str], output: int) -> str | None:
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            return "was not run: this process ignores SIGCHLD, which would hide its exit status"
        try:
            with usual_signals():
                self._process = subprocess.Popen(
                    command.argv,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            self.sleep(0)
            status = self._process.wait(command.timeout)
        except OSError as error:
            return f"did not start: {error.strerror}"
        except subprocess.TimeoutExpired:
            return f"did not finish within {format_duration(command.timeout)}"
        finally:
            self._kill()
        return f"exited with {status}" if status else None

    def _kill(self) -> None:
        if (process := self._process) is not None and process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def command_env(
    world: World,
    run: RunRecord,
    record: BaseClusterRecord,
    cluster: GkeCluster,
    artifacts: Path | None,
) -> Iterator[dict[str, str]]:
    """Yield an environment in which this run and this cluster are the only ones."""
    env = dict(os.environ)
    # An enclosing or earlier run may have set these, and they would lead a command to that run.
    env.pop("PROVISION_ENDPOINT", None)
    if env.get("PROVISION_RUN_ID") != run.id:
        env.pop("PROVISION_RUN_ID", None)
    env |= world.variables_for_a_command(artifacts) | {"GKE_RUN_ID": run.id}
    try:
        with tempfile.TemporaryDirectory(prefix="provision-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "kubeconfig")
            write_kubeconfig(path, {record.context: cluster}, world.identity)
            yield env | tester_env([Cluster.of(run, record, path)])
    except OSError as error:
        raise ProvisionError(f"Cannot write a temporary file: {error}. Check TMPDIR.") from None


def save_output(artifacts: Path | None, record: BaseClusterRecord, label: str, output: str) -> str:
    """Keep a command's output among the artifacts, and return the words that say where."""
    if not artifacts or not output:
        return ""
    path = artifacts / "commands" / f"{record.name}-{label.replace('[', '-').rstrip(']')}.log"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(output, encoding="utf-8")
    except OSError as error:
        return f"the output of {label} could not be saved: {error}"
    return f"the output of {label} is in {path}"
