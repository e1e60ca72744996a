"""Moves workloads off node pools, through the Kubernetes API."""

from provisioner.drain.drain import Drain
from provisioner.drain.waiting import DrainError

__all__ = ["Drain", "DrainError"]
