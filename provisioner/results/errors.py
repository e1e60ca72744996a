"""The exceptions that carry a result."""

from __future__ import annotations

from provisioner.errors import ErrorClass, Failure, ProvisionError
from provisioner.gke.classification import advice
from provisioner.results.cleanup import Cleanup
from provisioner.results.run import Run
from provisioner.state.records import (
    RunRecord,
)


class UpError(ProvisionError):
    """A run failed. `run` says what was tried, and what is left."""

    def __init__(self, message: str, error_class: ErrorClass, run: Run) -> None:
        super().__init__(message, error_class)
        self.run = run
        self.attempts = run.attempts


class ExhaustedError(UpError):
    """Out of locations or out of time: worth running again later."""

    exit_code = 3


_WHY = {"deleting": "It is still being deleted.", "delete_pending": "Its delete was not accepted."}


class CleanupError(ProvisionError):
    """Something is not confirmed gone. `cleanup` says what."""

    exit_code = 4

    def __init__(self, cleanup: Cleanup) -> None:
        lines = [
            f"{c.name} in {c.location} is not confirmed gone: {c.error or _WHY.get(c.state)}"
            for c in cleanup.remaining
        ]
        super().__init__("\n".join([*lines, *cleanup.problems]))
        self.cleanup = cleanup


def up_error(run: RunRecord) -> UpError:
    failure = run.failure or Failure("interrupted", f"Run {run.id} was taken down meanwhile.")
    hint = "" if run.exhausted else advice(failure)
    kind = ExhaustedError if run.exhausted else UpError
    return kind(f"{failure.message}\n{hint}".strip(), failure.error_class, Run.of(run))
