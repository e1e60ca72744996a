"""Whole jobs, with the sorts of flags that real ones give. TEST_GCLOUD gives the real gcloud."""

import os
import time
from pathlib import Path

import pytest

from tests.support import fake_gcloud

pytestmark = pytest.mark.slow

GCLOUD = os.environ.get("TEST_GCLOUD")
REGIONAL = (
    "--up --down --region=us-east1,us-central1 --network=suite --cluster-version=1.34 --v=3 "
    "--machine-type=e2-standard-4 --gcloud-extra-flags='--preemptible --logging=NONE --quiet "
    r"--monitoring=NONE' --retryable-error-patterns='.*ran dry.*,.*\d+ of \d+ nodes are late.*' "
    "--boskos-acquire-timeout-seconds=600 --boskos-heartbeat-interval-seconds=45 "
    "--rundir-in-artifacts --test=exec -- tester"
)
TWO_ZONAL = (
    "--up --down --zone us-central1-c,us-west1-a --num-nodes 1 --num-clusters 2 -v 4 "
    "--cluster-version latest --boskos-resource-type gce-project --network suite "
    "--pre-test-cmd touch,prepared --test=exec -- tester"
)


@pytest.fixture(autouse=True)
def tester(program):
    program("tester", 'echo "$GKE_CLUSTER_PROJECTS $GKE_CLUSTER_LOCATIONS" > tested')


def assert_nothing_is_left(cloud):
    made = [one for one in cloud.compute_resources(gone=True) if one.made_by == "client"]
    [network] = [one for one in made if one.collection == "networks"]
    assert network.name != "suite"
    assert {cluster.addresses.network for cluster in cloud.history} == {network.path}
    assert "0.0.0.0/0" not in str([one.body for one in made])
    # The job ends once the network's delete is accepted, and the emulator's clock runs on.
    deadline = time.monotonic() + 60
    while cloud.compute_resources() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (cloud.clusters(), cloud.compute_resources()) == ([], [])
    assert sorted(project.state for project in cloud.boskos_projects()) == ["dirty", "free"]


def test_a_regional_job_with_flags_for_gcloud_fails_over_and_leaves_nothing(
    start, cloud, monkeypatch
):
    if GCLOUD:
        monkeypatch.setenv("PATH", os.path.dirname(GCLOUD), prepend=os.pathsep)
    else:
        off = {key: {"componentConfig": {}} for key in ("loggingConfig", "monitoringConfig")}
        fake_gcloud.install(monkeypatch, fake_gcloud.recorded({"preemptible": True}, **off))
    cloud.stockout("us-east1")
    start(REGIONAL).finish(0)
    assert Path("tested").read_text() == "leased-gke us-central1\n"
    body = cloud.history[-1].body
    assert body["initialClusterVersion"].startswith("1.34.")
    assert body["nodePools"][0]["config"]["preemptible"]
    assert body["nodePools"][0]["config"]["machineType"] == "e2-standard-4"
    assert not body["loggingConfig"]["componentConfig"]
    assert_nothing_is_left(cloud)


def test_a_job_with_two_clusters_fails_over_and_leaves_nothing(start, cloud):
    cloud.stockout("us-central1-c")
    start(TWO_ZONAL).finish(0)
    assert Path("prepared").exists()
    assert Path("tested").read_text() == "leased-gce,leased-gce us-west1-a,us-west1-a\n"
    assert_nothing_is_left(cloud)
