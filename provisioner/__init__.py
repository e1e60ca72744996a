"""GKE clusters for CI jobs and test suites: fails over stockouts and leaves nothing behind.

PYTEST_DONT_REWRITE, or pytest warns a program that imports this before it calls `pytest.main`.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from provisioner.api import (
        clusters,
        down,
        drain_spares,
        fill_spares,
        janitor,
        list_spares,
        up,
        wait,
    )
    from provisioner.errors import NotReadyError, ProvisionError, SpecError, UsageError
    from provisioner.health import eventually
    from provisioner.results import (
        Attempt,
        Cleanup,
        CleanupError,
        Cluster,
        Event,
        ExhaustedError,
        Leftover,
        NetworkResource,
        Pool,
        Run,
        Spare,
        Stock,
        Stocks,
        UnwantedPool,
        UpError,
    )
    from provisioner.spec import Profile, Spec, load_spec

__all__ = [
    "Attempt",
    "Cleanup",
    "CleanupError",
    "Cluster",
    "Event",
    "ExhaustedError",
    "Leftover",
    "NetworkResource",
    "NotReadyError",
    "Pool",
    "Profile",
    "ProvisionError",
    "Run",
    "Spare",
    "Spec",
    "SpecError",
    "Stock",
    "Stocks",
    "UnwantedPool",
    "UpError",
    "UsageError",
    "clusters",
    "down",
    "drain_spares",
    "eventually",
    "fill_spares",
    "janitor",
    "list_spares",
    "load_spec",
    "up",
    "wait",
]

# Names are found on first use, since `provision --help` and every pytest run import this module.
_HOMES = ("errors", "spec", "health", "results", "api")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home in _HOMES if name in __all__ else ():
            if found := vars(importlib.import_module(f"provisioner.{home}")).get(name):
                return found
        raise AttributeError(f"module 'provisioner' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
