from dataclasses import replace

import pytest

from provisioner.errors import UsageError
from provisioner.health import Expectation
from provisioner.health.checks.expectation import parse_selector
from provisioner.health.checks.survey import Survey
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_cluster import FakeCluster
from tests.support.kube_objects import POOL, crashing, node, pod, requested, unscheduled, workload

TAINT = {"key": "agent-not-ready", "value": "true", "effect": "NoExecute"}
OTHER_TAINT = {"key": "dedicated", "effect": "NoSchedule"}
TAINTED = expectation_of(requested(config={"taints": [{**TAINT, "effect": "NO_EXECUTE"}]}), zones=1)
FAILED = [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]


def problems(*objects, expectation=None, base=None):
    base = (node("a"), pod("kube-proxy")) if base is None else base
    survey = Survey(FakeCluster(*base, *objects).kube, expectation or Expectation())
    survey.take()
    return [problem.headline for problem in survey.problems]


def test_finished_replaced_and_departing_pods_are_ignored():
    departing = crashing("old")
    departing["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    done = pod("done", phase="Succeeded", exit_code=0)
    evicted = pod("evicted", phase="Failed", exit_code=137, owner="ReplicaSet/web-5d8f")
    assert problems(departing, done, evicted) == []


def test_a_failing_init_container_is_blamed_and_not_those_behind_it():
    blocked = pod("web", waiting="PodInitializing", phase="Pending")
    [status] = crashing("web")["status"]["containerStatuses"]
    blocked["status"]["initContainerStatuses"] = [{**status, "name": "migrate"}]
    assert problems(blocked) == [
        "pod kube-system/web: container migrate is in CrashLoopBackOff (exit code 137, 6 restarts)"
    ]


def test_a_pod_with_no_status_yet_is_pending():
    assert problems({**pod("new"), "status": {}}) == ["pod kube-system/new: Pending"]


def test_a_broken_pod_is_found_on_the_last_page():
    many = [pod(f"web-{n}") for n in range(1200)]
    [found] = problems(*many, crashing("last"))
    assert found.startswith("pod kube-system/last:")


def test_a_workload_is_not_named_beside_its_own_broken_pod():
    web = workload("Deployment", "web", replicas=1, updatedReplicas=1)
    [found] = problems(web, crashing("web-5d8f-x", owner="ReplicaSet/web-5d8f"))
    assert found.startswith("pod kube-system/web-5d8f-x:")


@pytest.mark.parametrize(
    ("kind", "fields", "reason"),
    [
        ("Deployment", {"observedGeneration": 0}, "its controller has not acted on it yet"),
        ("Deployment", {"spec": {"replicas": 3}, "replicas": 1}, "1 of 3 pods created"),
        ("Deployment", {"replicas": 1}, "0 of 1 pod ready"),
        ("Deployment", {"readyReplicas": 1}, "0 of 1 pod updated"),
        ("Deployment", {"readyReplicas": 1, "updatedReplicas": 1, "availableReplicas": 1}, None),
        ("Deployment", {"spec": {"replicas": 0}}, None),
        ("DaemonSet", {"desiredNumberScheduled": 2}, "0 of 2 pods created"),
        ("DaemonSet", {"desiredNumberScheduled": 0}, None),
        (
            "StatefulSet",
            {"readyReplicas": 1, "spec": {"updateStrategy": {"type": "OnDelete"}}},
            None,
        ),
        ("Job", {}, "no pod created"),
        ("Job", {"failed": 2}, "2 pods failed so far"),
        ("Job", {"active": 1}, None),
        ("Job", {"succeeded": 1, "failed": 2}, None),
        ("Job", {"spec": {"suspend": True}}, None),
        ("Job", {"conditions": FAILED, "owner": "CronJob/nightly"}, None),
    ],
)
def test_a_workload_is_judged_by_its_status(kind, fields, reason):
    expected = [f"{kind.lower()} kube-system/x: {reason}"] if reason else []
    assert problems(workload(kind, "x", **fields)) == expected


def test_a_failed_job_shows_how_its_pod_ended(cluster):
    cluster.put(workload("Job", "migrate", conditions=FAILED))
    cluster.put(pod("migrate-x", phase="Failed", exit_code=3, owner="Job/migrate"))
    cluster.logs["migrate-x"] = "no such table"
    assert str(cluster.failure()).splitlines()[1:] == [
        "  job kube-system/migrate: failed (BackoffLimitExceeded):"
        " container main has exited (exit code 3)",
        "    log of main:",
        "      | no such table",
    ]


def test_pods_held_back_by_the_declared_taints_are_excused_with_their_workload():
    nodes = node("a", taints=[TAINT]), node("b", taints=[TAINT])
    dns = workload("Deployment", "dns", replicas=1)
    held = unscheduled("dns-5d8f-x", owner="ReplicaSet/dns-5d8f")
    assert problems(*nodes, dns, held, expectation=TAINTED) == []


def test_a_pod_that_selects_only_the_tainted_pool_is_excused():
    nodes = node("a", taints=[TAINT]), node("b", taints=[TAINT]), node("c", pool="open")
    held = unscheduled("x", nodeSelector={POOL: "default-pool"})
    assert problems(*nodes, held, expectation=TAINTED) == []


@pytest.mark.parametrize(
    ("first", "second", "spec"),
    [
        ([TAINT], [], {}),
        ([TAINT, OTHER_TAINT], [OTHER_TAINT], {}),
        ([TAINT], [TAINT], {"tolerations": [{"operator": "Exists"}]}),
        ([TAINT], [TAINT], {"nodeSelector": {"no": "such-node"}}),
    ],
    ids=["an open node", "an undeclared taint", "tolerated", "no node fits"],
)
def test_a_pod_with_another_obstacle_is_not_excused(first, second, spec):
    objects = node("a", taints=first), node("b", taints=second), unscheduled("x", **spec)
    assert problems(*objects, expectation=TAINTED) == [
        "pod kube-system/x: Unschedulable: 0/2 nodes are available"
    ]


@pytest.mark.parametrize("declared", [{"autopilot": {"enabled": True}}, requested(nodes=0)])
def test_a_cluster_that_starts_without_nodes_excuses_only_system_pods(declared):
    everywhere = replace(expectation_of(declared, zones=3), namespaces=())
    [found] = problems(
        unscheduled("dns"), unscheduled("web", "shop"), expectation=everywhere, base=()
    )
    assert found.startswith("pod shop/web:")


def test_a_missing_namespace_is_not_ready_but_an_empty_one_is():
    assert problems(expectation=Expectation(["default", "shpo"])) == [
        "namespace shpo: does not exist"
    ]


def test_one_namespace_may_be_given_as_text():
    assert Expectation("shop") == Expectation(["shop", "shop"])


def test_a_selector_that_matches_nothing_is_not_ready():
    assert problems(pod("dns"), expectation=Expectation(selector="app=wbe")) == [
        "selector app=wbe: matches no pod or workload"
    ]


def test_a_selector_finds_a_workload_by_the_pods_that_it_would_create():
    web = workload("Deployment", "web", labels={"app": "web"})
    others = workload("Deployment", "db", labels={"app": "db"}), crashing("dns")
    assert problems(web, *others, expectation=Expectation(selector="app=web")) == [
        "deployment kube-system/web: 0 of 1 pod created"
    ]


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("app=web", True),
        ("app == web, example.com/tier", True),
        ("app!=web", False),
        ("zone!=a", True),
        ("!app", False),
        ("app in (db, web),!zone", True),
        ("app notin (db,web)", False),
        ("zone=", False),
    ],
)
def test_selectors_follow_kubernetes(selector, matches):
    labels = {"app": "web", "example.com/tier": "front"}
    assert all(part.met_by(labels) for part in parse_selector(selector)) is matches


@pytest.mark.parametrize("selector", ["app=web,", "app in web", "=web", "app: web"])
def test_a_malformed_selector_is_a_usage_error(selector):
    with pytest.raises(UsageError, match="is not a label selector"):
        Expectation(selector=selector)
