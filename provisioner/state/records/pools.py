"""What a ledger says of pools beside their own records: their routes, and what they were to be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from provisioner.errors import Failure
from provisioner.state.choice import Choice
from provisioner.state.records.resource import Segment


@dataclass(frozen=True)
class PoolRouteEntry:
    # 0 for the pool as the spec gives it, and 1 for its first fallback.
    variant: int
    # Set where the pool has `node_locations: any`.
    zone: Segment | None = None


@dataclass(frozen=True)
class PoolRoute:
    """The choices of a pool that is created on its own, in the order that it tries them."""

    pool: str
    entries: tuple[PoolRouteEntry, ...]
    # Each of them had a note on the stockout board when the run began.
    lately_empty: bool = False


@dataclass(frozen=True)
class PoolShape:
    """As much of a pool's spec as it takes to tell how a later spec differs."""

    # A salted digest of what the pool and its fallbacks ask for, apart from their sizes.
    digest: str
    # The nodes in each zone, for the pool and then for each fallback.
    sizes: tuple[int, ...]
    # Whether system Pods could run on its nodes, and whether the autoscaler may add some.
    takes_system_pods: bool
    autoscaled: bool


@dataclass(frozen=True)
class InlinePool:
    """A pool in its cluster's own create."""

    # Its name in GKE, which a field that is passed through may have set.
    name: Segment
    entry: PoolRouteEntry
    choice: Choice


@dataclass(frozen=True)
class Layout:
    """What an attempt's clusters were when they were handed over."""

    # Their index in `[location, *retry_locations]`.
    entry: int
    # A salted digest of `retry_locations`, apart from what those say of pools.
    locations: str
    # By the pool's name in the spec, with the default pool first.
    pools: Mapping[str, PoolShape]
    inline: Mapping[str, InlinePool]


@dataclass(frozen=True)
class Addition:
    """An update's effort to give one cluster one pool. Its tries are `PoolRecord`s."""

    # The token of the cluster's record.
    cluster: str
    route: PoolRoute
    shape: PoolShape
    started_at: float
    # None while it is being worked on, or is left for the next update to resume.
    outcome: Literal["won", "failed", "abandoned"] | None = None
    failure: Failure | None = None
