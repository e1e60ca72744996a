"""Waits, on the caller's thread, until one cluster is what its profile asked for."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from provisioner import health
from provisioner.engine.world import World
from provisioner.gke.resources import GkeCluster
from provisioner.health.readiness import STEADY_POLLS
from provisioner.resources.cluster.expectation import expectation_of
from provisioner.resources.cluster.kind import read_own
from provisioner.resources.cluster.request import request_body, settings_of
from provisioner.results import EventKind
from provisioner.spec import Profile, Release
from provisioner.state.records import ClusterRecord, RunRecord


def check_cluster(
    world: World,
    run: RunRecord,
    record: ClusterRecord,
    cluster: GkeCluster,
    profile: Profile,
    *,
    say: Callable[[EventKind, str], None],
    sleep: Callable[[float], None],
    timeout: float = math.inf,
    passes: int = STEADY_POLLS,
    all_namespaces: bool = False,
    after_setup: bool = False,
    wait_for_gke_until: float = math.inf,
) -> None:
    """Return once the cluster is ready, or raise `NotReadyError`. It changes and stores nothing.

    `timeout` can only shorten the profile's own. `sleep` may raise to end the wait.
    """
    readiness, server = profile.readiness, cluster.api_server
    if not (readiness and server):
        return
    # GKE reports the version that the create asked for, which a resumed run cannot know.
    pinned = settings_of(profile, run, record).version
    release = Release(cluster.json.get("initialClusterVersion") if pinned else None)
    expectation = expectation_of(
        request_body(world, profile, run, record, release),
        zones=cluster.zones,
        workloads=readiness.workloads,
        verify=readiness.verify,
        after_setup=after_setup,
    )

    def is_reconciling() -> bool:
        fresh = read_own(world, run, record)
        return fresh is not None and fresh.status == "RECONCILING"

    with world.connect_kube(*server) as kube:
        health.await_ready(
            kube,
            replace(expectation, namespaces=()) if all_namespaces else expectation,
            timeout=min(timeout, readiness.timeout),
            poll=run.timing.poll,
            passes=passes,
            sleep=sleep,
            clock=world.runtime.now,
            is_reconciling=is_reconciling,
            wait_for_gke_until=wait_for_gke_until,
            on_progress=partial(say, "progress"),
            on_warning=partial(say, "warning"),
        )
