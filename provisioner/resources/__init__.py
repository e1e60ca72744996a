"""The kinds of resource that a run creates. Each implements `engine.kind.Kind`."""

from __future__ import annotations

from typing import Any

from provisioner.engine.kind import ReadableKind
from provisioner.engine.loop import Loop, Narration
from provisioner.engine.world import World
from provisioner.policy.deletes import ShouldDelete, is_doomed
from provisioner.resources.cluster.kind import ClusterKind
from provisioner.resources.existing.kind import ExistingClusterKind
from provisioner.resources.narration import heartbeat, narrate
from provisioner.resources.network.kind import NetworkKind
from provisioner.resources.pool.kind import PoolKind
from provisioner.spec import Spec
from provisioner.state.records import (
    ClusterRecord,
    ExistingClusterRecord,
    NetworkRecord,
    PoolRecord,
)


def kinds(world: World, poll: float, spec: Spec | None = None) -> dict[str, ReadableKind[Any]]:
    """Return every kind, by the name that its records carry. Only creating needs the spec."""
    return {
        ClusterRecord.kind: ClusterKind(world, poll, spec),
        ExistingClusterRecord.kind: ExistingClusterKind(world, poll),
        NetworkRecord.kind: NetworkKind(world, poll, spec),
        PoolRecord.kind: PoolKind(world, poll, spec),
    }


def new_loop(
    world: World, poll: float, should_delete: ShouldDelete = is_doomed, spec: Spec | None = None
) -> Loop:
    """Return the engine's loop, with the calls and the words for every kind."""
    return Loop(world, kinds(world, poll, spec), Narration(narrate, heartbeat), poll, should_delete)
