"""Provides `eventually`, which waits for a missing value and fails at once on a wrong one."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sized
from typing import TypeVar, cast

from provisioner.durations import format_duration, parse_duration
from provisioner.errors import NotReadyError

T = TypeVar("T")

# The kubelet's and the API server's words for a log that does not exist yet.
_NO_LOG_YET = re.compile(
    r"is waiting to start|in pod \S+ (is not available|not found)|does not have a host assigned"
)


class EventuallyError(NotReadyError, AssertionError):
    """A value was wrong or never came. As an AssertionError, it fails a test under any runner."""


def eventually(
    read: Callable[[], T | None],
    expected: object = ...,
    *,
    timeout: float | str = "1m",
    poll: float | str = "1s",
) -> T:
    """Call `read` until it has a value, and return that value.

    None, blank text, an empty collection and a `LookupError` mean that there is none yet. So do the
    Kubernetes client's 404, and its 400 for the log of a container that has not started. 0 and
    False are values. If `expected` is given, a value that differs fails at once. Durations are
    seconds, or text such as `"90s"`.
    """
    __tracebackhide__ = True
    limit, pause = _seconds(timeout), _seconds(poll)
    deadline = time.monotonic() + limit
    while True:
        absence: Exception | None = None
        try:
            value = read()
        except Exception as error:
            if not (last := _as_absence(error)):
                raise
            absence = error
        else:
            # Compared first, so that an empty value can be the one expected.
            if expected is not ... and value == expected:
                return cast(T, value)
            if not _is_missing(value):
                if expected is ...:
                    return cast(T, value)
                raise EventuallyError(f"expected {expected!r}, but read {value!r}", "invalid")
            last = f"returned {value!r}"
        left = deadline - time.monotonic()
        if left <= 0:
            wanted = "a value" if expected is ... else repr(expected)
            raise EventuallyError(
                f"expected {wanted}, but there was none after {format_duration(limit)}:"
                f" the last read {last}",
                "timeout",
            ) from absence
        time.sleep(min(pause, left))


def _as_absence(error: Exception) -> str:
    """Say what the read did, if the error only means that the value is not there yet."""
    status = getattr(error, "status", None)
    if status == 400 and _NO_LOG_YET.search(str(getattr(error, "body", ""))):
        return "found a container that had not started"
    if status == 404:
        return "got a 404"
    return f"raised {error!r}" if isinstance(error, LookupError) else ""


def _seconds(duration: float | str) -> float:
    return parse_duration(duration) if isinstance(duration, str) else duration


def _is_missing(value: object) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return value is None or (isinstance(value, Sized) and len(value) == 0)
