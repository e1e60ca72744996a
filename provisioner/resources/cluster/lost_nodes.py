"""After failed tests, says which nodes were lost under them, and saves what the cluster shows."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from provisioner import health
from provisioner.engine.deadlines import call_all
from provisioner.engine.world import World
from provisioner.gke.resources import GkeCluster
from provisioner.resources.cluster.diagnostics import (
    bundle_folder,
    own_part,
    save_bundle,
    visiting_names,
)
from provisioner.resources.cluster.expectation import expectation_of
from provisioner.resources.cluster.kind import read_cluster
from provisioner.state.records import BaseClusterRecord, RunRecord

T = TypeVar("T")

# Every failed job waits for the look. Only one that has lost a node waits for a bundle.
_LOOK_SECONDS, _BUNDLE_SECONDS = 5.0, health.BUNDLE_TIMEOUT + 2
_MAX_NAMED = 3


def report_lost_nodes(
    world: World, run: RunRecord, since: float, artifacts: Path | None
) -> list[str]:
    """Warn of each cluster that has lost nodes, and return the warnings. A signal ends this."""
    with_nodes = (one for one in run.all_clusters if one.wanted and (one.ours or run.pools_of(one)))
    looks = {one: partial(_look, world, run, one, since) for one in with_nodes}
    warnings, bundles = [], {}
    for record, found in _results_within(world, _LOOK_SECONDS, looks).items():
        if found:
            cluster, warning = found
            world.say("warning", warning, run.id)
            warnings.append(warning)
            if artifacts:
                folder, gke = bundle_folder(artifacts, record), {"cluster": cluster.json}
                save = partial(save_bundle, world, folder, record, warning, gke)
                bundles[record] = partial(save, cluster.api_server, visiting_names(run, record))
    for record, saved in _results_within(world, _BUNDLE_SECONDS, bundles).items():
        world.say("warning", f"{record.context}: {saved}", run.id)
    return warnings


def _look(
    world: World, run: RunRecord, record: BaseClusterRecord, since: float
) -> tuple[GkeCluster, str] | None:
    cluster = read_cluster(world, run, record)
    if not (cluster and (server := cluster.api_server)):
        return None
    cluster, unused = own_part(run, record, cluster), run.unused_pool_names(record)
    declared = expectation_of(cluster.json, zones=cluster.zones).pools or ()
    pools = [pool for pool in declared if pool.name not in unused]
    lingering = (one for one in run.pools_of(record) if (one.gone_at or math.inf) > since)
    ignored = {one.name for one in lingering if one.seen} & unused
    with world.connect_kube(*server) as kube:
        within = kube.within(_LOOK_SECONDS)
        losses = health.lost_nodes(within, pools, since, ignored, only_pools=not record.ours)
    if not losses:
        return None
    more = f"; and {len(losses) - _MAX_NAMED} more" if len(losses) > _MAX_NAMED else ""
    named = "; ".join(losses[:_MAX_NAMED]) + more
    return cluster, f"{record.context} lost a node while it was in use: {named}."


def _results_within(
    world: World, seconds: float, calls: Mapping[BaseClusterRecord, Callable[[], T]]
) -> dict[BaseClusterRecord, T]:
    """Make the calls side by side. One that fails or is late is left out, as a delete is due."""
    until = world.runtime.now() + seconds
    with contextlib.suppress(Exception):
        return call_all(world, until, calls, [], after_signal=0)
    return {}
