"""Serves Boskos, which leases projects to CI jobs. Its errors are plain text."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from provisioner.durations import parse_duration
from provisioner.emulator.scenario.model import Boskos
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError, Handler, Json, Request, Response, encoded, timestamp

_QUEUE_SECONDS = 30  # How long a request id keeps its place after each poll.
_REAPER_SECONDS = 60
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_EMPTY = Response(200, b"", _TEXT)


@dataclass(eq=False)
class BoskosProject:
    name: str
    type: str
    state: str = "free"
    owner: str = ""
    updated_at: float = 0
    user_data: Json = field(default_factory=dict)

    def json(self) -> Json:
        return {
            "type": self.type,
            "name": self.name,
            "state": self.state,
            "owner": self.owner,
            "lastupdate": timestamp(self.updated_at),
            "userdata": dict(self.user_data),
        }


class BoskosApi:
    """Owns the pool, and acts as Boskos's reaper and janitor. `wipe` empties a project."""

    def __init__(self, settings: Boskos, timeline: Timeline, wipe: Callable[[str], None]) -> None:
        self.projects = {
            name: BoskosProject(name, kind, updated_at=timeline.now)
            for kind, names in settings.projects.items()
            for name in names
        }
        self._settings = settings
        self._timeline = timeline
        self._wipe = wipe
        # By type and state: the waiting request ids in order, and when each loses its place.
        self._queues: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)

    def handlers(self) -> dict[str, Handler]:
        routes: dict[str, tuple[str, Handler, str]] = {
            "acquire": ("POST", self._acquire, "type state dest owner"),
            "acquirebystate": ("POST", self._acquire_by_state, "state dest owner names"),
            "update": ("POST", self._update, "name owner state"),
            "release": ("POST", self._release, "name dest owner"),
            "reset": ("POST", self._reset, "type state dest expire"),
            "metric": ("GET", self._metric, "type"),
        }
        served = {f"boskos.{name}": partial(_handle, *route) for name, route in routes.items()}
        return {**served, "boskos.other": lambda request: _EMPTY}

    def move(self, project: BoskosProject, state: str, owner: str) -> None:
        """Set a project's state and owner, and plan what follows unless it is touched again."""
        now = self._timeline.now
        project.state, project.owner, project.updated_at = state, owner, now

        def if_untouched(action: Callable[[], None]) -> None:
            if (project.state, project.owner, project.updated_at) == (state, owner, now):
                action()

        def clean() -> None:
            self._wipe(project.name)
            self.move(project, "free", "")

        if owner:
            rounds = math.ceil((now + self._settings.reap_after) / _REAPER_SECONDS)
            reap = partial(self.move, project, "dirty", "")
            self._timeline.schedule(rounds * _REAPER_SECONDS, partial(if_untouched, reap))
        elif state == "dirty" and self._settings.clean_after is not None:
            at = self._timeline.after(self._settings.clean_after)
            self._timeline.schedule(at, partial(if_untouched, clean))

    def _acquire(self, request: Request) -> Json:
        query, now = request.query, self._timeline.now
        kind, state, request_id = query["type"], query["state"], query.get("request_id", "")
        free = [one for one in self._of_type(kind) if (one.state, one.owner) == (state, "")]
        queue = {key: until for key, until in self._queues[kind, state].items() if until >= now}
        self._queues[kind, state] = queue
        if request_id:
            queue[request_id] = now + _QUEUE_SECONDS
        ahead = list(queue).index(request_id) if request_id else len(queue)
        if ahead >= len(free):
            raise ApiError(404, f"no available resource {kind}, try again later.")
        # Boskos forgets the id now, so a repeat after a lost reply leases a second project.
        queue.pop(request_id, None)
        project = sorted(free, key=lambda one: one.updated_at)[ahead]
        self.move(project, query["dest"], query["owner"])
        return project.json()

    def _acquire_by_state(self, request: Request) -> Response:
        query, names = request.query, set(request.query["names"].split(","))
        taken = [
            one
            for one in self.projects.values()
            if one.name in names and (one.state, one.owner) == (query["state"], "")
        ]
        for project in taken:
            self.move(project, query["dest"], query["owner"])
        if missing := names - {one.name for one in taken}:
            raise ApiError(404, f"no available resource {','.join(sorted(missing))}")
        return Response(200, b"[" + b",".join(encoded(one.json()) for one in taken) + b"]")

    def _update(self, request: Request) -> Response:
        user_data, project, state = request.json(), self._owned(request), request.query["state"]
        if state != project.state:
            raise ApiError(409, f"state mismatch - expected {state}, current {project.state}")
        project.user_data |= user_data
        self.move(project, state, project.owner)
        return _EMPTY

    def _release(self, request: Request) -> Response:
        self.move(self._owned(request), request.query["dest"], "")
        return _EMPTY

    def _reset(self, request: Request) -> Json:
        query = request.query
        try:
            before = self._timeline.now - parse_duration(query["expire"])
        except ValueError as error:
            raise ApiError(400, f"Invalid expiration: {error}") from None
        owners = {
            one.name: one.owner
            for one in self.projects.values()
            if (one.type, one.state) == (query["type"], query["state"])
            if one.owner and one.updated_at <= before
        }
        for name in owners:
            self.move(self.projects[name], query["dest"], "")
        return owners

    def _metric(self, request: Request) -> Json:
        kind = request.query["type"]
        if kind not in self._settings.projects:
            raise ApiError(404, f"no available resource {kind}, try again later.")
        projects = self._of_type(kind)
        return {
            "type": kind,
            "current": dict(Counter(one.state for one in projects)),
            "owner": dict(Counter(one.owner for one in projects)),
        }

    def _of_type(self, kind: str) -> list[BoskosProject]:
        if kind not in self._settings.projects:
            raise ApiError(404, f'resource type "{kind}" does not exist')
        return [one for one in self.projects.values() if one.type == kind]

    def _owned(self, request: Request) -> BoskosProject:
        name, owner = request.query["name"], request.query["owner"]
        if name not in self.projects:
            raise ApiError(404, f"no resource named {name}")
        if owner != (current := self.projects[name].owner):
            raise ApiError(401, f"owner mismatch request by {owner}, currently owned by {current}")
        return self.projects[name]


def _handle(method: str, handler: Handler, required: str, request: Request) -> Json | Response:
    try:
        if request.params["method"] != method:
            raise ApiError(405, f"This route only accepts {method}.")
        if missing := [name for name in required.split() if not request.query.get(name)]:
            raise ApiError(400, f"These must be set in the request: {', '.join(missing)}.")
        return handler(request)
    except ApiError as error:
        return Response(error.response.status, f"{error}\n".encode(), _TEXT)
