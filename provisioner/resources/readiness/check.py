"""Waits, on the caller's thread, until a cluster or a pool is what its profile asked for.

Nothing here changes or stores anything. Each wait raises `NotReadyError` if it fails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from provisioner import health
from provisioner.engine.world import World
from provisioner.gke.resources import GkeCluster
from provisioner.gke.transport import Json
from provisioner.health.readiness import STEADY_POLLS
from provisioner.policy.update.plan import pools_of_the_spec
from provisioner.resources.cluster.expectation import expectation_of
from provisioner.resources.cluster.kind import read_own
from provisioner.resources.cluster.request import request_body, settings_of
from provisioner.resources.pool.request import request_body as pool_request_body
from provisioner.results import EventKind
from provisioner.spec import Profile, Readiness, Release
from provisioner.state.records import BaseClusterRecord, ClusterRecord, PoolRecord, RunRecord

# A pool's wait comes on top of the wait for its cluster, so it is shorter where all is calm.
_CALM_PASSES = 2


def check_cluster(
    world: World,
    run: RunRecord,
    record: BaseClusterRecord,
    cluster: GkeCluster,
    profile: Profile,
    *,
    say: Callable[[EventKind, str], None],
    sleep: Callable[[float], None],
    timeout: float = math.inf,
    passes: int = STEADY_POLLS,
    calm_passes: int | None = None,
    all_namespaces: bool = False,
    after_setup: bool = False,
    wait_for_gke_until: float = math.inf,
) -> None:
    """Return once the cluster is ready, with the pools that have won and without their rivals.

    Of an existing cluster, only the API server and those pools are judged.
    `timeout` can only shorten the profile's own. `sleep` may raise to end the wait.
    """
    readiness, server = profile.readiness, cluster.api_server
    if not (readiness and server):
        return
    pools = pools_of_the_spec(run, profile, record)
    if not isinstance(record, ClusterRecord):
        ours = _of_pools(run, pools, cluster, profile, readiness, after_setup=after_setup)
        within, calm = min(timeout, readiness.timeout), calm_passes or _CALM_PASSES
        _await_pools(world, run, cluster, server, ours, within, calm, say, sleep)
        return
    # GKE reports the version that the create asked for, which a resumed run cannot know.
    pinned = settings_of(profile, run, record).version
    release = Release(cluster.json.get("initialClusterVersion") if pinned else None)
    body = request_body(world, profile, run, record, release)
    # In a run that has been updated, the pools that came with the cluster have records too.
    inline = () if run.updated else body.get("nodePools", ())
    expectation = expectation_of(
        {**body, "nodePools": [*inline, *(_declared(profile, run, one) for one in pools)]},
        zones=cluster.zones,
        workloads=readiness.workloads,
        verify=readiness.verify,
        after_setup=after_setup,
    )
    others = {one.name for one in run.pools_of(record)} - {one.name for one in pools}
    expectation = replace(expectation, ignored_pools=frozenset(others))

    def is_reconciling() -> bool:
        fresh = read_own(world, run, record)
        return fresh is not None and fresh.reconciling_apart_from(expectation.ignored_pools)

    with world.connect_kube(*server) as kube:
        health.await_ready(
            kube,
            replace(expectation, namespaces=()) if all_namespaces else expectation,
            timeout=min(timeout, readiness.timeout),
            poll=run.timing.poll,
            passes=passes,
            calm_passes=calm_passes,
            sleep=sleep,
            clock=world.runtime.now,
            is_reconciling=is_reconciling,
            wait_for_gke_until=wait_for_gke_until,
            on_progress=partial(say, "progress"),
            on_warning=partial(say, "warning"),
        )


def check_pools(
    world: World,
    run: RunRecord,
    records: Sequence[PoolRecord],
    cluster: GkeCluster,
    profile: Profile,
    *,
    say: Callable[[EventKind, str], None],
    sleep: Callable[[float], None],
    timeout: float = math.inf,
    after_setup: bool = False,
) -> None:
    """Return once these pools' nodes and the system pods on them are ready.

    The rest of the cluster is not judged, and GKE's operations on it are not waited for.
    """
    readiness, server = profile.readiness, cluster.api_server
    if not (readiness and server):
        return
    expectation = _of_pools(run, records, cluster, profile, readiness, after_setup=after_setup)
    if expectation.starts_empty:
        # Only pending pods fetch the nodes of such pools, as of one with `flex_start`.
        return
    within = min(timeout, readiness.timeout)
    _await_pools(world, run, cluster, server, expectation, within, _CALM_PASSES, say, sleep)


def _await_pools(
    world: World,
    run: RunRecord,
    cluster: GkeCluster,
    server: tuple[str, str | None],
    expectation: health.Expectation,
    timeout: float,
    calm_passes: int,
    say: Callable[[EventKind, str], None],
    sleep: Callable[[float], None],
) -> None:
    def is_reconciling() -> bool:
        # GKE may take the API server away to resize it for the new nodes.
        fresh = world.gke(run.timing.poll).cluster(cluster.address)
        return fresh is not None and fresh.status == "RECONCILING"

    with world.connect_kube(*server) as kube:
        health.await_ready(
            kube,
            expectation,
            timeout=timeout,
            poll=run.timing.poll,
            calm_passes=calm_passes,
            sleep=sleep,
            clock=world.runtime.now,
            is_reconciling=is_reconciling,
            wait_for_gke_until=None,
            on_progress=partial(say, "progress"),
            on_warning=partial(say, "warning"),
        )


def _declared(profile: Profile, run: RunRecord, record: PoolRecord) -> Json:
    """Return the pool's request, with GKE's word for its version if the spec asks for one.

    The request has the control plane's version, which may have been upgraded since.
    """
    body = pool_request_body(profile, run, record)
    pinned = settings_of(profile, run, record).version
    return {**body, "version": record.version if pinned else None}


def _of_pools(
    run: RunRecord,
    records: Sequence[PoolRecord],
    cluster: GkeCluster,
    profile: Profile,
    readiness: Readiness,
    *,
    after_setup: bool,
) -> health.Expectation:
    if not records:
        return health.Expectation(("kube-system",), pools=(), only_pools=True)
    declared = {
        "defaultMaxPodsConstraint": cluster.json.get("defaultMaxPodsConstraint"),
        "nodePools": [_declared(profile, run, record) for record in records],
    }
    expectation = expectation_of(
        declared,
        zones=cluster.zones,
        workloads=readiness.workloads,
        verify=readiness.verify,
        after_setup=after_setup,
        # The autoscaler may have shrunk an older pool, but a new one must show all its nodes.
        just_created=all(record.ready_at is None for record in records),
    )
    return replace(expectation, only_pools=True)
