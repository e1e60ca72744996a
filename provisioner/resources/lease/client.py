"""Boskos's calls. Each is made once, and the whole of it is bounded in time."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.gke.transport import NoReply
from provisioner.state.records import Lease
from provisioner.text import printable

_CALL_TIMEOUT = 10.0
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Reply:
    """What came of a call. With no status no answer came, and `text` says why."""

    status: int | None
    text: str
    # Whether the request may have reached the server.
    sent: bool = True

    @property
    def accepted(self) -> bool:
        """Boskos accepts a heartbeat or a release with no text. A login page is also a 200."""
        return self.status == 200 and not self.text.strip()

    @property
    def not_ours(self) -> bool:
        """The project has another owner, is unknown, or is no longer busy."""
        return self.status in (401, 404, 409)

    @property
    def passing(self) -> bool:
        """The same call may work a little later."""
        return self.status is None or self.status >= 500 or self.status in (408, 429)

    def field(self, name: str) -> Any:
        """Return a field of a successful reply's JSON object, or None."""
        try:
            return json.loads(self.text)[name] if self.status == 200 else None
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def __str__(self) -> str:
        text = " ".join(printable(self.text[:_LONGEST_QUOTE]).split()).rstrip(".")
        return f"HTTP {self.status}: {text or 'no text'}" if self.status else text


def counts_nothing(metric: Reply) -> bool:
    """Whether `/metric` knows no project of the type. It words that unlike `/acquire`."""
    return metric.status == 404 and "no available resource" in metric.text


@dataclass(frozen=True)
class BoskosClient:
    """Any thread may use it. It never uses the transport that holds Google's token."""

    world: World
    url: str

    def acquire(self, kind: str, owner: str, request_id: str, timeout: float) -> Reply:
        query = {"type": kind, "state": "free", "dest": "busy", "request_id": request_id}
        return self._call("POST", "acquire", timeout, owner=owner, **query)

    def metric(self, kind: str, timeout: float) -> Reply:
        return self._call("GET", "metric", timeout, type=kind)

    def heartbeat(self, lease: Lease) -> Reply:
        return self._call("POST", "update", name=lease.project, owner=lease.owner, state="busy")

    def release(self, lease: Lease) -> Reply:
        return self._call("POST", "release", name=lease.project, owner=lease.owner, dest="dirty")

    def _call(self, method: str, route: str, timeout: float = _CALL_TIMEOUT, **query: str) -> Reply:
        world, url = self.world, f"{self.url}/{route}?{urlencode(query)}"
        # The socket gives up a little sooner, since only it knows whether it ever connected.
        call = world.runtime.in_background(partial(world.plain_http, method, url, 0.95 * timeout))
        if not wait_for(world, call, world.runtime.now() + timeout):
            return Reply(None, "no whole reply came in time")
        try:
            return Reply(*call.result())
        except NoReply as error:
            return Reply(None, str(error), error.sent)
