"""Keeps every Compute resource, and which of them use which."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterable

from provisioner.emulator.compute.listing import by_link
from provisioner.emulator.compute.quotas import Quotas
from provisioner.emulator.compute.resource import ComputeResource, linked_paths
from provisioner.emulator.compute_kinds import KINDS
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import LINK, ApiError, Json, not_found, timestamp


class Inventory:
    """Owns the resources of all projects, and counts them against quota without enforcing it."""

    def __init__(self, seed: int, timeline: Timeline, quotas: Quotas) -> None:
        self.history: list[ComputeResource] = []
        self.by_path: dict[str, ComputeResource] = {}
        self._timeline = timeline
        self._quotas = quotas
        self._random = random.Random(f"{seed}/compute/ids")
        # These two are by project and collection.
        self._collections: dict[tuple[str, str], dict[str, ComputeResource]] = defaultdict(dict)
        self._sorted_bodies: dict[tuple[str, str], list[Json]] = {}
        # A dict serves as a set whose order is the same in every run.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        self._uses: dict[str, list[str]] = {}

    def get(self, path: str) -> ComputeResource:
        if path not in self.by_path:
            raise not_found(path)
        return self.by_path[path]

    def of_kind(self, project: str, collection: str) -> list[ComputeResource]:
        return list(self._collections[project, collection].values())

    def bodies(self, project: str, collection: str) -> list[Json]:
        """Return a collection's bodies in the order of their links. Do not change the list."""
        key = project, collection
        if key not in self._sorted_bodies:
            bodies = (one.body for one in self._collections[key].values())
            self._sorted_bodies[key] = sorted(bodies, key=by_link)
        return self._sorted_bodies[key]

    def new_id(self) -> str:
        return str(self._random.getrandbits(63) + 1)

    def check_free(self, path: str) -> None:
        if path in self.by_path:
            raise ApiError(409, f"The resource '{path}' already exists")

    def add(self, resource: ComputeResource, age: float = 0) -> ComputeResource:
        """Add a resource that was made `age` seconds ago, and fill in its common fields."""
        self.check_free(resource.path)
        project, collection, scope = resource.project, resource.collection, resource.scope
        resource.created_at = self._timeline.now - age
        resource.body = {
            "creationTimestamp": timestamp(resource.created_at),
            **resource.body,
            "kind": f"compute#{KINDS[collection].singular}",
            "id": self.new_id(),
            "name": resource.name,
            "selfLink": LINK + resource.path,
        }
        if scope != "global":
            field = "zone" if scope.startswith("zones/") else "region"
            resource.body[field] = f"{LINK}projects/{project}/{scope}"
        self._quotas.add(project, resource.demand)
        self.history.append(resource)
        self.by_path[resource.path] = resource
        self._collections[project, collection][resource.path] = resource
        self._sorted_bodies.pop((project, collection), None)
        self.set_uses(resource.path, self._references(resource))
        return resource

    def update(self, resource: ComputeResource, fields: Json) -> None:
        """Replace some fields. One that is set to None or an empty list is dropped."""
        merged = resource.body | fields
        resource.body = {key: value for key, value in merged.items() if value not in (None, [])}
        self._sorted_bodies.pop((resource.project, resource.collection), None)
        if "nats" in fields:
            self.set_uses(resource.path, self._references(resource))

    def remove(self, resource: ComputeResource) -> None:
        """Remove a resource and those that go with it, whatever still uses it."""
        if resource.gone_at is not None:
            return
        resource.gone_at = self._timeline.now
        key = resource.project, resource.collection
        del self.by_path[resource.path], self._collections[key][resource.path]
        self._sorted_bodies.pop(key, None)
        self._quotas.add(resource.project, resource.demand, sign=-1)
        self.set_uses(resource.path, ())
        for user in self.users(resource.path):
            if user.parent == resource.path:
                self.remove(user)

    def set_uses(self, user: str, paths: Iterable[str]) -> None:
        """Record all that `user` uses. It may be something that is not kept here, such as a VM."""
        for path in self._uses.pop(user, ()):
            del self._users[path][user]
            self._show_users(path, user)
        self._uses[user] = list(dict.fromkeys(paths))
        for path in self._uses[user]:
            self._users[path][user] = None
            self._show_users(path, user)

    def users(self, path: str) -> list[ComputeResource]:
        return [self.by_path[user] for user in self._users[path] if user in self.by_path]

    def blocker(self, resource: ComputeResource) -> str | None:
        """Return the path of one thing that keeps the resource from being deleted."""
        if attached := resource.body.get("users"):
            return str(attached[0]).removeprefix(LINK)
        for path in self._users[resource.path]:
            user = self.by_path.get(path)
            if user is None or user.parent is None:
                return path
            if blocker := self.blocker(user):
                return blocker
        return None

    def _references(self, resource: ComputeResource) -> list[str]:
        paths = [*linked_paths(resource.body), *filter(None, [resource.parent])]
        if address := resource.body.get("IPAddress"):  # A forwarding rule names it by value.
            addresses = self.of_kind(resource.project, "addresses")
            paths += [one.path for one in addresses if one.body.get("address") == address]
        return paths

    def _show_users(self, path: str, changed: str) -> None:
        """Update the two kinds of body that list their users."""
        if "/subnetworks/" in changed and "/networks/" in path and path in self.by_path:
            links = [LINK + user for user in self._users[path] if "/subnetworks/" in user]
            self.update(self.by_path[path], {"subnetworks": links})
        elif "/addresses/" in path and path in self.by_path:
            links = [LINK + user for user in self._users[path]]
            status = "IN_USE" if links else "RESERVED"
            self.update(self.by_path[path], {"users": links, "status": status})
