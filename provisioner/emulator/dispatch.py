"""Takes each request to its handler, logs it, and applies the scenario's faults."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from provisioner.emulator.routes import route
from provisioner.emulator.scenario.model import Fault, Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import (
    NO_ANSWER,
    ApiError,
    Handler,
    Json,
    Reply,
    Request,
    Response,
    encoded,
)

_HANG_SECONDS = 3600.0
_GARBAGE = b"<!DOCTYPE html><html><title>Proxy</title><body>Please sign in.</body></html>"
_REASON_MESSAGES = {
    "rateLimitExceeded": "Rate Limit Exceeded",
    "resourceNotReady": "The resource is not ready",
}
_FAULT_MESSAGES = {
    401: "Request had invalid authentication credentials.",
    403: "The caller does not have permission",
    404: "Requested entity was not found.",
    429: "Too many requests, please try again later.",
    500: "Internal error encountered.",
}


@dataclass(slots=True)
class LoggedRequest:
    """One request that the emulator received."""

    at: float
    call: str
    path: str  # Without the query.
    status: int = 0  # What the client was told; 0 for no answer.


class Dispatcher:
    """Owns the request log and the fault rules. Call it with the Cloud's lock held.

    `locked` takes that lock, for a delayed request whose reply is read after the call returned.
    """

    def __init__(
        self,
        scenario: Scenario,
        timeline: Timeline,
        handlers: Mapping[str, Handler],
        locked: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.log: list[LoggedRequest] = []
        self.faults = Rules(scenario.faults, f"{scenario.seed}/faults")
        self._timeline = timeline
        self._handlers = handlers
        self._locked = locked
        self._project_numbers = scenario.project_numbers

    def handle(
        self, method: str, target: str, body: bytes | Json | None, headers: Mapping[str, str]
    ) -> Reply:
        target, body = self._with_project_ids(target, body)
        call, path, params, query = route(method, target)
        request = Request(params, query, {name.lower(): one for name, one in headers.items()}, body)
        entry = LoggedRequest(self._timeline.now, call, path)
        self.log.append(entry)
        fault = self.faults.take(
            lambda fault: fnmatchcase(call, fault.call) and fault.path_contains in path
        )
        if fault is None:
            return self._reply(self._perform(entry, request))
        if fault.kind == "delay" and fault.when == "before":
            return self._postpone(fault.delay or 0, entry, request)
        reply = self._faulty_reply(fault, entry, request)
        entry.status = reply.status
        return reply

    def _with_project_ids(
        self, target: str, body: bytes | Json | None
    ) -> tuple[str, bytes | Json | None]:
        """Take a project's number for its id, in the path and in each field that is a path."""
        for project, number in self._project_numbers.items():
            target = re.sub(rf"/projects/{number}\b", f"/projects/{project}", target)
            if body and "/v1/projects/" in target:
                by_number, by_id = (f': "projects/{one}/'.encode() for one in (number, project))
                body = encoded(body).replace(by_number, by_id)
        return target, body

    def _perform(self, entry: LoggedRequest, request: Request) -> Response:
        try:
            if entry.call not in self._handlers:
                raise ApiError(404, f"The emulator does not serve this call on {entry.path}.")
            result = self._handlers[entry.call](request)
        except ApiError as error:
            result = error.response
            if entry.path.startswith("/compute/"):  # Compute's errors have only a `reason`.
                del result.body["error"]["status"]
        response = result if isinstance(result, Response) else Response(200, result)
        entry.status = response.status
        return response

    def _reply(self, response: Response) -> Reply:
        if (read := response.body_after_delay) is None:
            return Reply(response)

        def outcome() -> Response:
            with self._locked():
                return Response(response.status, read())

        return Reply(outcome, response.delay)

    def _faulty_reply(self, fault: Fault, entry: LoggedRequest, request: Request) -> Reply:
        takes_effect = fault.when == "after" or fault.kind == "drip"
        response = self._perform(entry, request) if takes_effect else NO_ANSWER
        delay = fault.delay
        if delay is None:
            delay = {"hang": _HANG_SECONDS, "drip": 1.0}.get(fault.kind, 0)
        if fault.kind == "drip":
            return Reply(response, delay * len(encoded(response.body)), drips=True)
        if fault.kind in ("drop", "hang"):
            return Reply(NO_ANSWER, delay, dropped=True)
        if fault.kind == "garbage":
            response = Response(200, _GARBAGE, {"Content-Type": "text/html"})
        elif fault.kind == "error":
            usual_text = _FAULT_MESSAGES.get(fault.status, "The service is currently unavailable.")
            text = fault.message or _REASON_MESSAGES.get(fault.reason or "", usual_text)
            error = ApiError(fault.status, text, retry_after=fault.retry_after, reason=fault.reason)
            response = error.response
        return Reply(response, delay)

    def _postpone(self, delay: float, entry: LoggedRequest, request: Request) -> Reply:
        perform_once = cache(lambda: self._perform(entry, request))

        def outcome() -> Response:
            with self._locked():
                return perform_once()

        self._timeline.schedule(self._timeline.now + delay, perform_once)
        return Reply(outcome, delay)
