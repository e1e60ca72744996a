"""The production wait against the emulator's Kubernetes API, in virtual time."""

import pytest

from provisioner.errors import NotReadyError
from provisioner.health import await_ready
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.virtual import PROJECT, Sim
from tests.support.virtual_kube import virtual_kube

A, B = "us-central1-a", "us-central1-b"


def wait(sim, cluster, **options):
    """Return how many seconds the cluster took to be ready."""
    path = f"/v1/projects/{PROJECT}/locations/{cluster.location}/clusters/{cluster.name}"
    server = f"https://{sim.cloud.handle('GET', path).body['endpoint']}"
    process = sim.new_process()
    runtime = process.runtime
    kube = virtual_kube(sim.cloud, runtime, server, away_while_reconciling=True)
    options |= {"timeout": 600, "poll": 5, "sleep": runtime.sleep, "clock": runtime.now}
    options["is_reconciling"] = lambda: cluster.status == "RECONCILING"
    expectation = expectation_of(cluster.body, zones=1)
    process.start(lambda world: await_ready(kube, expectation, **options)).wait()
    return process.ended_at - process.started_at


def test_each_cluster_answers_for_itself():
    with Sim(kubernetes={"locations": {B: {"crash_loop": True}}}) as sim:
        good, bad = (sim.cloud.add_cluster(PROJECT, zone, "app") for zone in (A, B))
        assert 10 < wait(sim, good) < 14
        with pytest.raises(NotReadyError, match="CrashLoopBackOff"):
            wait(sim, bad)


def test_one_pass_can_be_enough():
    with Sim() as sim:
        assert 0.5 < wait(sim, sim.cloud.add_cluster(PROJECT, A, "app"), passes=1) < 1.5


def test_a_control_plane_that_gke_has_taken_away_is_waited_for():
    with Sim() as sim:
        cluster = sim.cloud.add_cluster(PROJECT, A, "app")
        sim.cloud.start_maintenance(PROJECT, A, "app", "3m", "upgrade")
        assert 190 < wait(sim, cluster) < 200
