"""The command that `provision run` starts, together with the processes that it starts in turn."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

import psutil

from provisioner.runtime import Cancellation

# After a signal, the processes have this many seconds to end before they are killed.
_GRACE = 3.0


class Child:
    """The command's process. Being in our process group, it keeps the terminal and dies with us."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], *, to_stderr: bool) -> None:
        self._process = subprocess.Popen(command, env=env, stdout=sys.stderr if to_stderr else None)
        # These are kept because once a shell has died, its children cannot be found through it.
        self._descendants: set[psutil.Process] = set()

    @property
    def status(self) -> int | None:
        code = self._process.poll()
        return 128 - code if code is not None and code < 0 else code

    def forward(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                self._descendants.update(psutil.Process(self._process.pid).children(recursive=True))
        # A terminal sends Ctrl-C to all of them too, and a second would cut their cleanup short.
        with contextlib.suppress(OSError):
            if number == signal.SIGINT and os.tcgetpgrp(0) == os.getpgrp():
                return
        self._send(number)

    def wait(self, cancellation: Cancellation, should_stop: Callable[[], bool]) -> None:
        """Return when the command has ended or has been stopped, or at once after a signal."""
        while self.status is None and not cancellation.requested:
            if should_stop():
                self.forward(signal.SIGTERM)
                self._kill_after(_GRACE)
                return
            time.sleep(0.05)

    def finish(self, cancellation: Cancellation) -> int | None:
        """After a signal, end all that is left. Return None if the command had to be killed."""
        if cancellation.requested:
            return self._kill_after(_GRACE - cancellation.elapsed())
        return self.status

    def _kill_after(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self._alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        status = self.status
        self.forward(signal.SIGKILL)
        return status

    def _alive(self) -> bool:
        return self.status is None or any(map(_running, tuple(self._descendants)))

    def _send(self, number: int) -> None:
        # Not `send_signal`, which takes a lock that the interrupted code may hold.
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, number)
        for process in tuple(self._descendants):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
