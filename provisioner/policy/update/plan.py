"""Compares the pools that a ledger records with those of a spec, and lists what is left to do.

No plan is stored. Each is made afresh, so an update that was stopped can be finished, undone or
turned towards a third spec by the same rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from provisioner.policy.update.layout import wanted_shapes, with_every_pool
from provisioner.spec import Profile, Spec
from provisioner.state.records import BaseClusterRecord, PoolRecord, PoolShape, RunRecord
from provisioner.text import counted

Action = Literal["add", "replace", "resize", "remove", "uncordon"]


@dataclass(frozen=True)
class Resize:
    pool: PoolRecord
    # The nodes in each zone, before and after.
    was: int
    size: int

    @property
    def grows(self) -> bool:
        return self.size > self.was


@dataclass(frozen=True)
class Step:
    """One line of a plan, for people and for JSON."""

    context: str
    action: Action
    pool: str
    description: str


@dataclass(frozen=True)
class ClusterPlan:
    cluster: BaseClusterRecord
    wanted: Mapping[str, PoolShape]
    # The pools that are what the spec asks for, if not yet in their size.
    keep: tuple[PoolRecord, ...]
    resize: tuple[Resize, ...]
    # The pools that are in use and not wanted, and the tries of an update that have lost.
    remove: tuple[PoolRecord, ...]

    @property
    def add(self) -> dict[str, PoolShape]:
        kept = {pool.pool for pool in self.keep}
        return {name: shape for name, shape in self.wanted.items() if name not in kept}

    @property
    def has_the_specs_pools(self) -> bool:
        surplus = any(pool.in_use for pool in self.remove)
        return not (self.add or self.resize or surplus or any(pool.draining for pool in self.keep))

    @property
    def steps(self) -> list[Step]:
        return [Step(self.cluster.context, *step) for step in _steps(self)]


def plan(run: RunRecord, spec: Spec) -> list[ClusterPlan]:
    run, profiles = with_every_pool(run, spec), {profile.name: profile for profile in spec.up}
    return [plan_for(run, profiles[one.profile], one) for one in run.clusters_in_use]


def plan_for(run: RunRecord, profile: Profile, cluster: BaseClusterRecord) -> ClusterPlan:
    """The run must have the records of its inline pools."""
    wanted, keep = wanted_shapes(run, profile, run.attempt_of(cluster)), dict[str, PoolRecord]()
    pools = run.pools_of(cluster)
    for pool in (one for one in pools if one.in_use and one.pool in wanted):
        if run.shape_of(pool).digest == wanted[pool.pool].digest:
            keep.setdefault(pool.pool, pool)
    resize = []
    for name, pool in keep.items():
        was, size = run.size_of(pool), wanted[name].sizes[run.choice_of(pool).variant]
        if size != was or pool.resizing:
            resize.append(Resize(pool, was, size))
    remove = (
        pool
        for pool in pools
        if (pool.in_use and pool not in keep.values()) or pool.may_hold_workloads
        if pool.may_exist and not pool.deleting
    )
    return ClusterPlan(cluster, wanted, tuple(keep.values()), tuple(resize), tuple(remove))


def pools_of_the_spec(
    run: RunRecord, profile: Profile, cluster: BaseClusterRecord
) -> tuple[PoolRecord, ...]:
    """Return the cluster's pools with records, without those of an update that did not finish."""
    if run.updated:
        return plan_for(run, profile, cluster).keep
    return tuple(pool for pool in run.pools_of(cluster) if pool.in_use)


def leaves_no_pool_for_system_pods(run: RunRecord, one: ClusterPlan) -> bool:
    """An existing cluster has pools of its own, and one that never had such a pool loses none."""

    def takes_them(shape: PoolShape, size: int) -> bool:
        return shape.takes_system_pods and (size > 0 or shape.autoscaled)

    had = [pool for pool in (*one.keep, *one.remove) if pool.in_use]
    if not one.cluster.ours or not any(takes_them(run.shape_of(p), run.size_of(p)) for p in had):
        return False
    sizes = {name: min(shape.sizes) for name, shape in one.add.items()}
    sizes |= {
        pool.pool: one.wanted[pool.pool].sizes[run.choice_of(pool).variant] for pool in one.keep
    }
    return not any(takes_them(one.wanted[name], size) for name, size in sizes.items())


def _steps(one: ClusterPlan) -> Iterator[tuple[Action, str, str]]:
    def resizes(*, growing: bool) -> Iterator[tuple[Action, str, str]]:
        for resize in (resize for resize in one.resize if resize.grows == growing):
            sizes = f"from {resize.was} to {counted(resize.size, 'node')} in each zone"
            yield "resize", resize.pool.pool, f"resize pool {resize.pool.name} {sizes}"

    for pool in (pool for pool in one.keep if pool.draining):
        yield "uncordon", pool.pool, f"uncordon pool {pool.name}, whose drain was stopped"
    replaced = [pool for pool in one.remove if pool.in_use and pool.pool in one.add]
    for name, shape in one.add.items():
        new = f"with {counted(shape.sizes[0], 'node')} in each zone"
        if old := " and ".join(pool.name for pool in replaced if pool.pool == name):
            then = f"wait until it is ready, then drain and delete {old}"
            yield "replace", name, f"replace pool {name}: create a pool {new}, {then}"
        else:
            yield "add", name, f"add pool {name}, {new}"
    yield from resizes(growing=True)
    for pool in (pool for pool in one.remove if pool not in replaced):
        yield "remove", pool.pool, f"drain and delete pool {pool.name}"
    yield from resizes(growing=False)
