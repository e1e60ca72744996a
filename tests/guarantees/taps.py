"""The wire to GKE and the bucket as a watched process sees them. Each tells the oracle."""

import contextlib
import json
import math
from dataclasses import dataclass

from provisioner.gke.transport import ErrorReply, NoReply
from provisioner.state.store import StoreError
from tests.guarantees.oracle import TOKEN
from tests.support.virtual import Objects, Wire

# A healthy call takes a fraction of this.
SLOW = 0.5


class Calls:
    """Remembers when a service last failed a process, or kept it waiting."""

    def __init__(self, clock):
        self._clock, self._open, self._troubled_at = clock, [], -math.inf

    @contextlib.contextmanager
    def making_one(self):
        self._open.append(began := self._clock.now)
        try:
            yield
        except (ErrorReply, NoReply, StoreError) as error:
            if getattr(error, "status", None) != 404:
                self._troubled_at = self._clock.now
            raise
        finally:
            self._open.remove(began)
            if self._clock.now > began + SLOW:
                self._troubled_at = self._clock.now

    def troubled_since(self, when):
        return self._troubled_at >= when or any(self._clock.now > at + SLOW for at in self._open)


@dataclass
class Exchange:
    """What a process was told by one call about a cluster."""

    at: float
    failed: bool = False
    cluster: dict | None = None


class Tap(Wire):
    def __init__(self, process):
        super().__init__(process)
        self._sim, self._oracle = process.sim, process.sim.oracle

    def authenticate(self):
        self._process.reach("before authenticate")

    def send(self, call, resource, body, timeout):
        if call not in ("clusters.create", "clusters.get", "clusters.delete"):
            return self._sim.tamper(call, super().send(call, resource, body, timeout))
        process, oracle, parts = self._process, self._oracle, resource.split("/")
        where = parts[3], body["cluster"]["name"] if body else parts[5]
        process.reach(f"before {call}")
        if call == "clusters.create":
            oracle.creating(process, where[0], body["cluster"])
        if call == "clusters.delete":
            # A read is good for one try.
            oracle.deleting(process, resource, process.reads.pop(where, None))
        exchange = Exchange(self._sim.now)
        try:
            reply = self.deliver(call, resource, body, timeout)
        except (ErrorReply, NoReply) as error:
            status = getattr(error, "status", None)
            exchange.failed = status != 404
            if status and body and (made := oracle.creates.get(_token(body))):
                made.refusal += str(error.body)
            self._note(call, where, exchange)
            raise
        exchange.cluster = reply if call == "clusters.get" else None
        self._note(call, where, exchange)
        return reply

    def deliver(self, call, resource, body, timeout):
        with self._process.google_calls.making_one():
            return super().deliver(call, resource, body, timeout)

    def _note(self, call, where, exchange):
        process = self._process
        process.last_call[where] = exchange
        overtaken = where in process.reads and process.reads[where].at > exchange.at
        if call == "clusters.get" and not exchange.failed and not overtaken:
            process.reads[where] = exchange


def _token(body):
    return body["cluster"]["resourceLabels"].get(TOKEN)


class StoreTap(Objects):
    def get(self, name):
        with self._process.store_calls.making_one():
            return super().get(name)

    def names(self, prefix, limit):
        with self._process.store_calls.making_one():
            return super().names(prefix, limit)

    def put(self, name, data, generation):
        process = self._process
        if name.startswith("holds/") and process.role == "up":
            process.run_id = process.run_id or name.removeprefix("holds/").removesuffix(".json")
        with process.store_calls.making_one():
            super().put(name, data, generation)
        if name == f"holds/{process.run_id}.json":
            process.leases.append((self._sim.now, json.loads(data)["until"]))

    @contextlib.contextmanager
    def _writing(self, name, generation):
        with super()._writing(name, generation):
            self._sim.oracle.writer = self._process
            yield
            self._sim.oracle.writer = None


class WatchedObjects(dict):
    def __init__(self, oracle):
        self._oracle = oracle

    def __setitem__(self, name, stored):
        super().__setitem__(name, stored)
        self._oracle.stored(name, stored[0])
