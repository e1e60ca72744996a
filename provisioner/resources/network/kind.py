"""Creates, reads and deletes a network, subnet, router or firewall rule for the engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from provisioner.engine.kind import Listed, Progress
from provisioner.engine.world import World
from provisioner.errors import ErrorClass, Failure
from provisioner.gke.classification import classify, has_causes
from provisioner.gke.client import CallError, Gke, TooLate
from provisioner.gke.compute import Compute
from provisioner.gke.resources import epoch_seconds
from provisioner.policy.ownership import Found
from provisioner.resources.network.description import ownership_of
from provisioner.resources.network.request import collection_of, path_to, request_body
from provisioner.resources.network.search import is_in
from provisioner.spec import Spec, region_of
from provisioner.state.records import Key, NetworkRecord, RunRecord

# Compute shows a resource as soon as its create is accepted, and with no status. If the create's
# operation is unknown, it is taken to be unfinished for this many seconds.
_USUAL_CREATE = 60.0
# What a cluster held may be let go a little after the cluster has gone.
_TRIES_WHILE_IN_USE = 3
_NO_NAT = Failure("invalid", "Compute created the router without its NAT.", final=True)


class NetworkKind:
    """`engine.kind.Kind` for network parts. Any thread may use it."""

    def __init__(self, world: World, poll: float, spec: Spec | None = None) -> None:
        self._world, self._poll, self._profiles = world, poll, spec.up if spec else ()
        self._refused_as_in_use: Counter[Key] = Counter()

    @cached_property
    def _gke(self) -> Gke:
        return self._world.gke(self._poll)

    @cached_property
    def _compute(self) -> Compute:
        return Compute(self._gke)

    def create(self, run: RunRecord, record: NetworkRecord) -> str | None:
        body = request_body(run, record, self._profiles, self._range_of, self._world.owner)
        try:
            self._gke.check_in_time(record.send_by or 0)
            return str(self._compute.insert(collection_of(record), body)["name"])
        except TooLate:
            return None
        except CallError as error:
            # The classifier knows these words only as a cluster's trouble with something else.
            if error.status == 409 and "already exists" in str(error):
                raise _as("already_exists", error) from None
            raise

    def get(self, record: NetworkRecord) -> Found | None:
        if (resource := self._compute.get(path_to(record))) is None:
            return None
        ownership = ownership_of(self._compute, record.project, resource)
        recent = (record.sent_at or 0) + _USUAL_CREATE
        unfinished = record.ended_at is None and self._world.runtime.now() < recent
        return Found(
            str(resource["id"]) if resource.get("id") else None,
            "PROVISIONING" if unfinished else "RUNNING",
            ownership.token if ownership else None,
            ownership.expires_at if ownership else None,
            epoch_seconds(str(resource.get("creationTimestamp"))),
            failure=_NO_NAT if _lacks_nat(record, resource) and not unfinished else None,
            details=resource,
        )

    def list(self, project: str, records: Sequence[NetworkRecord]) -> Listed:
        """Make no call: with no status in it, a listing would not save a read."""
        return Listed({}, complete=False)

    def operation(
        self, record: NetworkRecord, name: str | None, found: Found | None
    ) -> Progress | None:
        if not name:
            return None
        scope = collection_of(record).rpartition("/")[0]
        if (operation := self._compute.get(f"{scope}/operations/{name}")) is None:
            raise CallError(Failure("not_found", f"Compute has no {name}."), refused=True)
        done = operation.get("status") == "DONE"
        causes = {"error": operation.get("error")}
        failed = done and has_causes(causes)
        failure = classify(causes, names=(record.project, record.name)) if failed else None
        # The resource was read before its delete ended, so the next read shows that it has gone.
        deleted = name == record.delete_operation and not (failed or record.another_send_may_land)
        return Progress(name, done and not deleted, failure)

    def delete(self, run: RunRecord, record: NetworkRecord, found: Found) -> str:
        try:
            if record.part == "router":
                self._check_unused(record)
            return str(self._compute.delete(path_to(record))["name"])
        except CallError as error:
            if "is already being used by" in str(error):
                self._refused_as_in_use[record.key] += 1
                if self._refused_as_in_use[record.key] < _TRIES_WHILE_IN_USE:
                    raise _as("busy", error) from None
            raise

    def _check_unused(self, router: NetworkRecord) -> None:
        """Compute would delete a router although private nodes reach the internet through it."""
        listing = self._gke.clusters(router.project)
        # The router may have been deleted or replaced during a slow listing. If so, the delete is
        # tried again later, and its caller first works out whose the router now is.
        found = self.get(router)
        if found is None or found.token != router.token or router.id not in (None, found.id):
            raise CallError(Failure("busy", "It has changed since it was read."), refused=True)
        network = str(found.details.get("network"))
        for cluster in listing.clusters:
            near = region_of(cluster.address.location) == router.location
            if near and is_in(cluster, network) and cluster.status != "STOPPING":
                message = f"It is already being used by the cluster {cluster.address.name}."
                raise CallError(Failure("unknown", message), refused=True)
        if router.location in map(region_of, listing.missing_zones):
            message = f"GKE's listing lacks part of {router.location}, where a cluster may use it."
            raise CallError(Failure("busy", message), refused=True)

    def _range_of(self, subnet: str) -> str:
        """Raise a CallError that counts as a refusal, since no create has been sent."""
        try:
            cidr = (self._compute.get(subnet) or {}).get("ipCidrRange")
        except CallError as error:
            raise CallError(error.failure, refused=True) from None
        if not cidr:
            message = f"The source control-plane needs the range of {subnet}, which does not exist."
            raise CallError(Failure("network", message), refused=True)
        return str(cidr)


def _lacks_nat(record: NetworkRecord, resource: dict[str, object]) -> bool:
    return record.part == "router" and not resource.get("nats")


def _as(error_class: ErrorClass, error: CallError) -> CallError:
    failure = replace(error.failure, error_class=error_class, contended=False)
    return CallError(failure, refused=error.refused)
