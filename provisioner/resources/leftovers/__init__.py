"""Finds, reports and deletes what a cluster's controllers made in Compute and GKE left behind.

A *look* lists a project's collections. A *clearing* is a look and the deletes that follow from it,
either for clusters that have gone (`of_clusters`) or for a network of the run's own (`of_network`).
"""

from dataclasses import dataclass

from provisioner.engine.world import World
from provisioner.gke.client import Gke


@dataclass(frozen=True)
class Terms:
    """How the command wants a clearing done. Any thread may use it."""

    world: World
    poll: float
    deadline: float
    # Without this, only the deletes that Compute takes now are sent.
    wait: bool
    dry_run: bool

    def gke(self) -> Gke:
        return self.world.gke(self.poll)

    def in_time(self) -> bool:
        return self.world.runtime.now() < self.deadline and not self.world.cancellation.requested
