import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

pytestmark = pytest.mark.slow

WHERE = "--project ci-project --zone us-central1-a"


def steps(folder="_artifacts"):
    """Return whether each step of the JUnit report passed."""
    cases = ElementTree.parse(f"{folder}/junit_runner.xml").iter("testcase")
    return [(c.get("name"), c.find("failure") is None) for c in cases if " " not in c.get("name")]


def undeleted(cloud):
    return [cluster.name for cluster in cloud.clusters() if cluster.status != "STOPPING"]


def test_a_tester_on_path_gets_kubetest2s_contract(start, cloud, program, monkeypatch):
    monkeypatch.setenv("PROW_JOB_ID", "Job.7")
    program(
        "kubetest2-tester-mine",
        'echo "$*" >> calls; [ "$1" = --help ] && exit\n'
        'env > env; IFS=:; cp $KUBECONFIG .; cp "$ARTIFACTS/metadata.json" .; exit 3',
    )
    program("note", 'echo "$*" >> calls')
    Path("out").mkdir()
    Path("out/metadata.json").write_text('{"tester-version": "old", "kept": 1}')
    start(
        f"{WHERE} --up --down --num-clusters 2 --artifacts out --rundir-in-artifacts "
        "--pre-test-cmd note,pre --post-test-cmd note,post --test mine -- --focus '$X' -- y"
    ).finish(1)

    calls = ["--help --focus $X -- y", "pre", "--focus $X -- y", "post"]
    assert Path("calls").read_text().splitlines() == calls
    env = dict(line.split("=", 1) for line in Path("env").read_text().splitlines() if "=" in line)
    run_dir = str(Path("out/_rundir/Job.7").absolute())
    assert (env["KUBETEST2_RUN_ID"], env["KUBETEST2_RUN_DIR"]) == ("Job.7", run_dir)
    assert env["PATH"].startswith(f"{run_dir}:")
    assert env["GKE_CLUSTER_LOCATIONS"] == "us-central1-a,us-central1-a"
    configs = [yaml.safe_load(Path(Path(p).name).read_text()) for p in env["KUBECONFIG"].split(":")]
    for name, config in zip(env["GKE_CLUSTER_NAMES"].split(","), configs, strict=True):
        [context], [cluster] = config["contexts"], config["clusters"]
        named = {context["name"], cluster["name"], config["users"][0]["name"]}
        assert named == {config["current-context"], *context["context"].values()}
        assert named == {f"gke_ci-project_us-central1-a_{name}"}
    assert env["CLOUDSDK_CORE_PROJECT"] == "ci-project"
    assert ElementTree.parse("out/junit_runner.xml").getroot().get("name") == "kubetest2"
    metadata = json.loads(Path("metadata.json").read_text())
    assert (metadata["kubetest-version"], metadata["kept"]) == ("v-test", 1)
    assert "tester-version" not in metadata
    names = ["Up", "PreTestCmd", "Test", "PostTestCmd", "Down"]
    assert steps("out") == [(name, name != "Test") for name in names]
    assert undeleted(cloud) == []


def test_the_commands_run_without_a_tester_and_their_variables_are_expanded(start, cloud):
    line = "--up --down --pre-test-cmd 'touch,$GKE_CLUSTER_LOCATIONS' --post-test-cmd=false"
    start(f"{WHERE} {line}").finish(1)
    assert Path("us-central1-a").exists()
    assert steps() == [("Up", True), ("PreTestCmd", True), ("PostTestCmd", False), ("Down", True)]
    assert undeleted(cloud) == []


def test_a_later_call_runs_its_commands_without_a_tester(start, cloud):
    start(f"{WHERE} --up").finish(0)
    start(f"{WHERE} --down --post-test-cmd 'touch,${{CLOUDSDK_CORE_PROJECT}}'").finish(0)
    assert Path("ci-project").exists()
    assert cloud.clusters() == []


