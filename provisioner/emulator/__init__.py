"""A local stand-in for GKE, for demos and tests. It is a model of GKE, not the real thing."""

from provisioner.emulator.cloud import Cloud
from provisioner.emulator.dispatch import LoggedRequest
from provisioner.emulator.emulator import Emulator
from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.scenario.loading import load_scenario
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.wire import Reply

__all__ = [
    "Cloud",
    "Cluster",
    "Emulator",
    "LoggedRequest",
    "Pool",
    "Reply",
    "Scenario",
    "load_scenario",
]
