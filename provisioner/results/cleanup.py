"""What `down` and the janitor deleted, and what is left."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from provisioner.state.records import (
    ClusterState,
)


@dataclass(frozen=True)
class Removal:
    """Something that `down` or the janitor set out to delete, and how far that got."""

    run_id: str
    profile: str
    name: str
    project: str
    location: str
    context: str
    age: float
    reason: str
    state: ClusterState
    error: str | None
    # "cluster", "pool", or one of the kinds of `NetworkResource`.
    kind: str = "cluster"


LeftoverState = Literal["reported", "delete_pending", "deleted"]


@dataclass(frozen=True)
class Leftover:
    """Something in Compute that has outlived a cluster, and what became of it."""

    run_id: str
    # The name of the cluster, or of the run's own network.
    left_by: str
    # Its collection in Compute's API, such as `disks` or `forwardingRules`.
    kind: str
    name: str
    project: str
    # A zone, a region or `global`.
    location: str
    # It is certainly the cluster's, and nothing else uses it. `reason` says why, or why not.
    proven: bool
    reason: str
    state: LeftoverState
    # The gcloud command that deletes it.
    command: str
    error: str | None


@dataclass(frozen=True)
class Cleanup:
    """What `down` or the janitor did. It is `ok` if nothing remains and all could be read."""

    clusters: tuple[Removal, ...] = ()
    # Those of `clusters`, `pools` and `networks` that did not get as far as was asked.
    remaining: tuple[Removal, ...] = ()
    # Ledgers and projects that could not be read, so that what they hold is unknown.
    problems: tuple[str, ...] = ()
    # Networks, subnets, routers and firewall rules.
    networks: tuple[Removal, ...] = field(default=(), kw_only=True)
    # The pools that were deleted singly, and not with their cluster.
    pools: tuple[Removal, ...] = field(default=(), kw_only=True)
    # Those that could not be deleted as asked are also among the `problems`.
    leftovers: tuple[Leftover, ...] = ()

    @property
    def removals(self) -> tuple[Removal, ...]:
        return *self.clusters, *self.pools, *self.networks

    @property
    def ok(self) -> bool:
        return not self.remaining and not self.problems
