"""What a ledger holds: a run, its attempts and its resources. Times are Google's epoch seconds.

It never holds the spec's values, commands or their output, credentials, or a cluster's address.
"""

from provisioner.state.records.kinds import (
    GLOBAL,
    SHARED,
    ClusterRecord,
    LeftoverChoice,
    NetworkPart,
    NetworkRecord,
    Placement,
    PlannedRanges,
    PoolRecord,
)
from provisioner.state.records.resource import (
    Cause,
    ClusterState,
    Doom,
    Key,
    Record,
    ResourceRecord,
    Segment,
)
from provisioner.state.records.run import (
    RUN_ID,
    AttemptRecord,
    Lease,
    LeaseState,
    Outcome,
    Pause,
    PoolRoute,
    PoolRouteEntry,
    ProfileRecord,
    RouteEntry,
    RunRecord,
    RunState,
    SpareUse,
    TimingRecord,
)

__all__ = [
    "GLOBAL",
    "RUN_ID",
    "SHARED",
    "AttemptRecord",
    "Cause",
    "ClusterRecord",
    "ClusterState",
    "Doom",
    "Key",
    "Lease",
    "LeaseState",
    "LeftoverChoice",
    "NetworkPart",
    "NetworkRecord",
    "Outcome",
    "Pause",
    "Placement",
    "PlannedRanges",
    "PoolRecord",
    "PoolRoute",
    "PoolRouteEntry",
    "ProfileRecord",
    "Record",
    "ResourceRecord",
    "RouteEntry",
    "RunRecord",
    "RunState",
    "Segment",
    "SpareUse",
    "TimingRecord",
]
