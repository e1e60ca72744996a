"""Reads the HTTP replies of Google's APIs. Importing this module is slow, so do it late."""

from __future__ import annotations

from typing import Any

import requests
import urllib3

from provisioner.clock import Clock, parse_date
from provisioner.gke.transport import ErrorReply, Json, NoReply


class Replies:
    """A response hook of `requests` for one call. It tells the clock, and keeps the last reply."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._asked_at = clock, clock.ticks()
        self.last: requests.Response | None = None

    def __call__(self, response: requests.Response, **options: Any) -> None:
        date = response.headers.get("Date")
        self._clock.note_reply(date, self._asked_at, is_error=not response.ok)
        self.last = response


def checked_listing(reply: Json, kind: str) -> Json:
    items = reply.get(kind, [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"not a list of {kind}")
    return reply


def no_reply(error: requests.RequestException) -> NoReply:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    unconnected = isinstance(reason, urllib3.exceptions.ConnectTimeoutError)
    return NoReply(str(reason or error), sent=not unconnected)


def error_reply(response: requests.Response, now: float) -> ErrorReply:
    try:
        body: Json | str = {**response.json()}
    except (TypeError, ValueError):
        body = response.text
    retry_after = _seconds(response.headers.get("Retry-After", ""), now)
    return ErrorReply(response.status_code, body, retry_after)


def _seconds(retry_after: str, now: float) -> float | None:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    date = parse_date(retry_after)
    return None if date is None else date - now
