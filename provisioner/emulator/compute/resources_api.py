"""Serves insert, get, list and delete for Compute's resources, and their operations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from provisioner.emulator.access import Access
from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.listing import aggregated_list, plain_list, under
from provisioner.emulator.compute.networks import Networks
from provisioner.emulator.compute.operations import (
    IN_USE,
    OperationError,
    Operations,
    in_use_message,
)
from provisioner.emulator.compute.quotas import Quotas
from provisioner.emulator.compute.resource import ComputeResource
from provisioner.emulator.compute.validation import Validator, checked_name, not_ready
from provisioner.emulator.compute.zones import Zones
from provisioner.emulator.compute_kinds import KINDS, RESOURCE_CALLS
from provisioner.emulator.locations import is_location, is_zone, scope_of
from provisioner.emulator.scenario.compute import Compute
from provisioner.emulator.wire import LINK, ApiError, Handler, Json, Request, Response

_PERMISSION_VERBS = {"insert": "create", "patch": "update", "aggregatedList": "list", "wait": "get"}
_CHANGE_A_NETWORK = ("subnetworks.insert", "routers.insert", "firewalls.insert", "firewalls.delete")
_OUTPUT_ONLY = ("creationTimestamp", "subnetworks", "users")
_ROUTERS_PER_NETWORK_AND_REGION = 5


@dataclass
class ResourcesApi:
    """Checks requests, and starts the operations that change the inventory."""

    settings: Compute
    access: Access
    zones: Zones
    quotas: Quotas
    inventory: Inventory
    networks: Networks
    operations: Operations

    def __post_init__(self) -> None:
        self.validator = Validator(self.inventory, self.networks)

    def handlers(self) -> dict[str, Handler]:
        return {call: partial(self._handle, call) for call in RESOURCE_CALLS.values()}

    def _handle(self, call: str, request: Request) -> Json | Response:
        subject, verb = call.split(".")
        also = ["networks.updatePolicy"] if call in _CHANGE_A_NETWORK else []
        permission = f"{subject}.{_PERMISSION_VERBS.get(verb, verb)}"
        self.networks.open_project(self.access.compute(request, permission, *also))
        self._check_scope(request.params["scope"])
        if request.params["collection"] == "operations":
            read = self.operations.wait if verb == "wait" else self.operations.get
            return read(_path(request))
        if verb == "get":
            return self._find(request).body
        if verb == "list":
            return self._list(request)
        if verb == "aggregatedList":
            return self._aggregated_list(request)
        change = {"insert": self._insert, "patch": self._patch, "delete": self._delete}[verb]
        return self.operations.admit(request) or change(request)

    def _check_scope(self, scope: str) -> None:
        kind, _, location = scope.partition("/")
        if location and not (is_location(location) and is_zone(location) == (kind == "zones")):
            field = kind.removesuffix("s")
            raise ApiError(
                400, f"Invalid value for field '{field}': '{location}'. Unknown {field}."
            )
        if location in self.settings.unreachable:
            raise ApiError(503, f"The service is currently unavailable in {location}.")

    def _find(self, request: Request) -> ComputeResource:
        params = request.params
        if params["name"].isdecimal() and self.settings.ids_in_paths:
            for one in self.inventory.of_kind(params["project"], params["collection"]):
                if (one.body["id"], one.scope) == (params["name"], params["scope"]):
                    return one
        return self.inventory.get(_path(request))

    def _list(self, request: Request) -> Json:
        collection, path = request.params["collection"], _path(request)
        bodies = under(self.inventory.bodies(request.params["project"], collection), path)
        size = self.settings.page_size
        return plain_list(request, KINDS[collection].singular, path, bodies, size)

    def _aggregated_list(self, request: Request) -> Json:
        project, collection = request.params["project"], request.params["collection"]
        kind = KINDS[collection]
        scopes = [one for one in self.zones.scopes if one.partition("/")[0] in kind.names]
        unreachable = [scope_of(location) for location in self.settings.unreachable]
        unreachable = [one for one in unreachable if one.partition("/")[0] in kind.names]
        bodies = self.inventory.bodies(project, collection)
        if hidden := tuple(f"{LINK}projects/{project}/{scope}/" for scope in unreachable):
            bodies = [body for body in bodies if not body["selfLink"].startswith(hidden)]
        # Compute names these two replies in the plural.
        name = collection if collection in ("urlMaps", "healthChecks") else kind.singular
        size = self.settings.page_size
        return aggregated_list(request, name, collection, bodies, scopes, unreachable, size)

    def _insert(self, request: Request) -> Json:
        body = {key: one for key, one in request.json().items() if key not in _OUTPUT_ONLY}
        if not self.settings.nat_in_insert:
            body.pop("nats", None)
        new = ComputeResource(f"{_path(request)}/{checked_name(body.get('name'))}", body, "client")
        self.inventory.check_free(new.path)
        new.body = self.validator.completed_body(new)
        if error := self._quota_error(new) or self.operations.scripted_error("insert", new):
            new.body["id"] = self.inventory.new_id()
        else:
            self.networks.add(new)
        return self.operations.start(request, "insert", new, lambda: error)

    def _quota_error(self, new: ComputeResource) -> OperationError | None:
        if short := self.quotas.shortage(new.project, new.demand):
            message = f"Quota '{short.metric}' exceeded.  Limit: {short.limit}.0 {short.where}."
            return OperationError("QUOTA_EXCEEDED", message)
        if new.collection == "routers":
            routers = self.inventory.of_kind(new.project, "routers")
            places = [(one.scope, one.body.get("network")) for one in routers]
            limit = _ROUTERS_PER_NETWORK_AND_REGION
            if places.count((new.scope, new.body["network"])) >= limit:
                message = f"Quota 'ROUTERS_PER_NETWORK_PER_REGION' exceeded.  Limit: {limit}.0."
                return OperationError("QUOTA_EXCEEDED", message)
        return None

    def _patch(self, request: Request) -> Json:
        """Replace a router's `nats`, which is all that the emulator can patch."""
        router = self._find_idle(request)
        wanted = {key: value for key, value in request.json().items() if key == "nats"}
        body = self.validator.completed_body(replace(router, body=router.body | wanted))
        error = self.operations.scripted_error("patch", router)
        if error is None:
            self.inventory.update(router, {"nats": body.get("nats")})
        return self.operations.start(request, "patch", router, lambda: error)

    def _delete(self, request: Request) -> Json:
        target = self._find_idle(request)
        if target.parent and "nextHopGateway" not in target.body:
            raise ApiError(400, f"'{target.path}' can be deleted only with '{target.parent}'.")
        error = self._in_use_error(target)
        if target.collection == "networks":  # Its delete is accepted, and fails later.
            self.validator.check_subnets_idle(target.path)
        elif error:
            raise ApiError(400, error.message, reason="resourceInUseByAnotherResource")
        error = error or self.operations.scripted_error("delete", target)

        def finish() -> OperationError | None:
            outcome = error or self._in_use_error(target)
            if outcome is None and target.gone_at is None:
                target.deleted_by_client = True
                self.inventory.remove(target)
            return outcome

        return self.operations.start(request, "delete", target, finish)

    def _find_idle(self, request: Request) -> ComputeResource:
        found = self._find(request)
        if found.busy:
            raise not_ready(found.path)
        return found

    def _in_use_error(self, resource: ComputeResource) -> OperationError | None:
        blocker = self.inventory.blocker(resource)
        return OperationError(IN_USE, in_use_message(resource, blocker)) if blocker else None


def _path(request: Request) -> str:
    return "projects/{project}/{scope}/{collection}/{name}".format_map(request.params).rstrip("/")
