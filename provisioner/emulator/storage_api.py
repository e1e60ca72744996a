"""Serves enough of Cloud Storage's JSON API to keep ledgers in, with real preconditions."""

from __future__ import annotations

import base64
import hashlib
import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from provisioner.emulator.access import Access
from provisioner.emulator.scenario.model import Storage
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError, Handler, Json, Request, Response, timestamp

_PAGE_SIZE = 1000


@dataclass(frozen=True)
class _Object:
    data: bytes
    generation: int
    metadata: Json


class StorageApi:
    """Owns every bucket. A bucket exists unless the scenario says that it is missing."""

    def __init__(self, settings: Storage, timeline: Timeline, access: Access) -> None:
        self._access = access
        self._settings = settings
        self._timeline = timeline
        self._buckets: dict[str, dict[str, _Object]] = defaultdict(dict)
        self._written_at: dict[tuple[str, str], float] = {}
        self._generation = 0

    def handlers(self) -> dict[str, Handler]:
        return {
            "storage.buckets.get": self.get_bucket,
            "storage.buckets.testIamPermissions": self.test_permissions,
            "storage.objects.insert": self.insert,
            "storage.objects.get": self.get,
            "storage.objects.list": self.list,
            "storage.objects.delete": self.delete,
        }

    def get_bucket(self, request: Request) -> Json:
        self._access.storage("buckets.get")
        self._bucket(request)
        name = request.params["bucket"]
        return {"kind": "storage#bucket", "id": name, "name": name, "location": "US"}

    def test_permissions(self, request: Request) -> Json:
        self._bucket(request)
        asked = request.query.get("permissions", "").split(",")
        held = [name for name in asked if name and self._access.has(name)]
        reply = {"kind": "storage#testIamPermissionsResponse"}
        return {**reply, "permissions": held} if held else reply

    def insert(self, request: Request) -> Json:
        self._access.storage("objects.create")
        objects, bucket = self._bucket(request), request.params["bucket"]
        given, data = _upload(request)
        name = request.query.get("name") or given.get("name")
        if not name or not isinstance(name, str):
            raise ApiError(400, "Required parameter: name")
        if name in objects:  # Overwriting an object deletes it.
            self._access.storage("objects.delete")
        _check_precondition(request, objects.get(name))
        self._count_write(bucket, name)
        now = self._timeline.now
        self._generation = max(self._generation + 1, int(now * 1e6))
        metadata = {
            "contentType": "application/octet-stream",
            **given,  # The uploader's CRC32C is kept, since Python is too slow to compute it.
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "generation": str(self._generation),
            "metageneration": "1",
            "size": str(len(data)),
            "md5Hash": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode(),
            **dict.fromkeys(("timeCreated", "updated"), timestamp(now)),
        }
        objects[name] = _Object(data, self._generation, metadata)
        return metadata

    def get(self, request: Request) -> Json | Response:
        self._access.storage("objects.get")
        found = self._find(request)
        metadata = found.metadata
        if request.query.get("alt") != "media":
            return metadata
        hashes = {"crc32c": metadata.get("crc32c"), "md5": metadata["md5Hash"]}
        headers = {
            "Content-Type": metadata["contentType"],
            "x-goog-generation": metadata["generation"],
            "x-goog-metageneration": metadata["metageneration"],
            "x-goog-stored-content-length": metadata["size"],
            "x-goog-hash": ",".join(f"{kind}={one}" for kind, one in hashes.items() if one),
        }
        return Response(200, found.data, headers)

    def list(self, request: Request) -> Json:
        self._access.storage("objects.list")
        objects = self._bucket(request)
        prefix, after = request.query.get("prefix", ""), request.query.get("pageToken", "")
        delimiter = request.query.get("delimiter")
        names = {name for name in objects if name.startswith(prefix)}
        folders = set()
        if delimiter:
            nested = {name for name in names if delimiter in name[len(prefix) :]}
            folders = {name[: name.index(delimiter, len(prefix))] + delimiter for name in nested}
            names -= nested
        entries = sorted(entry for entry in names | folders if entry > after)
        page = entries[: min(request.number("maxResults") or _PAGE_SIZE, _PAGE_SIZE)]
        listing = {
            "kind": "storage#objects",
            "items": [objects[entry].metadata for entry in page if entry in names],
            "prefixes": [entry for entry in page if entry in folders],
            "nextPageToken": page[-1] if len(page) < len(entries) else None,
        }
        return {key: value for key, value in listing.items() if value}

    def delete(self, request: Request) -> Response:
        self._access.storage("objects.delete")
        self._find(request)
        self._count_write(request.params["bucket"], request.params["name"])
        del self._bucket(request)[request.params["name"]]
        return Response(204, b"")

    def _bucket(self, request: Request) -> dict[str, _Object]:
        if request.params["bucket"] in self._settings.missing_buckets:
            raise ApiError(404, "The specified bucket does not exist.")
        return self._buckets[request.params["bucket"]]

    def _find(self, request: Request) -> _Object:
        found = self._bucket(request).get(request.params["name"])
        if found is None or request.number("generation") not in (None, found.generation):
            raise ApiError(404, "No such object: {bucket}/{name}".format_map(request.params))
        _check_precondition(request, found)
        return found

    def _count_write(self, bucket: str, name: str) -> None:
        now = self._timeline.now
        # The margin forgives the rounding of a client that waited exactly one second.
        too_soon = now - self._written_at.get((bucket, name), -math.inf) < 1 - 1e-6
        if self._settings.write_limit and too_soon:
            raise ApiError(
                429,
                f"The object {bucket}/{name} exceeded the rate limit for object mutation "
                "operations (create, update, and delete).",
            )
        self._written_at[bucket, name] = now


def _check_precondition(request: Request, current: _Object | None) -> None:
    if request.number("ifGenerationMatch") not in (None, current.generation if current else 0):
        raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")


def _upload(request: Request) -> tuple[Json, bytes]:
    """Return an upload's metadata and content."""
    kind = request.query.get("uploadType", "media")
    content_type = request.headers.get("content-type", "application/octet-stream")
    if kind == "media":
        return {"contentType": content_type}, request.data()
    boundary = re.search(r'boundary="?([^";]+)', content_type)
    if kind != "multipart" or not boundary:
        raise ApiError(400, "The emulator takes only media and multipart uploads.")
    parts = (b"\r\n" + request.data()).split(b"\r\n--" + boundary[1].encode())[1:-1]
    if len(parts) != 2:
        raise ApiError(400, "A multipart upload has two parts: metadata, then content.")
    (_, _, metadata), (head, _, data) = (part.partition(b"\r\n\r\n") for part in parts)
    stated = re.search(rb"(?i)content-type: *([^\r]+)", head)
    implied = {"contentType": stated[1].decode("latin-1")} if stated else {}
    return implied | replace(request, body=metadata).json(), data
