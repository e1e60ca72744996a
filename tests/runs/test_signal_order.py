import itertools
import signal
import sys

from provisioner.runs.signals import Response, responding
from provisioner.runtime import Cancellation, Runtime


def test_of_two_signals_together_the_first_is_heard_first(monkeypatch):
    heard = []
    # The second arrives while the handler of the first is starting the cleanup's thread.
    monkeypatch.setattr(
        Runtime, "try_spawn", lambda *_: signal.raise_signal(signal.SIGTERM) or True
    )
    with responding(Response("command", Cancellation(Runtime()), notify=heard.append)):
        signal.raise_signal(signal.SIGINT)
    assert heard == [signal.SIGINT, signal.SIGTERM]


def interrupt_and_terminate(moment):
    """Send SIGINT, and SIGTERM at one call or return of its handler. Say if there was that one."""
    moments = itertools.count()

    def terminate(frame, event, argument):
        if next(moments) == moment:
            signal.raise_signal(signal.SIGTERM)

    sys.setprofile(terminate)
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def test_a_second_signal_at_any_moment_cancels_and_leaves_the_handler_working(monkeypatch):
    monkeypatch.setattr(Runtime, "try_spawn", lambda *_: True)
    for moment in itertools.count():
        heard, cancellation = [], Cancellation(Runtime())
        with responding(Response("command", cancellation, notify=heard.append)):
            if not interrupt_and_terminate(moment):
                break
            assert cancellation.requested, moment
            assert signal.SIGINT in heard, moment
            heard.clear()
            signal.raise_signal(signal.SIGTERM)
            assert heard == [signal.SIGTERM], moment
    assert moment > 10
