"""Which runs a `--down` in a call of its own deletes."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

US = "--project ci-project --zone us-central1-a"
EUROPE = "--project ci-project --zone europe-west1-b"


@pytest.fixture
def call(start, monkeypatch):
    """Run the command to its end in a folder, which has its own state and pointers."""
    top = Path.cwd()

    def call(folder, line, status=0):
        (top / folder).mkdir(exist_ok=True)
        with monkeypatch.context() as patch:
            patch.chdir(top / folder)
            return start(line).finish(status)

    return call


def locations(cloud):
    return sorted(cluster.location for cluster in cloud.clusters())


def networks(cloud):
    return {one.path for one in cloud.compute_resources() if one.collection == "networks"}


def test_without_a_ledger_only_the_run_in_the_named_location_goes(call, cloud):
    call("a", f"{US} --run-id job --network e2e --up")
    [of_a] = networks(cloud)
    assert "(us-central1-a)" in call("b", f"{EUROPE} --run-id job --down")
    assert locations(cloud) == ["us-central1-a"]

    call("b", f"{EUROPE} --run-id job --network e2e --up")
    tester = "--test=exec -- sh -c 'echo in $GKE_CLUSTER_LOCATIONS.'"
    assert "in europe-west1-b." in call("c", f"{EUROPE} --run-id job --down {tester}")
    assert (locations(cloud), networks(cloud)) == (["us-central1-a"], {of_a})


def test_two_runs_that_fit_are_both_left_unless_a_pointer_tells_them_apart(call, cloud):
    call("a", f"{US} --run-id job --up")
    [of_a] = cloud.clusters()
    call("b", f"{US} --run-id job --up")
    assert "Several runs have the id job" in call("c", f"{US} --run-id job --down", 1)
    assert len(cloud.clusters()) == 2

    shutil.rmtree("b/_artifacts")
    call("b", f"{US} --run-id job --down")
    assert [cluster.name for cluster in cloud.clusters()] == [of_a.name]


def test_legs_in_one_folder_each_find_the_ledger_in_their_own_artifacts(call, cloud):
    call("job", f"{US} --run-id job --artifacts a --up")
    call("job", f"{EUROPE} --run-id job --artifacts b --up")
    call("job", f"{US} --run-id job --artifacts a --down")
    assert locations(cloud) == ["europe-west1-b"]


def test_a_named_cluster_is_deleted_from_another_folder(call, cloud):
    call("a", f"{US} --cluster-name foo --up")
    call("b", f"{EUROPE} --cluster-name foo --down")
    assert locations(cloud) == ["us-central1-a"]
    call("b", f"{US} --cluster-name foo --down")
    assert cloud.clusters() == []
    call("b", f"{US} --cluster-name foo --down")


def test_a_name_that_two_legs_use_needs_its_location(call, cloud):
    call("a", f"{US} --cluster-name foo --up")
    call("b", f"{EUROPE} --cluster-name foo --up")
    assert "Several runs fit" in call("c", "--project ci-project --cluster-name foo --down", 1)
    call("c", f"{EUROPE} --cluster-name foo --down")
    assert locations(cloud) == ["us-central1-a"]


def test_a_named_cluster_of_another_job_is_left_and_fails_the_call(call, cloud, monkeypatch):
    call("a", f"{US} --cluster-name foo --up")
    down = f"{US} --cluster-name foo --down"
    assert "provision down --run-id kt2-" in call("other-id", f"{down} --run-id job", 1)

    call("came-second", f"{US} --cluster-name foo --up", 1)
    assert "foo in us-central1-a is not deleted" in call("came-second", down, 1)

    monkeypatch.setenv("PROVISION_OWNER", "another-job")
    assert "foo in us-central1-a is not deleted" in call("other-owner", down, 1)
    assert [cluster.status for cluster in cloud.clusters()] == ["RUNNING"]


@pytest.mark.parametrize("which", ["--cluster-name foo", "--run-id job"])
def test_a_down_that_could_not_look_fails(call, cloud, which):
    cloud.deny("container.clusters.list")
    assert "Cannot list ci-project" in call("a", f"{US} {which} --down", 1)
