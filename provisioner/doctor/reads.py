"""Makes each of the doctor's reads once, however many checks ask for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.gke.client import Gke, unexpected_reply
from provisioner.gke.compute import Compute, ComputeListing
from provisioner.gke.resources import Address, GkeCluster, Listing
from provisioner.gke.transport import Call, Json

T = TypeVar("T")

# Somebody is waiting at a terminal, and "could not be checked" is an answer too.
_TRIES = 2
_PERMISSIONS_PER_CALL = 100


class Reads:
    """No method changes anything in the cloud. Each raises `CallError`. Any thread may use it."""

    def __init__(self, world: World, poll: float) -> None:
        self._world, self._poll = world, poll
        self._results: dict[Hashable, Future[Any]] = {}

    @property
    def _gke(self) -> Gke:
        return self._world.gke(self._poll)

    def clusters(self, project: str) -> Listing:
        return self._once(("clusters", project), partial(self._gke.clusters, project))

    def cluster(self, at: Address) -> GkeCluster | None:
        return self._once(("cluster", at), partial(self._gke.cluster, at))

    def server_config(self, project: str, location: str) -> Json:
        read = partial(self._gke.server_config, project, location)
        return self._once(("versions", project, location), read)

    def compute(self, path: str) -> Json | None:
        """Return one of Compute's resources, or None if it does not exist."""
        return self._once(path, partial(Compute(self._gke).get, quote(path, safe="/:")))

    def compute_list(self, project: str, collection: str, name: str = "") -> ComputeListing:
        path, only = f"projects/{project}/{collection}", f"name = {name}" if name else ""
        return self._once((path, name), partial(Compute(self._gke).list, path, filter=only), 1)

    def usable_zones(
        self, project: str, region: str, types: frozenset[str], cards: frozenset[str]
    ) -> list[str]:
        read = partial(self._gke.zones, project, region, types, cards)
        return self._once((project, region, types, cards), read)

    def held_on_project(self, project: str, permissions: Collection[str]) -> set[str]:
        return self._held("projects.testIamPermissions", f"projects/{project}", permissions)

    def held_on_account(self, email: str, permissions: Collection[str]) -> set[str]:
        resource = f"projects/-/serviceAccounts/{quote(email, safe='@')}"
        return self._held("serviceAccounts.testIamPermissions", resource, permissions)

    def _held(self, call: Call, resource: str, permissions: Collection[str]) -> set[str]:
        def ask(some: Sequence[str]) -> list[str]:
            held = self._gke.send(call, resource, {"permissions": list(some)})
            if not isinstance(names := held.get("permissions", []), list):
                raise unexpected_reply()
            return [str(name) for name in names]

        asked, step = tuple(sorted(permissions)), _PERMISSIONS_PER_CALL
        batches = (asked[start : start + step] for start in range(0, len(asked), step))
        return {name for one in batches for name in self._once((resource, one), partial(ask, one))}

    def _once(self, key: Hashable, read: Callable[[], T], tries: int = _TRIES) -> T:
        own: Future[T] = Future()
        result: Future[T] = self._results.setdefault(key, own)
        if result is own:
            try:
                own.set_result(self._gke.retry(read, tries))
            except Exception as error:
                own.set_exception(error)
        wait_for(self._world, result)
        return result.result()
