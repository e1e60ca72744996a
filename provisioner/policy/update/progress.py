"""The edits by which an update records what it has done, or is about to do, to a pool in use.

They may be repeated, and change nothing of a pool that `down` has marked meanwhile.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from provisioner.policy.outcomes import doom
from provisioner.state.records import Key, PoolRecord, Record, RunRecord


def is_whole(run: RunRecord) -> bool:
    """Whether the run is ready, and `down` has marked no part of it."""
    return run.state == "ready" and not any(profile.down for profile in run.profiles)


def begin_resize(run: RunRecord, pool: PoolRecord) -> RunRecord:
    return _changed(run, pool, resizing=True)


def end_resize(run: RunRecord, pool: PoolRecord, size: int) -> RunRecord:
    return _changed(run, pool, resizing=False, size=size)


def begin_drain(run: RunRecord, autoscaling: Mapping[Key, Mapping[str, Any] | None]) -> RunRecord:
    """Note each pool's autoscaling. What an earlier drain noted stands, as that turned it off."""
    for pool in (one for one in run.pools if one.key in autoscaling):
        run = _changed(
            run, pool, draining=True, autoscaling=autoscaling[pool.key] or pool.autoscaling
        )
    return run


def undo_drain(run: RunRecord, pool: PoolRecord) -> RunRecord:
    return _changed(run, pool, draining=False, autoscaling=None)


def retire(run: RunRecord, pools: Collection[Key]) -> RunRecord:
    """Doom pools that have been drained, or that somebody else has deleted."""
    return doom(run, "redundant", lambda record: record.key in pools)


def finish(run: RunRecord, spec_keys: Mapping[str, str]) -> RunRecord:
    """Make the new spec the one that a repeated `up` must match."""
    return replace(run, spec_keys=spec_keys) if is_whole(run) else run


def _changed(run: RunRecord, pool: PoolRecord, **fields: Any) -> RunRecord:
    def change(record: Record) -> Record:
        return replace(record, **fields) if record.key == pool.key and record.wanted else record

    return run.with_resources(change)
