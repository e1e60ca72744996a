"""The one signal handler. It cancels, starts the cleanup, and makes sure that the process ends."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from provisioner.engine.deadlines import WAITS_END
from provisioner.runtime import Cancellation, Runtime
from provisioner.threads import STOPPING

# Seconds from the signal until a process that is stuck, such as on a full pipe, is ended.
_FORCED_EXIT = 3.5
_PYTEST_INTERRUPTED = 2


@dataclass(frozen=True, eq=False)
class Response:
    """What one user of the library does about signals."""

    # A command takes SIGINT, SIGTERM and SIGHUP, and is ended if it is not done in time.
    # pytest takes the same, and is ended only if its log is stalled: fixtures may need longer.
    # A library call takes a SIGTERM or SIGHUP that nobody else handles, and exits after the
    # cleanup. SIGINT reaches it as KeyboardInterrupt.
    role: Literal["command", "pytest", "library"]
    cancellation: Cancellation
    # It runs on a thread of its own, since the interrupted code may hold a lock that it needs.
    clean_up: Callable[[], object] = lambda: None
    # It runs in the handler, on the main thread, and may raise. It hears of every signal.
    notify: Callable[[int], None] = lambda number: None


_responses: list[Response] = []
_previous_handlers: dict[int, Any] = {}
_handled: set[Response] = set()
_arrived: list[int] = []


@contextlib.contextmanager
def responding(response: Response) -> Iterator[None]:
    """Python lets only the main thread install a handler. Once it has, all threads are covered."""
    _responses.append(response)
    for number in _numbers(response) if _on_main_thread() else ():
        current = signal.getsignal(number)
        # Under nohup SIGHUP is ignored, and stays so.
        spared = number == signal.SIGHUP and current == signal.SIG_IGN
        if (
            current != _handle
            and not spared
            and (response.role != "library" or current == signal.SIG_DFL)
        ):
            _previous_handlers[number] = signal.signal(number, _handle) or signal.SIG_DFL
    try:
        yield
    finally:
        if response in _handled and response.role == "library":
            # The signal would have ended the program here, so it does not get to go on.
            threading.Event().wait()
        with contextlib.suppress(ValueError):
            _responses.remove(response)
        _handled.discard(response)
        _restore_unused()


def _handle(number: int, frame: object) -> None:
    """A signal that interrupts the handler waits its turn, so that the first sets the status."""
    __tracebackhide__ = True
    # This is read first: if both of two signals counted after adding, each would see the other.
    interrupts_the_handler = bool(_arrived)
    _arrived.append(number)
    if not interrupts_the_handler:
        try:
            for each in _arrived:
                _respond(each)
        finally:
            _arrived.clear()


def _respond(number: int) -> None:
    __tracebackhide__ = True
    listening = [response for response in _responses if number in _numbers(response)]
    listening = [one for one in listening if one.role != "library"] or listening
    # A signal long after the first is meant to kill. One just after it is how Prow cancels.
    late = any(one.cancellation.elapsed() > WAITS_END for one in _handled)
    if not listening or (late and listening[0].role == "pytest"):
        signal.signal(number, signal.SIG_DFL if late else _previous_handlers.pop(number))
        signal.raise_signal(number)
        return
    new = [response for response in listening if response not in _handled]
    _handled.update(new)
    for response in new:
        response.cancellation.request()
    # With no thread to be had, the main thread does the cleanup when it sees the cancellation.
    if new and not Runtime().try_spawn(partial(_clean_up_and_exit, new, number)):
        _handled.difference_update(new)
        if new[0].role == "library":
            raise SystemExit(128 + number)
    for response in listening:
        response.notify(number)


def _clean_up_and_exit(responses: list[Response], number: int) -> None:
    role, exit_at = responses[0].role, time.monotonic() + _FORCED_EXIT
    wait([Runtime().in_background(one.clean_up) for one in responses], _FORCED_EXIT)
    if role != "library":
        time.sleep(max(exit_at - time.monotonic(), 0))
    if role != "pytest":
        os._exit(128 + number)
    while responses[0] in _responses:
        if _log_is_stalled():
            os._exit(_PYTEST_INTERRUPTED)
        time.sleep(0.2)


def _log_is_stalled() -> bool:
    with contextlib.suppress(OSError):
        return not all(select.select([], [descriptor], [], 0.1)[1] for descriptor in (1, 2))
    return False


def _numbers(response: Response) -> set[signal.Signals]:
    return STOPPING - {signal.SIGINT} if response.role == "library" else STOPPING


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore_unused() -> None:
    for number in list(_previous_handlers) if _on_main_thread() else ():
        if not any(number in _numbers(response) for response in _responses):
            previous = _previous_handlers.pop(number)
            if signal.getsignal(number) == _handle:
                signal.signal(number, previous)


def _forget_the_parents() -> None:
    """A forked child's signals must not delete its parent's clusters."""
    _responses.clear()
    _handled.clear()
    _arrived.clear()
    _restore_unused()


os.register_at_fork(after_in_child=_forget_the_parents)
