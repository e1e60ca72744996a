"""Reads and joins nested mappings, such as the JSON of Google's and Kubernetes' APIs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# A survey of a large cluster makes many of these checks, and that for `dict` is much faster.
_MAPPINGS = (dict, Mapping)


def dig(data: Any, *path: str) -> Any:
    """Return the value at a path through nested mappings, or None."""
    for key in path:
        data = data.get(key) if isinstance(data, _MAPPINGS) else None
    return data


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy in which mappings are joined and a later layer wins."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = result.get(key)
                result[key] = merge(below, value) if isinstance(below, dict) else merge(value)
            elif isinstance(value, list):
                result[key] = [merge(item) if isinstance(item, dict) else item for item in value]
            else:
                result[key] = value
    return result
