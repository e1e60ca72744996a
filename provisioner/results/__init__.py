"""What callers get back: frozen views of a run, events, and the exceptions that carry them."""

from provisioner.results.attempts import Attempt
from provisioner.results.cleanup import Cleanup, Leftover, LeftoverState, Removal
from provisioner.results.cluster import Cluster, Pool, kubeconfig_of, tester_env
from provisioner.results.errors import CleanupError, ExhaustedError, UpError, up_error
from provisioner.results.events import Event, EventKind
from provisioner.results.run import NetworkResource, Run, UnwantedPool
from provisioner.results.spares import Spare, SpareState, Stock, Stocks

__all__ = [
    "Attempt",
    "Cleanup",
    "CleanupError",
    "Cluster",
    "Event",
    "EventKind",
    "ExhaustedError",
    "Leftover",
    "LeftoverState",
    "NetworkResource",
    "Pool",
    "Removal",
    "Run",
    "Spare",
    "SpareState",
    "Stock",
    "Stocks",
    "UnwantedPool",
    "UpError",
    "kubeconfig_of",
    "tester_env",
    "up_error",
]
