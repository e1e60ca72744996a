"""Requests, replies and errors in the shape that Google's JSON APIs give them."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from email.utils import formatdate
from functools import lru_cache
from typing import Any

Json = dict[str, Any]
LINK = "https://www.googleapis.com/compute/v1/"  # Compute's links are this, then a path.

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    412: "FAILED_PRECONDITION",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_REASONS = {
    400: "invalid",
    401: "authError",
    403: "forbidden",
    404: "notFound",
    409: "alreadyExists",
    412: "conditionNotMet",
    429: "rateLimitExceeded",
}
_USAGE_LIMITS = ("rateLimitExceeded", "accessNotConfigured")


@dataclass(slots=True)
class Request:
    """What a handler is given."""

    params: Mapping[str, str]  # The named parts of the path.
    query: Mapping[str, str]
    headers: Mapping[str, str]  # With names in lower case.
    body: bytes | Json | None

    def data(self) -> bytes:
        return b"" if self.body is None else encoded(self.body)

    def json(self) -> Json:
        """Return a copy of the body, which the caller may keep."""
        try:
            document = json.loads(self.data() or b"{}")
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise ApiError(400, "Invalid JSON payload received.")
        return document

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not text.isdecimal():
            raise ApiError(400, f"Invalid value for {name}: {text!r}.")
        return int(text) if text else None


@dataclass(slots=True)
class Response:
    status: int
    body: Any  # A JSON object, or bytes.
    headers: dict[str, str] = field(default_factory=dict)
    # A call that waits gives the clock time that it takes, and a way to read its body then.
    delay: float = 0
    body_after_delay: Callable[[], Json] | None = None


Handler = Callable[[Request], Json | Response]


class Reply:
    """What to do with a request: wait `delay` clock seconds, then answer, or close if `dropped`.

    A request that is delayed before it takes effect has no outcome yet. It takes effect when the
    delay is over, even if its client has left. Reading `status`, `body` or `headers` any sooner
    brings that moment forward, so wait first.
    """

    __slots__ = ("_outcome", "date", "delay", "drips", "dropped")

    def __init__(
        self,
        outcome: Response | Callable[[], Response],
        delay: float = 0,
        dropped: bool = False,
        drips: bool = False,
    ) -> None:
        self._outcome = outcome
        self.delay = delay
        self.dropped = dropped
        self.drips = drips  # The body arrives byte by byte over `delay`, and not after it.
        self.date: str | None = None  # Its `Date` header, by the emulator's clock.

    @property
    def status(self) -> int:
        return self._response().status

    @property
    def body(self) -> Any:
        """A JSON object, shared between replies and so not to be changed, or bytes."""
        return self._response().body

    @property
    def headers(self) -> dict[str, str]:
        return self._response().headers

    def _response(self) -> Response:
        if not isinstance(self._outcome, Response):
            self._outcome = self._outcome()
        return self._outcome


NO_ANSWER = Response(0, b"")


class ApiError(Exception):
    """Ends a request with an HTTP error."""

    def __init__(
        self,
        status: int,
        message: str,
        name: str | None = None,
        retry_after: float | None = None,
        reason: str | None = None,
    ) -> None:
        super().__init__(message)
        name = name or _STATUS_NAMES.get(status, "UNKNOWN")
        headers = {} if retry_after is None else {"Retry-After": str(math.ceil(retry_after))}
        reason = reason or _REASONS.get(status, "backendError")
        domain = "usageLimits" if reason in _USAGE_LIMITS else "global"
        errors = [{"domain": domain, "reason": reason, "message": message}]
        body = {"error": {"code": status, "message": message, "status": name, "errors": errors}}
        self.response = Response(status, body, headers)


def not_found(path: str) -> ApiError:
    """Return Compute's 404."""
    return ApiError(404, f"The resource '{path}' was not found")


def encoded(body: bytes | Json) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body).encode()


@lru_cache(maxsize=8)
def date_header(seconds: int) -> str:
    return formatdate(seconds, usegmt=True)


@lru_cache(maxsize=256)
def timestamp(seconds: float, precision: str = "milliseconds") -> str:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def project_number(project: str) -> int:
    return 100_000_000_000 + zlib.crc32(project.encode())
