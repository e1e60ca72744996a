"""Defines the keys of a scenario that concern node pools and their machines."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from provisioner.emulator.scenario.base import ClusterRule, Count, Location, Model

Purchase = Literal["on_demand", "spot", "preemptible", "reservation", "flex_start"]


class MachineRule(ClusterRule):
    """Applies to pools with such machines. Its `location` is that of their nodes."""

    pool: str = ""  # The start of the pool's name.
    machine_type: str | None = None
    accelerator: str | None = None
    spot: bool | None = None
    purchase: Purchase | None = None


class Reservation(Model):
    """A specific reservation. One that the scenario does not list always has room."""

    name: str
    location: Location
    machine_type: str
    count: Count
    refused: bool = True  # When it is full. Otherwise the operation fails.


class Pools(Model):
    """Chooses a behaviour where that of the real GKE is not known, or differs between projects."""

    concurrent_operations: int = Field(default=100, ge=1)
    side_by_side: bool = True  # Operations on different pools of a cluster may overlap.
    cancel: Literal["refuse", "accept"] = "refuse"
    relabel_during_operation: Literal["refuse", "accept"] = "refuse"
    cluster_during_operation: Literal["RUNNING", "RECONCILING"] = "RUNNING"
    cluster_after_failure: Literal["RUNNING", "DEGRADED", "ERROR"] = "RUNNING"
    failed_status: Literal["ERROR", "RUNNING_WITH_ERROR"] = "ERROR"
    outside_cluster_zone: Literal["accept", "refuse"] = "accept"
    omitted_accelerators: Literal["imply", "ignore", "refuse"] = "imply"
    node_label_update: Literal["in_place", "recreate"] = "in_place"
    autoscaling_locks: Literal["pool", "cluster"] = "pool"  # While its setting is being changed.
    starved_resize: Literal["fail", "succeed"] = "fail"  # A success leaves the pool short of nodes.
    flex_start_resize: Literal["accept", "refuse"] = "accept"
