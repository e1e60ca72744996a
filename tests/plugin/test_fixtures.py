"""What tests get from the fixtures, and what the job gets in its artifacts."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest


@pytest.mark.slow
def test_without_xdist_clusters_fail_over_serve_the_tests_and_go(suite, monkeypatch):
    monkeypatch.setenv("ARTIFACTS", "out")
    monkeypatch.setenv("PROVISION_RUN_ID", "job-7")
    suite.cloud.stockout("us-central1-a")
    teardown = [["sh", "-c", "test -e uninstalled && touch torn-down-$GKE_CLUSTER_CONTEXTS"]]
    suite.spec(count=2, retry_locations="us-central1-b", teardown=teardown)
    Path("pytest.ini").write_text("[pytest]\nprovision_spec = spec.yaml\n")
    Path("xdist.py").write_text("raise ImportError('xdist is not installed')")
    suite.tests("""
        from kubernetes.client import CoreV1Api

        seen = []

        def namespaces(cluster):
            with cluster.api_client() as client:
                return [one.metadata.name for one in CoreV1Api(client).list_namespace().items]

        @pytest.fixture(scope="session", autouse=True)
        def installed(gke_cluster):
            yield
            pathlib.Path("uninstalled").touch()

        def test_clusters(gke_cluster, gke_clusters):
            assert [one.context for one in gke_clusters] == ["one-0", "one-1"]
            assert (gke_cluster, gke_cluster.location) == (gke_clusters[0], "us-central1-b")
            assert os.environ["KUBECONFIG"] == str(gke_cluster.kubeconfig)

        @pytest.mark.parametrize("text", ["Ünï/code_" * 20])
        def test_namespace(gke_clusters, gke_namespace, text):
            seen.append(gke_namespace)
            assert gke_namespace.startswith("test-namespace-") and len(gke_namespace) <= 63
            assert all(gke_namespace in namespaces(one) for one in gke_clusters)

        def test_it_is_removed_afterwards(gke_cluster):
            assert seen[0] not in namespaces(gke_cluster)
    """)
    assert suite.run(spec=None) == 0
    assert "3 passed" in suite.output
    assert suite.standing() == []
    assert sorted(path.name for path in Path().glob("torn-down-*")) == [
        "torn-down-one-0",
        "torn-down-one-1",
    ]
    cases = ElementTree.parse("out/junit_runner.xml").getroot()
    assert [(case.get("name"), [child.tag for child in case]) for case in cases] == [
        ("Up", []),
        ("Down", []),
        ("Up attempt 1: one in us-central1-a", ["skipped"]),
        ("Up attempt 2: one in us-central1-b", []),
    ]
    assert json.loads(Path("out/metadata.json").read_text())["gke-run-id"] == "job-7"
    assert '"attempt_won"' in Path("out/events.jsonl").read_text()


@pytest.mark.slow
def test_kept_clusters_are_reused_and_never_deleted(suite):
    suite.tests("""
        from kubernetes.client import CoreV1Api

        def test_first(gke_namespace):
            assert False

        def test_evidence(gke_cluster):
            found = CoreV1Api(gke_cluster.api_client()).list_namespace().items
            assert any(one.metadata.name.startswith("test-first-") for one in found)
    """)
    assert suite.run("--provision-keep=on-failure", "-k", "first") == 1
    [run_id] = re.findall(r"pytest --provision-reuse (\S+)", suite.output)

    assert suite.run("--provision-reuse", run_id) == 1
    assert "1 failed, 1 passed" in suite.output
    assert (suite.calls("create"), suite.calls("delete")) == (1, 0)

    assert suite.provision("down").returncode == 0
    assert suite.run("--provision-reuse", run_id, "--tb=short") == 1
    assert f"Run {run_id} is down, and only a ready run can be reused." in suite.output


@pytest.mark.slow
def test_the_emulator_option_follows_its_scenario_and_leaves_no_pointer(suite):
    Path("bad.yaml").write_text("speed: 6000\nfailures: [{location: us-central1-a}]")
    Path("spec.yaml").write_text(
        "up: [{name: one, zone: us-central1-a, retry_locations: us-central1-b}]"
    )
    suite.tests("def test_it(gke_cluster): assert gke_cluster.location == 'us-central1-b'")
    assert suite.run("--provision-scenario=bad.yaml") == 0
    assert suite.cloud.requests == []
    assert [path.name for path in Path(".provision").iterdir()] == ["artifacts"]


@pytest.mark.slow
def test_gke_emulator_takes_the_place_of_the_jobs_endpoint_state_and_reports(suite, monkeypatch):
    job = {"PROVISION_STATE": "state", "ARTIFACTS": "out", "GITHUB_ENV": "github-env"}
    for name, value in {**job, "PROVISION_TOKEN_COMMAND": "false"}.items():
        monkeypatch.setenv(name, value)
    suite.spec(retry_locations="us-central1-b")
    suite.tests("""
        import subprocess, sys, provisioner

        def test_library(gke_emulator):
            gke_emulator.stockout("us-central1-a")
            assert provisioner.up("spec.yaml").clusters[0].location == "us-central1-b"

        def test_command(gke_emulator):
            assert gke_emulator.clusters() == []
            subprocess.run([sys.executable, "-m", "provisioner", "up", "spec.yaml"], check=True)
            assert len(gke_emulator.clusters()) == 1

        def test_afterwards():
            assert os.environ["PROVISION_STATE"] == "state"
    """)
    assert suite.run(spec=None) == 0
    assert suite.cloud.requests == []
    assert not any(Path(name).exists() for name in job.values())
    assert list(Path(".provision").glob("pointers/*")) == []