def test_separate_calls_find_their_own_clusters_and_no_others(start, cloud):
    cloud.add_cluster("ci-project", "us-central1-a", "strangers")
    ups = [start(f"{WHERE} --up --cluster-name {name}") for name in "ab"]
    for up in ups:
        up.finish(0)
    said = start(
        f"{WHERE} --cluster-name a --test=exec -- echo 'in $GKE_CLUSTER_NAMES$NO' '\\$HOME'"
    ).finish(0)
    assert "in a $HOME\n" in said
    said = start(f"{WHERE} --down --cluster-name strangers").finish(1)
    assert "nothing is deleted by its name alone" in said
    start(f"{WHERE} --down --cluster-name a").finish(0)
    assert sorted(cluster.name for cluster in cloud.clusters()) == ["b", "strangers"]


@pytest.mark.parametrize("run_id", ["", "--run-id job"])
def test_a_later_call_leaves_a_run_in_another_project_or_location(start, cloud, run_id):
    start(f"{WHERE},us-central1-b {run_id} --up").finish(0)
    for elsewhere in (
        "--project other --zone us-central1-a",
        "--project ci-project --zone us-east1-b",
    ):
        said = start(f"{elsewhere} {run_id} --down --test=exec -- touch tested").finish(1)
        assert "began with other flags, and are left as they are" in said
        assert (len(undeleted(cloud)), Path("tested").exists()) == (1, False)
    start(f"--project ci-project --zone us-central1-b {run_id} --down").finish(0)
    assert cloud.clusters() == []


def test_a_down_without_the_names_of_its_up_names_the_run_that_it_leaves(start):
    start(f"{WHERE} --run-id job --up --cluster-name a").finish(0)
    assert "are left as they are: job-" in start(f"{WHERE} --run-id job --down").finish(0)


@pytest.mark.parametrize("fault", ["--test=missing", "--repo-root=. --test=exec -- true"])
def test_a_later_call_that_cannot_test_still_takes_the_run_down(start, cloud, fault):
    start(f"{WHERE} --up").finish(0)
    start(f"{WHERE} --down {fault}").finish(1)
    assert cloud.clusters() == []


def test_a_delete_that_fails_within_the_down_timeout_is_a_failed_step(start, cloud):
    cloud.fail_delete(message="The network is still in use.")
    said = start(f"{WHERE} --up --down --down-timeout=5s").finish(1)
    assert steps() == [("Up", True), ("Down", False)]
    assert "has accepted the deletes" not in said


def test_a_signal_in_a_later_call_still_takes_the_run_down(start, cloud):
    start(f"{WHERE} --run-id job --up").finish(0)
    call = start(f"{WHERE} --run-id job --down --test=exec -- sh -c 'touch began; sleep 300'")
    call.until(Path("began").exists)
    call.terminate()
    call.finish(128 + signal.SIGTERM)
    assert undeleted(cloud) == []


def test_a_signal_never_gives_success_although_the_tester_does(start, cloud):
    script = 'trap "exit 0" INT; touch began; while :; do sleep 0.1; done'
    call = start(f"{WHERE} --up --down --post-test-cmd touch,post --test=exec -- sh -c '{script}'")
    call.until(Path("began").exists)
    call.send_signal(signal.SIGINT)
    call.finish(128 + signal.SIGINT)
    assert undeleted(cloud) == []
    assert not Path("post").exists()


def test_a_network_that_exists_is_used_and_left(start, cloud):
    path = "projects/ci-project/global/networks/shared"
    cloud.add_compute_resource(path, {"autoCreateSubnetworks": True})
    before = [resource.path for resource in cloud.compute_resources()]
    line = "--up --down --down-timeout 10m --network shared --pre-test-cmd false"
    start(f"{WHERE} {line} --test=exec -- touch tested").finish(1)
    assert steps() == [("Up", True), ("PreTestCmd", False), ("Down", True)]
    assert not Path("tested").exists()
    assert [cluster.addresses.network for cluster in cloud.history] == [path]
    assert cloud.clusters() == []
    assert [resource.path for resource in cloud.compute_resources()] == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            f"{WHERE} --up --build --repo-root .",
            "--build: Kubernetes is not built or staged.\n  --repo",
        ),
        ("--zone us-central1-a --up", "Give --up and --down in one call"),
        (f"{WHERE} --up --test=absent", "kubetest2-tester-absent is not on PATH"),
        (f"{WHERE} --up --network ci", "Cannot tell whether the network ci exists"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_create(start, cloud, line, message):
    cloud.deny("compute.networks.get")
    assert message in start(line).finish(1)
    assert cloud.history == []
