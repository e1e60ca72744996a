"""What a command prints, and how it ends."""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TextIO

import click

from provisioner.errors import ProvisionError
from provisioner.text import printable, single_line
from provisioner.threads import BackgroundQueue

# A write that takes longer than this is left to finish in the background.
_STALLED = 0.2


class Stream:
    """Standard output or error. A closed or full pipe never stops the thread that writes."""

    def __init__(self, file: TextIO | None) -> None:
        self._file, self._queue = file, BackgroundQueue()
        # Why some text was lost.
        self.error: str | None = None

    def write(self, text: str) -> None:
        self.run(lambda: self._write(text))

    def run(self, action: Callable[[], object]) -> None:
        """Run something that writes to this stream, in its turn."""
        self._queue.put(action)
        self.drained()

    def drained(self) -> bool:
        return self._queue.drain(_STALLED)

    def _write(self, text: str) -> None:
        if self._file is None:
            self.error = "it is closed"
            return
        try:
            encoding = self._file.encoding or "utf-8"
            self._file.write(f"{text}\n".encode(encoding, "replace").decode(encoding))
            self._file.flush()
        except (OSError, ValueError) as error:
            self.error = getattr(error, "strerror", None) or str(error)
            # Otherwise Python would try the same write again at exit, and print a traceback.
            with contextlib.suppress(OSError, ValueError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())


class Output:
    """Results go to standard output, as text or as one JSON document, and the rest to errors."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout, self.stderr = Stream(sys.stdout), Stream(sys.stderr)
        self.document: dict[str, Any] = {}
        self.exit_code: int | None = None
        self.signal: int | None = None
        # Once the command has run this long, it no longer waits for a reader of its output.
        self.timeout = math.inf
        self._began = time.monotonic()

    def result(self, text: str) -> None:
        if not self.as_json:
            self.stdout.write(text)

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        cells = [[single_line(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        self.result("\n".join(lines))

    def note(self, text: str) -> None:
        self.stderr.write(printable(text))

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    def fail(self, error: Exception, *, shown: bool = False) -> None:
        if not isinstance(error, ProvisionError):
            bug = error
            self.stderr.run(lambda: sys.excepthook(type(bug), bug, bug.__traceback__))
            error = ProvisionError(f"gke-provisioner itself failed: {error!r}")
        if not shown:
            self.note(str(error) if hasattr(error, "faults") else f"error: {error}")
        cut_short = self.signal is not None and error.error_class == "unknown"
        error_class = "interrupted" if cut_short else error.error_class
        self.document["error"] = {"class": error_class, "message": str(error)}
        if self.signal is None:
            self.exit_code = error.exit_code

    def exit(self) -> NoReturn:
        if self.exit_code is None and self.signal is not None:
            self.exit_code = 128 + self.signal
            self.document.setdefault("error", {"class": "interrupted", "message": "Stopped."})
        if self.as_json and self.document:
            self.document.setdefault("error", None)
            # Escaped, it is the same JSON, and no longer a command to a CI runner.
            self.stdout.write(json.dumps(self.document, indent=2).replace("##", "#\\u0023"))
        delivered = self._wait_for_reader(self.stdout)
        if lost := self.stdout.error or (not delivered and "nothing is reading it"):
            self.note(f"error: Cannot write to standard output: {lost}.")
            self.exit_code = self.exit_code or 1
        if not (self._wait_for_reader(self.stderr) and delivered) or self.signal is not None:
            # A thread may hang in a write or a request, which would hold up Python's own exit.
            os._exit(self.exit_code or 0)
        sys.exit(self.exit_code or 0)

    def _wait_for_reader(self, stream: Stream) -> bool:
        try:
            while not stream.drained():
                if self.signal is not None or time.monotonic() > self._began + self.timeout:
                    return False
                time.sleep(0.05)
        except KeyboardInterrupt:
            os._exit(128 + signal.SIGINT)
        return True


pass_output = click.make_pass_decorator(Output)


@contextlib.contextmanager
def interruptible(output: Output) -> Iterator[None]:
    """Let a signal end a command that has nothing to clean up, with its JSON and exit status."""
    from provisioner.runs.signals import Response, responding
    from provisioner.runtime import Cancellation, Runtime

    def interrupt(number: int) -> None:
        if output.signal is None:
            output.signal = number
            # No `except Exception` in a library can swallow this one.
            raise KeyboardInterrupt

    try:
        with responding(Response("command", Cancellation(Runtime()), notify=interrupt)):
            yield
    except KeyboardInterrupt:
        raise ProvisionError("Stopped by a signal.", "interrupted") from None
