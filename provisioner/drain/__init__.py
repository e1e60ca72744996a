"""Moves workloads off node pools, through the Kubernetes API."""

from provisioner.drain.drain import Drain, cordon_and_name_pods
from provisioner.drain.waiting import DrainError

__all__ = ["Drain", "DrainError", "cordon_and_name_pods"]
