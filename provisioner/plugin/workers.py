"""Carries the calls of xdist's workers to the host, over channels of xdist's own connections."""

from __future__ import annotations

import contextlib
import pickle
import queue
import signal
import threading
from functools import partial
from typing import Any

import pytest

from provisioner.errors import ProvisionError
from provisioner.plugin.guest import Guest, Service
from provisioner.results import Run
from provisioner.runtime import Runtime

_CHANNEL = "provision_channel"
_INTERRUPT = "interrupt"
# A signal to the whole process group reaches a worker by itself within this time.
_OWN_SIGNAL = 0.5


class WorkerChannels:
    """The controller's end."""

    def __init__(self, host: Service) -> None:
        self._host = host
        self._channels: list[Any] = []

    def attach(self, node: Any) -> None:
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        self._channels.append(channel)
        # The callback's thread also receives the worker's reports, so it must not wait.
        channel.setcallback(
            lambda call: Runtime().in_background(partial(self._answer, channel, *call))
        )

    def interrupt(self) -> None:
        for channel in tuple(self._channels):
            _send(channel, _INTERRUPT)

    def _answer(self, channel: Any, number: int, method: str, arguments: tuple[str, ...]) -> None:
        try:
            result = getattr(self._host, method)(*arguments)
        except ProvisionError as error:
            result = error
        except Exception as bug:
            result = ProvisionError(f"gke-provisioner itself failed: {bug!r}")
        _send(channel, (number, pickle.dumps(result)))


class RemoteHost:
    """A worker's end."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._replies: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._calls = 0
        self._ending = False
        channel.setcallback(self._receive, endmarker=None)

    def run(self) -> Run:
        run: Run = self._call("run")
        return run

    def claim_failure(self) -> bool:
        return bool(self._call("claim_failure"))

    def diagnose(self, test: str) -> str | None:
        note: str | None = self._call("diagnose", test)
        return note

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._ending = True

    def _call(self, method: str, *arguments: str) -> Any:
        self._calls += 1
        _send(self._channel, (self._calls, method, arguments))
        # A call that a test's time limit cut short still gets its reply, which is dropped here.
        while reply := self._replies.get():
            if reply[0] == self._calls:
                result = pickle.loads(reply[1])
                if isinstance(result, ProvisionError):
                    raise result
                return result
        self._replies.put(None)
        pytest.exit("pytest's controller has gone.")

    def _receive(self, message: Any) -> None:
        if message == _INTERRUPT:
            # Left to xdist, a busy worker would hold up the exit for five seconds or more.
            timer = threading.Timer(_OWN_SIGNAL, self._interrupt)
            timer.daemon = True
            timer.start()
        else:
            self._replies.put(message)

    def _interrupt(self) -> None:
        if not self._ending and hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def connect(config: Any) -> Guest | None:
    """Return a worker's guest, if the controller is a host."""
    if _CHANNEL not in config.workerinput:
        return None
    # Taken out, since other plugins expect plain data there.
    host = RemoteHost(config.workerinput.pop(_CHANNEL))
    config.pluginmanager.register(host, "provision-remote-host")
    return Guest(config, host)


def _send(channel: Any, message: object) -> None:
    # xdist reports a process that has died.
    with contextlib.suppress(OSError):
        channel.send(message)
