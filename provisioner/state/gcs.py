"""Single calls to Cloud Storage, on google-cloud-storage."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from provisioner.clock import Clock
from provisioner.errors import ProvisionError, UsageError
from provisioner.hosts import is_loopback
from provisioner.state.bucket import Contended, Unavailable
from provisioner.state.store import StoreError

_TIMEOUT = 10
# The client's own retries are off: after a lost reply they would hit our own write as a 412.
_ONCE: dict[str, Any] = {"timeout": _TIMEOUT, "retry": None}


class GcsObjects:
    def __init__(self, location: str, credentials: Callable[[], Any], clock: Clock) -> None:
        match = re.fullmatch(r"gs://([a-z0-9][a-z0-9._-]+)(?:/(.+))?", location)
        if not match:
            raise UsageError(f"--state {location}: expected gs://BUCKET or gs://BUCKET/PREFIX.")
        try:
            from google.auth.credentials import AnonymousCredentials
            from google.cloud.storage import Client
        except ImportError:
            raise UsageError(
                "--state gs://... needs google-cloud-storage. Install this package's `gcs` extra."
            ) from None
        self._location, self._clock = location, clock
        # When each thread's current call began.
        self._call = threading.local()
        self._prefix = f"{match[2]}/" if match[2] else ""
        emulated = os.environ.get("STORAGE_EMULATOR_HOST")
        identity: Callable[[], Any] = AnonymousCredentials if emulated else credentials

        def connect() -> Any:
            client = Client(None, identity())
            # Only to label traces, the client would call buckets.get, which our role forbids. Its
            # switch for that is a variable of the whole process, and misses the call after a 404.
            client._bucket_metadata_cache = None
            client._http.hooks["response"].append(self._note_reply)
            # A proxy cannot reach our loopback.
            client._http.trust_env = not is_loopback(urlsplit(client.api_endpoint).hostname)
            return client.bucket(match[1])

        self._connect = connect

    @cached_property
    def _bucket(self) -> Any:
        """Finding credentials can hang, so it happens in the first call, which callers bound."""
        return self._connect()

    def get(self, name: str) -> tuple[bytes | None, int]:
        from google.api_core.exceptions import NotFound

        with self._explained("read", name):
            # A new Blob each time: a reused one reads its old generation.
            blob = self._bucket.blob(self._prefix + name)
            try:
                data = blob.download_as_bytes(**_ONCE)
            except NotFound:
                return None, 0
            return data, int(blob.generation)

    def put(self, name: str, data: bytes, generation: int) -> None:
        with self._explained("write", name):
            blob = self._bucket.blob(self._prefix + name)
            blob.cache_control = "no-store"
            blob.upload_from_string(
                data, "application/json", if_generation_match=generation, **_ONCE
            )

    def delete(self, name: str, generation: int) -> None:
        from google.api_core.exceptions import NotFound

        with self._explained("delete", name), contextlib.suppress(NotFound):
            self._bucket.blob(self._prefix + name).delete(if_generation_match=generation, **_ONCE)

    def names(self, prefix: str, limit: int | None) -> list[str]:
        with self._explained("list", prefix):
            blobs = self._bucket.list_blobs(
                prefix=self._prefix + prefix, max_results=limit, **_ONCE
            )
            return [blob.name.removeprefix(self._prefix) for blob in blobs]

    def held(self, permissions: Sequence[str]) -> list[str]:
        with self._explained("test the permissions for", ""):
            return list(self._bucket.test_iam_permissions(permissions, **_ONCE))

    def _note_reply(self, response: Any, **options: Any) -> None:
        date = response.headers.get("Date")
        self._clock.note_reply(date, self._call.began, is_error=not response.ok)

    @contextlib.contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        what = f"Cannot {verb} {self._location}/{name}"
        self._call.began = self._clock.ticks()
        try:
            yield
        except ProvisionError as error:
            raise StoreError(f"{what}: {error}", error.error_class) from error
        except Exception as error:
            # Without a status it is a lost connection or a garbled reply, of many types.
            status = getattr(error, "code", None)
            if status in (412, 429):
                raise Contended(f"{what}: too many writers.", "busy") from error
            if status in (401, 403):
                advice = "Grant roles/storage.objectUser on the bucket."
                raise StoreError(f"{what}: {error}. {advice}", "permission") from error
            if status == 404:
                raise StoreError(f"{what}: there is no such bucket.", "not_found") from error
            raise Unavailable(f"{what}: {error}", "transient") from error
