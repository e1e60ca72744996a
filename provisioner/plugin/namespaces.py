"""A namespace for one test, through the official Kubernetes client."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from provisioner.errors import NotReadyError
from provisioner.health import eventually

_REQUEST_TIMEOUT = 30
_ACCOUNT_TIMEOUT = 5
_TIMEOUT_AFTER_A_SIGNAL = 1


def name_for(test: str) -> str:
    """Return a valid name that shows which test it belongs to, and is never given twice."""
    stem = re.sub(r"[^a-z0-9]+", "-", test.lower())[:54].strip("-")
    return f"{stem or 'test'}-{os.urandom(4).hex()}"


def create(client: Any, name: str) -> None:
    from kubernetes.client import CoreV1Api, V1Namespace, V1ObjectMeta

    api = CoreV1Api(client)
    namespace = V1Namespace(metadata=V1ObjectMeta(name=name))
    api.create_namespace(namespace, _request_timeout=_REQUEST_TIMEOUT)
    # Pods are refused until a controller has made this account. A bare API server never does.
    with contextlib.suppress(NotReadyError):
        eventually(
            lambda: api.read_namespaced_service_account(
                "default", name, _request_timeout=_REQUEST_TIMEOUT
            ),
            timeout=_ACCOUNT_TIMEOUT,
            poll=0.1,
        )


def delete_in_haste(client: Any, name: str) -> None:
    """After a signal, no error or slow answer may hold up the deletes of the run's pools."""
    with contextlib.suppress(Exception):
        delete(client, name, _TIMEOUT_AFTER_A_SIGNAL)


def delete(client: Any, name: str, timeout: int = _REQUEST_TIMEOUT) -> None:
    """Ask for the deletion, and do not wait for it."""
    from kubernetes.client import ApiException, CoreV1Api

    try:
        CoreV1Api(client).delete_namespace(name, _request_timeout=timeout)
    except ApiException as error:
        # The test has deleted it, or has begun to.
        if error.status not in (404, 409):
            raise
