"""What only kubectl needs: the tables that it prints, and the protobuf that it sends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from provisioner.emulator.wire import ApiError, Json

PROTOBUF_MAGIC = b"k8s\0"
_BYTES = 2  # The wire type of a field that holds text or a message.


def _node_cells(node: Json) -> list[str]:
    status = node["status"]
    ready = status["conditions"][0]["status"] == "True"
    return ["Ready" if ready else "NotReady", status["nodeInfo"]["kubeletVersion"]]


def _pod_cells(pod: Json) -> list[str]:
    (container,) = pod["status"].get("containerStatuses", [{}])
    waiting = container.get("state", {}).get("waiting")
    return [
        "1/1" if container.get("ready") else "0/1",
        waiting["reason"] if waiting else pod["status"]["phase"],
        str(container.get("restartCount", 0)),
    ]


_COLUMNS: dict[str, tuple[list[str], Callable[[Json], list[str]]]] = {
    "NodeList": (["Status", "Version"], _node_cells),
    "PodList": (["Ready", "Status", "Restarts"], _pod_cells),
}


def as_table(listing: Json) -> Json:
    """Return a list of nodes or pods as a table. For any other, kubectl prints names and ages."""
    if listing["kind"] not in _COLUMNS:
        return listing
    titles, cells = _COLUMNS[listing["kind"]]
    version = {"apiVersion": "meta.k8s.io/v1"}
    return {
        **version,
        "kind": "Table",
        "metadata": listing["metadata"],
        "columnDefinitions": [{"name": title, "type": "string"} for title in ("Name", *titles)],
        "rows": [
            {
                "cells": [one["metadata"]["name"], *cells(one)],
                "object": {**version, "kind": "PartialObjectMetadata", "metadata": one["metadata"]},
            }
            for one in listing["items"]
        ],
    }


def name_in_protobuf(body: bytes) -> str:
    """Return an object's name. We lack Kubernetes' schemas, so it is found by field numbers."""
    # Only kubectl sends protobuf, so other clients need not wait for this import.
    from google.protobuf import empty_pb2, message, unknown_fields

    data = body.removeprefix(PROTOBUF_MAGIC)
    try:
        for number in (2, 1, 1):  # The envelope's object, its metadata, and the name.
            fields: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
            data = {one.field_number: one.data for one in fields if one.wire_type == _BYTES}[number]
    except (message.DecodeError, KeyError):
        raise ApiError(400, "the request's protobuf names no object") from None
    return data.decode(errors="replace")
