"""A process's time: steady like a monotonic clock, and set by the `Date` of Google's replies."""

from __future__ import annotations

import email.utils
import threading
import time
from collections.abc import Callable
from functools import lru_cache

# Both go on counting while a laptop sleeps, which `time.monotonic` does not.
_TICKS = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
# A `Date` header has whole seconds.
_GRAIN = 1.0


def ticks() -> float:
    return time.clock_gettime(_TICKS)


class Clock:
    """Reads the machine's wall clock once, and counts from there. Any thread may use it.

    `now` serves for both deadlines and stored times, so it jumps to Google's time only in `set`,
    which a command calls before its work. `google_now` follows each reply, whatever `now` does.
    """

    def __init__(self, wall_time: float, ticks: Callable[[], float] = ticks) -> None:
        self.ticks = ticks
        # What `now` and `google_now` add to the ticks.
        self.offset = self._google_offset = wall_time - ticks()
        self.has_reply = self.is_set = False
        # How far behind Google's a corrected time may be.
        self.lag = 0.0
        self._lock = threading.Lock()

    def now(self) -> float:
        return self.ticks() + self.offset

    def google_now(self) -> float:
        return self.ticks() + self._google_offset

    def ahead(self) -> float:
        """Return how far `now` is ahead of Google's time, as far as replies have shown."""
        return self.offset - self._google_offset

    def note_reply(self, date: str | None, asked_at: float, *, is_error: bool = False) -> None:
        """Take the `Date` of a reply that has just come. `asked_at` is in ticks."""
        stated = parse_date(date or "")
        with self._lock:
            # An error page may be a proxy's own, with its time, so only a first one counts.
            doubtful, self.has_reply = is_error and self.has_reply, True
            if stated is None or doubtful:
                return
            # Google read its clock at some moment of the call, so a slow reply proves less.
            least, most = stated - self.ticks(), stated + _GRAIN - asked_at
            if not least <= self._google_offset <= most:
                # With the earliest time that fits, nothing expires too soon.
                self._google_offset, self.lag = least, _GRAIN
            if self.is_set:
                # The ticks miss the time for which a virtual machine was paused.
                self.offset = max(self.offset, self._google_offset)

    def set(self) -> float:
        """Move `now` to Google's time, once. Return the step, to add to times taken before it."""
        with self._lock:
            if self.is_set or not self.has_reply:
                return 0.0
            step, self.offset, self.is_set = -self.ahead(), self._google_offset, True
            return step


@lru_cache(maxsize=8)
def parse_date(header: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(header)
        return email.utils.mktime_tz(parts) if parts else None
    except (OverflowError, ValueError):
        return None
