"""Repeats the steps of a drain until they are done, and says what holds them up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from provisioner.errors import ProvisionError
from provisioner.health import KubeError

T = TypeVar("T")

# Most waits end by themselves within this many polls, and are not worth a line.
_QUIET_POLLS = 3


class DrainError(ProvisionError):
    """The workloads could not be moved."""


class NotYet(Exception):
    """A step must be repeated. The message says what it waits for."""


@dataclass(frozen=True)
class Waiting:
    until: float
    poll: float
    sleep: Callable[[float], None]
    clock: Callable[[], float]
    on_progress: Callable[[str], None]

    def pause(self) -> None:
        self.sleep(max(min(self.poll, self.until - self.clock()), 0))

    def repeat(self, step: Callable[[], T]) -> T:
        """Call `step` until it raises neither `NotYet` nor an error that may pass."""
        polls, shown = 0, set[str]()
        while True:
            try:
                return step()
            except NotYet as waiting:
                reason = str(waiting)
            except KubeError as error:
                if not _may_pass(error):
                    denied = error.fault == "denied"
                    raise DrainError(str(error), "permission" if denied else "unknown") from error
                reason = f"the Kubernetes API, which failed: {error}"
            if self.clock() >= self.until:
                raise DrainError(f"the time ran out while waiting for {reason}", "timeout")
            polls += 1
            if polls > _QUIET_POLLS and reason not in shown:
                shown.add(reason)
                self.on_progress(f"waiting for {reason}")
            self.pause()


def _may_pass(error: KubeError) -> bool:
    if error.status is None:
        return error.fault not in ("untrusted", "denied")
    return error.status in (408, 409, 429) or error.status >= 500
