"""Applies the body of an update request to a pool's settings."""

from __future__ import annotations

from provisioner.emulator.gke.records import Pool
from provisioner.emulator.scenario.pools import Pools
from provisioner.emulator.wire import ApiError, Json

_ADDRESSING = ("name", "projectId", "zone", "clusterId", "nodePoolId", "etag")
# Each of these replaces a whole set, which the request wraps in an object under this key.
_WRAPPED = {"labels": "labels", "resourceLabels": "labels", "taints": "taints", "tags": "tags"}
_IN_PLACE = ("labels", "taints", "tags")
_RECREATING = (
    *("resourceLabels", "machineType", "diskType", "diskSizeGb", "imageType", "kubeletConfig"),
    *("linuxNodeConfig", "workloadMetadataConfig", "gcfsConfig", "gvnic", "loggingConfig"),
)


def updated_body(pool: Pool, changes: Json, settings: Pools) -> tuple[Json, bool]:
    """Return the pool's new settings, and whether its nodes must be recreated to take them."""
    body, config = dict(pool.body), dict(pool.config)
    changes = {key: one for key, one in changes.items() if key not in _ADDRESSING and one != ""}
    if not changes:
        raise ApiError(400, "At least one field to update must be specified.")
    for key, value in changes.items():
        if key == "upgradeSettings":
            body[key] = value
        elif key not in (*_IN_PLACE, *_RECREATING):
            raise ApiError(400, f"The emulator does not update a node pool's {key}.")
        elif key not in _WRAPPED:
            config[key] = value
        elif not isinstance(value, dict) or value.keys() - {_WRAPPED[key]}:
            raise ApiError(400, f"Invalid value at '{key}': expected the field {_WRAPPED[key]}.")
        elif wanted := value.get(_WRAPPED[key]):
            config[key] = wanted
        else:
            config.pop(key, None)
    keys = (*_RECREATING, "labels") if settings.node_label_update == "recreate" else _RECREATING
    recreates = any(config.get(key) != pool.config.get(key) for key in keys)
    return body | {"config": config}, recreates
