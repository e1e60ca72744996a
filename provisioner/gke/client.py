"""Makes GKE's and Compute's calls, and classifies every failure."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TypeVar
from urllib.parse import urlencode

from provisioner.errors import MAX_TRIES, REPEATABLE, Failure, ProvisionError
from provisioner.gke.classification import classify
from provisioner.gke.resources import Address, GkeCluster, GkePool, Listing, Operation
from provisioner.gke.transport import Call, ErrorReply, Json, NoReply, Transport
from provisioner.gke.zones import usable_zones
from provisioner.runtime import Backoff, Runtime

T = TypeVar("T")

# A request with one of these statuses may still have been carried out.
_INCONCLUSIVE = (408, 409, 499)
_MAX_PAGES = 3


class CallError(ProvisionError):
    """A call failed. If `refused`, it is certain that it had no effect."""

    def __init__(self, failure: Failure, *, refused: bool, reply: ErrorReply | None = None) -> None:
        super().__init__(failure.message, failure.error_class)
        self.failure = failure
        self.refused = refused
        self.status = reply.status if reply else None
        self.retry_after = reply.retry_after if reply else None
        self.repeatable = failure.error_class in REPEATABLE
        # A 404 page from a proxy says nothing about the resource.
        error = reply.body.get("error") if reply and isinstance(reply.body, dict) else None
        missing = self.error_class == "not_found" or "notFound" in _compute_reasons(error)
        self.not_found = error is not None and self.status == 404 and missing


class TooLate(Exception):
    """A create missed its send-by time, and so was not sent."""


class Gke:
    """Each method tries once and raises `CallError`; `retry` repeats. Threads may share it."""

    def __init__(self, transport: Transport, runtime: Runtime, poll: float) -> None:
        self._transport = transport
        self._runtime = runtime
        self._backoff = Backoff(runtime, poll)
        self._read_timeout = min(max(2 * poll, 3), 10)
        self._write_timeout = min(max(9 * poll, 10), 45)
        # What `zones` has read from Compute, by path. Many machines and regions share these reads.
        self._zone_facts: dict[str, list[Json]] = {}

    def retry(self, call: Callable[[], T], tries: int = MAX_TRIES, until: float = math.inf) -> T:
        """Repeat `call` for as long as its errors are worth repeating."""

        def repeatable(error: BaseException) -> bool:
            return isinstance(error, CallError) and error.repeatable

        return self._backoff.retrying(repeatable, tries, until)(call)

    def check_in_time(self, send_by: float) -> None:
        """Get a token for a create, and then raise TooLate if it may no longer be sent."""
        try:
            self._transport.authenticate()
        except ProvisionError as error:
            raise CallError(Failure(error.error_class, str(error)), refused=True) from None
        if self._runtime.now() + self._runtime.clock.lag > send_by:
            raise TooLate

    def ask_time(self) -> None:
        try:
            self._transport.ask_time(self._read_timeout)
        except NoReply as error:
            failure = Failure("transient", f"No answer from GKE: {error}")
            raise CallError(failure, refused=True) from None

    def create(self, at: Address, body: Json, send_by: float, patterns: Iterable[str]) -> Operation:
        self.check_in_time(send_by)
        reply = self.send("clusters.create", at.parent, {"cluster": body}, at, patterns)
        return Operation(require_name(reply))

    def delete(self, at: Address) -> Operation:
        return Operation(require_name(self.send("clusters.delete", at.path, None, at)))

    def set_labels(self, cluster: GkeCluster, labels: Mapping[str, str]) -> Operation:
        at = cluster.address
        body = {"resourceLabels": labels, "labelFingerprint": cluster.json.get("labelFingerprint")}
        return Operation(require_name(self.send("clusters.setResourceLabels", at.path, body, at)))

    def cluster(self, at: Address) -> GkeCluster | None:
        """Return None on GKE's own 404, and only then."""
        try:
            return GkeCluster(
                at, require_name(self.send("clusters.get", at.path, None, at), at.name)
            )
        except CallError as error:
            if error.not_found:
                return None
            raise

    def clusters(self, project: str) -> Listing:
        reply = self.send("clusters.list", f"projects/{project}/locations/-")
        found = tuple(
            GkeCluster(Address(project, location, item["name"]), item)
            for item in reply.get("clusters", ())
            if item.get("name") and (location := item.get("location") or item.get("zone"))
        )
        return Listing(found, tuple(reply.get("missingZones", ())))

    def create_pool(
        self, at: Address, body: Json, send_by: float, patterns: Iterable[str]
    ) -> Operation:
        self.check_in_time(send_by)
        reply = self.send("nodePools.create", at.path, {"nodePool": body}, at, patterns)
        return Operation(require_name(reply))

    def pool(self, at: Address, name: str) -> GkePool | None:
        """Return None on GKE's own 404, which may be for the pool or for its cluster."""
        try:
            reply = self.send("nodePools.get", at.pool_path(name), None, at)
        except CallError as error:
            if error.not_found:
                return None
            raise
        return GkePool(require_name(reply, name))

    def set_node_labels(self, at: Address, pool: GkePool, labels: Mapping[str, str]) -> Operation:
        """Replace the Kubernetes labels, unless the pool has changed since it was read."""
        body = {"labels": {"labels": labels}, "etag": pool.json.get("etag", "")}
        reply = self.send("nodePools.update", at.pool_path(pool.name), body, at)
        return Operation(require_name(reply))

    def delete_pool(self, at: Address, name: str) -> Operation:
        return Operation(require_name(self.send("nodePools.delete", at.pool_path(name), None, at)))

    def set_pool_size(self, at: Address, name: str, nodes_per_zone: int) -> Operation:
        reply = self.send(
            "nodePools.setSize", at.pool_path(name), {"nodeCount": nodes_per_zone}, at
        )
        return Operation(require_name(reply))

    def set_pool_autoscaling(self, at: Address, name: str, bounds: Json) -> Operation:
        body = {"autoscaling": bounds}
        return Operation(
            require_name(self.send("nodePools.setAutoscaling", at.pool_path(name), body, at))
        )

    def cancel(self, at: Address, operation: str) -> None:
        self.send("operations.cancel", f"{at.parent}/operations/{operation}", None, at)

    def operation(self, at: Address, name: str) -> Operation:
        reply = self.send("operations.get", f"{at.parent}/operations/{name}", None, at)
        return Operation(require_name(reply))

    def operations(self, parent: str) -> list[Operation]:
        listed = self.send("operations.list", parent).get("operations", ())
        return [Operation(item) for item in listed if item.get("name")]

    def create_operation(self, at: Address, pool: str | None = None) -> Operation | None:
        """Find the latest create of a cluster, or of a pool in it, whose reply was lost."""
        creates = [one for one in self.operations(at.parent) if one.creates(at.name, pool)]
        creates.sort(key=lambda one: one.json.get("startTime", ""))
        return creates[-1] if creates else None

    def server_config(self, project: str, location: str) -> Json:
        reply = self.send("serverConfig.get", f"projects/{project}/locations/{location}")
        if not reply:
            raise unexpected_reply()
        return reply

    def zones(
        self,
        project: str,
        region: str,
        machine_types: Iterable[str] = (),
        accelerators: Iterable[str] = (),
    ) -> list[str]:
        """Return the zones that are up and offer all of these, in two calls and one for each."""

        def read_once(collection: str) -> list[Json]:
            if (path := f"projects/{project}/{collection}") not in self._zone_facts:
                self._zone_facts[path] = self._first_pages(path)
            return self._zone_facts[path]

        def read(collection: str) -> list[Json]:
            try:
                pages = read_once(collection)
            except CallError:
                return []
            return [] if pages[-1].get("nextPageToken") else pages

        reply = read_once(f"regions/{region}")[0]
        zones = [str(url).rpartition("/")[2] for url in reply.get("zones") or ()]
        if not zones:
            raise CallError(Failure("unknown", "Compute listed none."), refused=True)
        return usable_zones(zones, read, machine_types, accelerators)

    def instance_errors(self, group: str) -> list[Json]:
        """Return what Compute has recorded of an instance group's failed VM inserts."""
        pages = self._first_pages(f"{group}/listErrors")
        return [error for page in pages for error in page.get("items", ())]

    def compute_pages(self, path: str, tries: int = 1) -> Iterator[Json]:
        """Yield the pages of one of Compute's lists. `path` may have a query."""
        query, tokens = "", set()
        while True:
            page = self.retry(partial(self.send, "compute.get", path + query), tries)
            yield page
            if not (token := str(page.get("nextPageToken") or "")):
                return
            if token in tokens:
                message = f"Compute's list of {path.partition('?')[0]} does not end."
                raise CallError(Failure("unknown", message), refused=True)
            tokens.add(token)
            query = ("&" if "?" in path else "?") + urlencode({"pageToken": token})

    def _first_pages(self, resource: str) -> list[Json]:
        pages = list(islice(self.compute_pages(resource), _MAX_PAGES))
        shape = dict if "/aggregated/" in resource else list
        for items in (page.get("items", shape()) for page in pages):
            members = items.values() if isinstance(items, dict) else items
            if not isinstance(items, shape) or not all(isinstance(one, dict) for one in members):
                raise unexpected_reply()
        return pages

    def send(
        self,
        call: Call,
        resource: str,
        body: Json | None = None,
        about: Address | None = None,
        patterns: Iterable[str] = (),
    ) -> Json:
        quick = call.endswith(".get")
        timeout = self._read_timeout if quick else self._write_timeout
        try:
            return self._transport.send(call, resource, body, timeout)
        except ErrorReply as reply:
            names = (about.project, about.name) if about else ()
            failure = classify(reply.body, http_status=reply.status, names=names, patterns=patterns)
            refused = reply.status < 500 and reply.status not in _INCONCLUSIVE
            raise CallError(failure, refused=refused, reply=reply) from None
        except NoReply as error:
            failure = Failure("transient", f"No answer to {call}: {error}")
            raise CallError(failure, refused=not error.sent) from None
        except ProvisionError as error:
            raise CallError(Failure(error.error_class, str(error)), refused=True) from None


def _compute_reasons(error: object) -> list[object]:
    causes = error.get("errors") if isinstance(error, dict) else None
    listed = causes if isinstance(causes, list) else []
    return [cause.get("reason") for cause in listed if isinstance(cause, dict)]


def require_name(reply: Json, name: str | None = None) -> Json:
    if not reply.get("name") or reply["name"] != (name or reply["name"]):
        raise unexpected_reply()
    return reply


def unexpected_reply() -> CallError:
    return CallError(Failure("transient", "The reply was not what was asked for."), refused=False)
