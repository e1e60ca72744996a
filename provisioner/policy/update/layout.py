"""Notes what a run's pools were to be, so that a later spec can be compared with them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from provisioner.nested import dig
from provisioner.policy.routes.entries import entry_in, pools_at, separate_body
from provisioner.spec import Profile, SeparatePool, Spec, implied_gpus, tpu_chips
from provisioner.spec.digests import locations_digest
from provisioner.spec.reading.section import fingerprint
from provisioner.state.records import (
    AttemptRecord,
    BaseClusterRecord,
    InlinePool,
    Layout,
    PoolRecord,
    PoolRouteEntry,
    PoolShape,
    RouteEntry,
    RunRecord,
)

# GKE's own Pods tolerate this taint, which is meant for a pool that is kept for them.
_FOR_SYSTEM_PODS = "components.gke.io/gke-managed-components"
_ONLY = PoolRouteEntry(0)


def with_layouts(run: RunRecord, profiles: Iterable[Profile]) -> RunRecord:
    """Give each winner its layout. The profiles must be those that the run began with."""
    by_name = {profile.name: profile for profile in profiles}
    layouts: dict[tuple[str, int], Layout] = {}

    def change(attempt: AttemptRecord) -> AttemptRecord:
        if attempt.outcome != "won" or attempt.layout:
            return attempt
        if (key := (attempt.profile, attempt.route_index)) not in layouts:
            layouts[key] = _layout(run, by_name[attempt.profile], run.entry_of(attempt))
        return replace(attempt, layout=layouts[key])

    return replace(run, attempts=tuple(map(change, run.attempts)))


def wanted_shapes(run: RunRecord, profile: Profile, attempt: AttemptRecord) -> dict[str, PoolShape]:
    """Return the pools that the profile now asks for where the attempt's clusters are."""
    return _shapes(run, profile, entry_in(run, attempt))


def with_every_pool(run: RunRecord, spec: Spec) -> RunRecord:
    """Give each pool that came with its cluster a record, through which it can be changed."""
    if run.updated:
        return run
    # A run of an earlier release has no layouts, and is only updated with its own spec at first.
    run = with_layouts(run, spec.up)
    records = [
        record for cluster in run.clusters_in_use for record in _inline_records(run, cluster)
    ]
    return replace(run, updated=True).adding(records)


def _inline_records(run: RunRecord, cluster: BaseClusterRecord) -> list[PoolRecord]:
    layout = run.attempt_of(cluster).layout
    return [
        PoolRecord(
            profile=cluster.profile,
            project=cluster.project,
            location=cluster.location,
            name=pool.name,
            # This only names the record. The proof of ownership is on the cluster.
            token=f"{name}-{cluster.token}",
            attempt=cluster.attempt,
            parent=cluster.token,
            id=cluster.id,
            status="RUNNING",
            ended_at=cluster.ended_at,
            ready_at=cluster.ready_at,
            pool=name,
            cluster=cluster.name,
            choice=pool.choice,
            started_at=run.attempt_of(cluster).started_at,
            inline=True,
        )
        for name, pool in (layout.inline.items() if layout else ())
    ]


def _layout(run: RunRecord, profile: Profile, entry: RouteEntry) -> Layout:
    place, shapes = profile.places[entry.spec_index], _shapes(run, profile, entry)
    variants = [one.variant for one in profile.places if one.entry == place.entry]
    # The default pool comes first, and is the only one in a cluster's create that has choices.
    choices = chain([PoolRouteEntry(variants.index(place.variant), entry.zone)], repeat(_ONLY))
    inline = {
        name: InlinePool(pool.name, choice, pool.choice)
        for name, pool, choice in zip(shapes, pools_at(profile, entry), choices, strict=False)
    }
    return Layout(place.entry, locations_digest(profile, run.id), shapes, inline)


def _shapes(run: RunRecord, profile: Profile, entry: RouteEntry) -> dict[str, PoolShape]:
    # The first places are the entries with the default pool's own machine. Taking that one keeps
    # what a further pool inherits from depending on the default pool's fallbacks.
    index = profile.places[entry.spec_index].entry
    entry = replace(entry, spec_index=index)
    return {pool.name: _shape(run, profile, entry, pool) for pool in profile.every_pool[index]}


def _shape(run: RunRecord, profile: Profile, entry: RouteEntry, pool: SeparatePool) -> PoolShape:
    """The requests are digested, and not the keys, so writing a default out changes nothing."""
    bodies = [
        separate_body(profile, entry, pool.name, PoolRouteEntry(variant), None)
        for variant in range(len(pool.variants))
    ]
    asked = [{**body, "initialNodeCount": None} for body in bodies]
    any_zone = [nodes.any_zone for nodes in pool.variants]
    return PoolShape(
        digest=fingerprint([run.id, asked, any_zone])[:16],
        sizes=tuple(int(body["initialNodeCount"]) for body in bodies),
        takes_system_pods=all(map(_takes_system_pods, bodies)),
        autoscaled=all(dig(body, "autoscaling", "enabled") for body in bodies),
    )


def _takes_system_pods(body: dict[str, Any]) -> bool:
    """GKE taints the nodes that have GPUs or TPUs, or run Windows."""
    config, machine = body["config"], body["config"]["machineType"]
    tainted = any(
        taint.get("effect") != "PREFER_NO_SCHEDULE" and taint.get("key") != _FOR_SYSTEM_PODS
        for taint in config.get("taints") or ()
    )
    accelerated = config.get("accelerators") or implied_gpus(machine) or tpu_chips(machine)
    windows = str(config.get("imageType")).upper().startswith("WINDOWS")
    return not (tainted or accelerated or windows)
