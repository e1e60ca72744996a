import json
import threading

import pytest

from provisioner.errors import ProvisionError
from provisioner.health import KubeError, write_bundle
from tests.support.kube_cluster import refusal
from tests.support.kube_objects import crashing, event, node, pod, requested


@pytest.fixture
def bundle(cluster, tmp_path):
    def write(**options):
        folder = tmp_path / "diagnostics" / "mesh"
        summary = write_bundle(folder, **{"title": "mesh", "kube": cluster.kube, **options})
        assert summary == folder / "summary.md"
        files = filter(lambda path: path.is_file(), folder.rglob("*"))
        return {path.relative_to(folder).as_posix(): path.read_text() for path in files}

    return write


def test_the_summary_comes_with_the_files_that_back_it_up(cluster, bundle):
    dns = crashing("dns")
    cluster.put(dns, event(dns, "Unhealthy", "Liveness probe failed"), pod("proxy"))
    cluster.put(node("b", alarms=["DiskPressure"]))
    cluster.logs |= {"dns": "starting", "dns previous": "killed", "proxy": "fine"}
    operation = {
        "error": {"message": "1 node is unhealthy"},
        "statusMessage": "1 node is unhealthy",
    }

    files = bundle(reason="not ready after 10m\n  details", gke={"operation": operation})

    assert files["summary.md"].splitlines() == [
        "# mesh",
        "",
        "not ready after 10m",
        "",
        "## GKE says",
        "",
        "- 1 node is unhealthy",
        "",
        "## Unhealthy now",
        "",
        "- pod kube-system/dns: container main is in CrashLoopBackOff (exit code 137, 6 restarts)",
        "  - warning: Unhealthy: Liveness probe failed",
        "",
        "## Suspects",
        "",
        "- DiskPressure: b.",
        "",
        "## Files",
        "",
        "[gke.json](gke.json), [nodes.txt](nodes.txt), [unhealthy.txt](unhealthy.txt),"
        " [events.txt](events.txt), [logs/](logs/)",
    ]
    assert files["nodes.txt"].startswith("b Ready ")
    assert {name: text for name, text in files.items() if name.startswith("logs/")} == {
        "logs/kube-system_dns_main.log": "starting\n",
        "logs/kube-system_dns_main.previous.log": "killed\n",
    }


def test_no_secret_gets_in_by_any_route(cluster, bundle):
    env = [{"name": "DSN", "value": "LEAK-env"}]
    db = crashing("db", env=env, args=["--key", "LEAK-arg"], message="bad LEAK-env")
    db["metadata"]["annotations"] = {"last-applied-configuration": "LEAK-annotation"}
    healthy = pod("web", env=[{"name": "KEY", "value": "LEAK-healthy"}])
    cluster.put(db, healthy, event(db, "Unhealthy", "probe said LEAK-env"))
    cluster.put(*(event(each, "Unhealthy", "LEAK-healthy") for each in (healthy, pod("gone"))))
    cluster.logs["db"] = "dsn LEAK-env\nAuthorization: Bearer LEAK-token"
    declared = requested(config={"metadata": {"startup-script": "LEAK-metadata"}})
    declared |= {"masterAuth": {"clientKey": "LEAK-key"}, "resourceLabels": {"a": "LEAK-label"}}

    files = bundle(gke={"cluster": declared, "other": "LEAK-other"})

    assert "LEAK" not in "".join(files.values())
    assert files["logs/kube-system_db_main.log"].startswith("dsn [redacted]\n")
    assert json.loads(files["gke.json"])["cluster"]["nodePools"] == requested()["nodePools"]
    assert not [path for path in cluster.requests if "secrets" in path]


@pytest.mark.slow
def test_a_huge_failure_makes_a_small_bundle(cluster, bundle):
    names = [f"web-{n}" for n in range(700)]
    cluster.put(*map(crashing, names), *(event(pod(name), "Failed", "x" * 900) for name in names))
    cluster.logs = dict.fromkeys(names, ("x" * 400 + "\n") * 200)
    files = bundle()
    assert len(files["summary.md"].splitlines()) < 40
    assert sum(map(len, files.values())) < 2_500_000


@pytest.mark.parametrize("error", [KubeError("refused", "unreachable"), ProvisionError("refused")])
def test_an_unreachable_cluster_is_noted_after_one_try(cluster, bundle, error):
    def refuse(path):
        raise error

    cluster.intercept = refuse
    summary = bundle()["summary.md"]
    assert "- The cluster at https://cluster.test is unreachable: refused" in summary
    assert "healthy" not in summary
    assert cluster.requests == ["/readyz"]


def test_a_cluster_without_an_endpoint_still_gets_gkes_side(bundle):
    pools = [{"conditions": [{"message": "out of addresses"}]}]
    files = bundle(kube=None, gke={"operation": None, "cluster": {"nodePools": pools}})
    assert "- out of addresses" in files["summary.md"]
    assert sorted(files) == ["gke.json", "summary.md"]


def test_one_refused_read_does_not_stop_the_others(cluster, bundle):
    cluster.put(crashing("dns"))
    cluster.intercept = {"/api/v1/nodes": refusal(403, "forbidden")}.get
    summary = bundle()["summary.md"]
    assert "- Could not read nodes: GET /api/v1/nodes: HTTP 403: forbidden" in summary
    assert "pod kube-system/dns" in summary


def test_a_read_that_never_returns_is_abandoned(cluster, server, bundle):
    released = threading.Event()

    def hang(path):
        released.wait()

    cluster.intercept = hang
    try:
        with server.connect() as kube:
            assert "- Stopped reading after 0.2s." in bundle(kube=kube, timeout=0.2)["summary.md"]
    finally:
        released.set()


def test_a_second_bundle_leaves_nothing_of_the_first(cluster, bundle):
    cluster.put(crashing("dns"))
    cluster.logs["dns"] = "starting"
    bundle()
    cluster.put(pod("dns"))
    assert sorted(bundle()) == ["nodes.txt", "summary.md"]


@pytest.mark.parametrize(("disk", "ready"), [("pd-standard", True), ("pd-balanced", False)])
def test_disks_are_suspected_only_when_slow_and_under_a_sick_node(cluster, bundle, disk, ready):
    cluster.put(node("b", ready=ready))
    declared = requested(config={"diskType": disk, "diskSizeGb": 50})
    assert "Slow disks" not in bundle(gke={"cluster": declared})["summary.md"]
