"""What the emulated GKE remembers about clusters, their pools and their operations."""

from provisioner.emulator.gke.records.cluster import Addresses, Cluster, Operation
from provisioner.emulator.gke.records.outcomes import Problem, draw
from provisioner.emulator.gke.records.pool import Group, InstanceError, Pool

__all__ = ["Addresses", "Cluster", "Group", "InstanceError", "Operation", "Pool", "Problem", "draw"]
