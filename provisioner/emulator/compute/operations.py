"""Runs Compute's operations: how long each takes, how it ends, and repeats by `requestId`."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import NamedTuple

from provisioner.emulator.compute.resource import ComputeResource
from provisioner.emulator.compute_kinds import KINDS
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import LINK, ApiError, Json, Request, Response, not_found, timestamp

IN_USE = "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"
_HTTP_STATUSES = {IN_USE: 400, "RESOURCE_NOT_READY": 400, "QUOTA_EXCEEDED": 403}
_LONGEST_WAIT = 120
_UUID = re.compile(r"(?![0-]+$)[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DURATIONS = {
    "networks.insert": "network_create",
    "networks.delete": "network_delete",
    "subnetworks.insert": "subnet_create",
    "subnetworks.delete": "subnet_delete",
    "routers.insert": "router_create",
}


class OperationError(NamedTuple):
    code: str
    message: str


@dataclass
class _Operation:
    body: Json  # Replaced when it ends, since replies share it.
    ends_at: float


class Operations:
    """Owns the operations of all projects."""

    def __init__(self, scenario: Scenario, timeline: Timeline) -> None:
        self.failures = Rules(scenario.compute.failures, f"{scenario.seed}/compute/failures")
        self._scenario = scenario
        self._timeline = timeline
        self._by_path: dict[str, _Operation] = {}
        self._by_request_id: dict[tuple[str, str], _Operation] = {}
        self._started: Counter[str] = Counter()  # By call.
        self._running: Counter[str] = Counter()  # By project.

    def admit(self, request: Request) -> Json | None:
        """Return the operation that this request repeats, if any. Raise if none may start."""
        project, settings = request.params["project"], self._scenario.compute
        request_id = request.query.get("requestId", "")
        if request_id and not _UUID.fullmatch(request_id):
            raise ApiError(400, f"Invalid value for field 'requestId': '{request_id}'.")
        earlier = self._by_request_id.get((project, request_id))
        if earlier and (settings.request_ids == "replay" or "error" not in earlier.body):
            return earlier.body
        if self._running[project] == settings.concurrent_operations:
            raise ApiError(403, "Rate Limit Exceeded", reason="rateLimitExceeded")
        return None

    def scripted_error(self, verb: str, target: ComputeResource) -> OperationError | None:
        call = f"{KINDS[target.collection].names[target.scope.partition('/')[0]]}.{verb}"
        rule = self.failures.take(
            lambda rule: fnmatchcase(call, rule.call) and target.name.startswith(rule.name_prefix)
        )
        if rule is None:
            return None
        if verb == "delete" and rule.code in (None, IN_USE):
            # No list shows this kind of resource, as with the blockers in some reports.
            hidden = f"projects/{target.project}/global/networkInstances/{target.name}"
            return OperationError(IN_USE, rule.message or in_use_message(target, hidden))
        return OperationError(rule.code or "INTERNAL_ERROR", rule.message or "Internal error.")

    def start(
        self,
        request: Request,
        verb: str,
        target: ComputeResource,
        finish: Callable[[], OperationError | None],
    ) -> Json:
        """Keep the target busy for the operation's duration, then call `finish`."""
        call, now, project = f"{target.collection}.{verb}", self._timeline.now, target.project
        # Each operation has its own generator, so that other calls do not change its duration.
        generator = random.Random(f"{self._scenario.seed}/{call}/{self._started[call]}")
        span = getattr(self._scenario.durations, _DURATIONS.get(call, "compute_other"))
        ends_at = self._timeline.after(span.at(generator.random()))
        name = f"operation-{int(now * 1000)}-{generator.getrandbits(52):013x}"
        path = f"projects/{project}/{target.scope}/operations/{name}"
        body: Json = {
            "kind": "compute#operation",
            "id": str(generator.getrandbits(63)),
            "name": name,
            "operationType": verb,
            "status": "RUNNING",
            "progress": 0,
            "targetId": target.body["id"],
            "targetLink": LINK + target.path,
            "selfLink": LINK + path,
            **dict.fromkeys(("insertTime", "startTime"), timestamp(now)),
            **{key: target.body[key] for key in ("region", "zone") if key in target.body},
        }
        self._by_path[path] = operation = _Operation(body, ends_at)
        if request_id := request.query.get("requestId"):
            body["clientOperationId"] = request_id
            if self._scenario.compute.request_ids != "forget":
                self._by_request_id[project, request_id] = operation
        self._started[call] += 1
        self._running[project] += 1
        target.busy = True

        def end() -> None:
            self._running[project] -= 1
            target.busy = False
            done = {"status": "DONE", "progress": 100, "endTime": timestamp(ends_at)}
            operation.body = body | done | _error_fields(finish())

        self._timeline.schedule(ends_at, end)
        return body

    def get(self, path: str) -> Json:
        if path not in self._by_path:
            raise not_found(path)
        return self._by_path[path].body

    def wait(self, path: str) -> Response:
        body = self.get(path)
        if body["status"] == "DONE" or self._scenario.compute.wait_returns_early:
            return Response(200, body)
        until = min(self._by_path[path].ends_at, self._timeline.after(_LONGEST_WAIT))
        # The margin keeps rounding from waking the client just before the operation ends.
        delay = until - self._timeline.now + 1e-3
        return Response(200, body, delay=delay, body_after_delay=lambda: self.get(path))


def in_use_message(resource: ComputeResource, user: str) -> str:
    kind = re.sub("[A-Z]", r"_\g<0>", KINDS[resource.collection].singular).lower()
    return f"The {kind} resource '{resource.path}' is already being used by '{user}'"


def _error_fields(error: OperationError | None) -> Json:
    if error is None:
        return {}
    status = _HTTP_STATUSES.get(error.code, 503)
    return {
        "error": {"errors": [error._asdict()]},
        "httpErrorStatusCode": status,
        "httpErrorMessage": HTTPStatus(status).phrase.upper(),
    }
