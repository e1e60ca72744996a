"""Makes Compute's calls over plain REST, since google-cloud-compute takes seconds to import."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from provisioner.gke.client import CallError, Gke, require_name, unexpected_reply
from provisioner.gke.transport import Json

_PAGE_TRIES = 4


@dataclass(frozen=True)
class ComputeListing:
    items: tuple[Json, ...]
    # The zones and regions that did not answer. With any, the listing proves nothing absent.
    missing: tuple[str, ...]


class Compute:
    """Paths start with `projects/`. Each method raises `CallError`, and threads may share it."""

    def __init__(self, gke: Gke) -> None:
        self._gke = gke

    def get(self, path: str) -> Json | None:
        """Read a resource or an operation once. Return None on Compute's own 404, and only then."""
        try:
            return require_name(self._gke.send("compute.get", path))
        except CallError as error:
            if error.not_found:
                return None
            raise

    def insert(self, collection: str, body: Json) -> Json:
        """Send one create, and return its operation."""
        return require_name(self._gke.send("compute.post", collection, body))

    def delete(self, path: str) -> Json:
        """Send one delete, and return its operation."""
        return require_name(self._gke.send("compute.delete", path))

    def list(
        self, collection: str, *, filter: str = "", keep: Callable[[Json], bool] = lambda item: True
    ) -> ComputeListing:
        """Read every page of a plain or an aggregated list, and hold on only to what is kept."""
        items: list[Json] = []
        missing: set[str] = set()
        path = f"{collection}?{urlencode({'filter': filter})}" if filter else collection
        for page in self._gke.compute_pages(path, _PAGE_TRIES):
            try:
                missing.update(page.get("unreachables", ()))
                scopes = _by_scope(page, collection)
                missing.update(scope for scope, (_, answered) in scopes.items() if not answered)
                found = [{**item} for listed, _ in scopes.values() for item in listed]
            except (AttributeError, TypeError):
                raise unexpected_reply() from None
            items += [item for item in found if keep(item)]
        return ComputeListing(tuple(items), tuple(sorted(missing)))


def path_of(link: str) -> str:
    """Return the part of a `selfLink` that calls take. Its host is never used."""
    return "projects/" + link.rpartition("/projects/")[2].removeprefix("projects/")


def _by_scope(page: Json, collection: str) -> dict[str, tuple[list[Json], bool]]:
    """Return each scope's items, and whether it answered. A plain list has one scope."""
    if "/aggregated/" not in collection:
        return {collection: (page.get("items", []), _answered(page))}
    kind = collection.rpartition("/")[2]
    scopes = page.get("items", {}).items()
    return {scope: (found.get(kind, []), _answered(found)) for scope, found in scopes}


def _answered(part: Json) -> bool:
    return bool(part.get("warning", {}).get("code") != "UNREACHABLE")
