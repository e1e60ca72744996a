"""The ways in which the create of a cluster or a pool fails."""

from provisioner.emulator.gke.failures.planning import PlannedFailure, affected_pools, plan_failure

__all__ = ["PlannedFailure", "affected_pools", "plan_failure"]
