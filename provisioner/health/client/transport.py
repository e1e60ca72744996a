"""Sends requests to an API server. Each ends by its timeout, and a failure says what went wrong."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, TypeVar

from provisioner.errors import REPEATABLE, ProvisionError
from provisioner.health.redaction import one_line
from provisioner.threads import call_within

T = TypeVar("T")
Fault = Literal["unreachable", "untrusted", "dropped", "slow", "denied", "credentials", "status"]
# Takes the header that just got a 401, if any, and a timeout. Returns the Authorization header.
Credentials = Callable[[str | None, float], str | None]

_CONNECT_TIMEOUT = 5.0
_HEADERS = {"Accept": "application/json, */*", "Accept-Encoding": "gzip"}
_CONTENT_TYPES = {"POST": "application/json", "PATCH": "application/merge-patch+json"}
# Reads go side by side, and urllib3 warns of each connection that its pool cannot keep.
_CONNECTIONS = 16
_SLOW = "connected, but no reply came in time"


class KubeError(ProvisionError):
    """One request failed."""

    def __init__(self, message: str, fault: Fault = "status", status: int | None = None) -> None:
        super().__init__(one_line(message), "permission" if fault == "credentials" else "unknown")
        self.fault = fault
        self.status = status
        # The details of a refusal, by their reason, such as `DisruptionBudget`.
        self.causes: dict[str, str] = {}


class HttpTransport:
    """Owns the connections to one server. `tls` holds options of urllib3's pools."""

    def __init__(self, server: str, credentials: Credentials, proxy: str | None, **tls: Any):
        from requests.adapters import HTTPAdapter
        from urllib3 import PoolManager

        self._server, self._credentials = server, credentials
        self._pool = (
            HTTPAdapter(pool_maxsize=_CONNECTIONS).proxy_manager_for(proxy, **tls)
            if proxy
            else PoolManager(maxsize=_CONNECTIONS, **tls)
        )
        self.close = self._pool.clear

    def __call__(self, path: str, timeout: float) -> tuple[int, bytes]:
        return self.request("GET", path, None, timeout)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        timeout: float,
        rejected: str | None = None,
    ) -> tuple[int, bytes]:
        end = time.monotonic() + timeout
        authorization = self._credentials(rejected, timeout)
        left = max(end - time.monotonic(), 0.01)
        send = partial(self._send, method, path, body, authorization, left)
        status, reply = call_within(left, send, KubeError(_SLOW, "slow"))
        if status == 401 and authorization and not rejected:
            return self.request(method, path, body, end - time.monotonic(), authorization)
        return status, reply

    def _send(
        self, method: str, path: str, body: bytes | None, authorization: str | None, timeout: float
    ) -> tuple[int, bytes]:
        from urllib3 import Timeout, exceptions

        headers = _HEADERS | ({"Authorization": authorization} if authorization else {})
        if body:
            headers["Content-Type"] = _CONTENT_TYPES[method]
        try:
            reply = self._pool.request(
                method,
                self._server + path,
                body=body,
                headers=headers,
                # Connecting gives up before the request does, so that the error can name it.
                timeout=Timeout(connect=min(0.8 * timeout, _CONNECT_TIMEOUT), read=timeout),
                retries=False,
                redirect=False,
            )
        except exceptions.NewConnectionError as error:
            raise KubeError(str(error.__context__ or error), "unreachable") from error
        except exceptions.ConnectTimeoutError as error:
            raise KubeError("connecting timed out", "unreachable") from error
        except (exceptions.ProxyError, exceptions.LocationValueError) as error:
            raise KubeError(str(error), "unreachable") from error
        except exceptions.ReadTimeoutError as error:
            raise KubeError(_SLOW, "slow") from error
        except (exceptions.HTTPError, OSError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error) or "doesn't match" in str(error):
                raise KubeError(str(error), "untrusted") from error
            raise KubeError(f"the connection was dropped: {error}", "dropped") from error
        return reply.status, reply.data


def authenticate_within(seconds: float, authenticate: Callable[[], T]) -> T:
    """Call a source of credentials that has no timeout of its own."""
    with getting_a_token():
        return call_within(seconds, authenticate, ProvisionError("it timed out", "transient"))


@contextlib.contextmanager
def getting_a_token() -> Iterator[None]:
    """Turn a failure that may pass into a `KubeError`."""
    try:
        yield
    except ProvisionError as error:
        if error.error_class not in REPEATABLE:
            raise
        raise KubeError(f"could not get a token: {error}", "credentials") from error
