"""With neither `--up` nor `--down`, `--cluster-name` names a cluster to test on."""

import pytest

pytestmark = pytest.mark.slow

TESTER = "--test=exec -- sh -c 'test -s $KUBECONFIG && echo on $GKE_CLUSTER_NAMES.'"


@pytest.mark.parametrize("where", ["--zone us-central1-a", ""])
def test_the_tester_gets_the_named_cluster_which_is_only_read(start, cloud, where):
    cloud.add_cluster("ci-project", "us-central1-a", "theirs")
    said = start(f"--project ci-project {where} --cluster-name=theirs {TESTER}").finish(0)
    assert "on theirs." in said
    assert {one.call for one in cloud.requests if one.call.startswith(("clusters", "nodeP"))} <= {
        "clusters.get",
        "clusters.list",
    }


@pytest.mark.parametrize("where", ["--zone us-central1-a", ""])
def test_a_cluster_that_is_missing_is_named_and_no_tester_runs(start, where):
    said = start(f"--project ci-project {where} --cluster-name=theirs {TESTER}").finish(1)
    assert "There is no cluster theirs" in said
    assert "on theirs." not in said


def test_a_later_down_leaves_it(start, cloud):
    theirs = cloud.add_cluster("ci-project", "us-central1-a", "theirs")
    named = "--project ci-project --zone us-central1-a --cluster-name=theirs"
    start(f"{named} {TESTER}").finish(0)
    assert "no run of provision made it" in start(f"{named} --down").finish(1)
    assert theirs.delete_accepted_at is None
