import itertools

import pytest

from provisioner.health import Expectation, Kube, KubeError
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_cluster import refusal
from tests.support.kube_objects import crashing, event, node, pod, requested


def failing(fault):
    def intercept(path):
        raise KubeError("it broke", fault)

    return intercept


def test_a_healthy_cluster_is_ready_after_three_polls(cluster):
    assert cluster.wait() == 10


@pytest.mark.parametrize("timeout", [0, 3, 7])
def test_a_timeout_shorter_than_three_polls_passes_a_healthy_cluster(cluster, timeout):
    assert cluster.wait(timeout=timeout) == timeout


def test_a_relapse_starts_the_count_again(cluster):
    cluster.at(10, node("a", ready=False))
    cluster.at(15, node("a"))
    assert cluster.wait() == 25


def test_a_flapping_node_fails_although_it_is_ready_at_the_deadline(cluster):
    for moment in range(5, 61, 5):
        cluster.at(moment, node("a", ready=moment % 10 == 0))
    assert str(cluster.failure(timeout=60)).splitlines()[0] == (
        "healthy now but not steady after 1m:"
        " node a: NotReady (KubeletNotReady: PLEG is not healthy)"
    )


def test_a_pod_that_restarts_between_polls_is_not_steady(cluster):
    cluster.put(pod("dns"))
    for restarts in range(1, 5):
        cluster.at(5 * restarts, pod("dns", restarts=restarts, exit_code=2))
    assert "main has restarted (exit code 2, 4 restarts)" in str(cluster.failure(timeout=20))


def test_progress_is_reported_only_when_it_changes(cluster):
    cluster.put(pod("dns", waiting="ContainerCreating"), node("b", ready=False))
    cluster.at(20, node("b"))
    cluster.at(40, pod("dns"))
    progress = []
    cluster.wait(on_progress=progress.append)
    assert progress == [
        "waiting for node b: NotReady (KubeletNotReady: PLEG is not healthy), and 1 more pod",
        "waiting for pod kube-system/dns: container main is in ContainerCreating",
        "healthy; checking that it stays so",
    ]


def test_an_exception_from_sleep_cancels_the_wait(cluster):
    def cancel(seconds):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        cluster.wait(sleep=cancel)


def test_the_default_service_account_is_awaited(cluster):
    cluster.named.remove("default")
    assert "serviceaccount default/default: does not exist yet" in str(cluster.failure())


def test_a_failing_readyz_check_is_named(cluster):
    body = b"[+]ping ok\n[-]etcd failed: reason withheld\n"
    cluster.intercept = {"/readyz": (500, body)}.get
    assert str(cluster.failure()).splitlines()[0] == (
        "not ready after 10m: control plane: GET /readyz: HTTP 500: [-]etcd failed: reason withheld"
    )


def test_a_hidden_readyz_is_no_obstacle(cluster):
    cluster.intercept = {"/readyz": refusal(403, "forbidden")}.get
    assert cluster.wait() == 10


@pytest.mark.parametrize(
    "reply", [refusal(503, "busy"), refusal(429, "slow down"), (200, b"<html>"), (200, b"[]")]
)
def test_api_errors_are_ridden_out(cluster, reply):
    cluster.intercept = lambda path: reply if cluster.now < 200 else None
    assert cluster.wait() == 210


def test_a_server_that_drops_every_other_request_still_gets_judged(cluster):
    turns = itertools.cycle([failing("dropped"), lambda path: None])
    cluster.intercept = lambda path: next(turns)(path)
    assert cluster.wait() == 10


@pytest.mark.parametrize(
    ("fault", "error_class", "waited"),
    [
        ("unreachable", "network", 60),
        ("untrusted", "network", 60),
        ("credentials", "permission", 60),
        ("dropped", "bringup", 600),
        ("slow", "bringup", 600),
    ],
)
def test_only_a_server_that_was_reached_is_blamed(cluster, fault, error_class, waited):
    cluster.intercept = failing(fault)
    error = cluster.failure(is_reconciling=lambda: False)
    assert (error.error_class, cluster.now) == (error_class, waited)


def test_a_short_timeout_does_not_turn_no_connection_into_a_bringup_error(cluster):
    cluster.intercept = failing("unreachable")
    assert cluster.failure(timeout=7).error_class == "network"


def test_a_server_that_goes_away_is_blamed_rather_than_what_it_last_said(cluster):
    cluster.put(pod("dns", ready=False))
    cluster.intercept = lambda path: failing("unreachable")(path) if cluster.now else None
    error = cluster.failure()
    assert error.error_class == "bringup"
    assert str(error) == (
        "not ready after 10m: the API server failed 120 of 121 polls, the last with: it broke"
    )


def test_earlier_api_errors_are_mentioned_with_a_failure(cluster):
    cluster.put(pod("dns", ready=False))
    cluster.intercept = lambda path: refusal(504, "timeout") if cluster.now < 50 else None
    assert str(cluster.failure()).endswith("\n  Also, the API server failed 10 of 121 polls.")


@pytest.mark.parametrize("status", [401, 403])
def test_a_lasting_refusal_names_the_role_to_grant(cluster, status):
    cluster.intercept = {"/api/v1/nodes": refusal(status, "nodes is forbidden")}.get
    error = cluster.failure()
    assert (error.error_class, cluster.now) == ("permission", 60)
    assert "nodes is forbidden" in str(error)
    assert "roles/container.developer" in str(error)


def test_a_refusal_that_passes_is_ridden_out(cluster):
    cluster.intercept = lambda path: refusal(401, "Unauthorized") if cluster.now < 30 else None
    assert cluster.wait() == 40


def test_stopping_early_names_what_cannot_heal_and_counts_the_rest(cluster):
    cluster.put(pod("typo", waiting="InvalidImageName"), pod("slow", ready=False))
    culprit = "pod kube-system/typo: container main is in InvalidImageName (image shop/app:1)"
    assert str(cluster.failure()).splitlines() == [
        f"cannot become ready: {culprit}",
        f"  {culprit}",
        "  Still waiting for 1 other.",
    ]
    assert cluster.now == 0


@pytest.mark.parametrize(
    ("sick", "waited"),
    [
        (pod("x", waiting="ErrImagePull", message="shop/app:1: not found"), 60),
        (pod("x", waiting="ImagePullBackOff", message="i/o timeout"), 600),
        (crashing("x", restarts=5), 60),
        (crashing("x", restarts=2), 600),
        (pod("x", phase="Failed", exit_code=1), 0),
    ],
)
def test_patience_depends_on_the_chance_of_healing(cluster, sick, waited):
    cluster.put(sick)
    assert (cluster.failure().error_class, cluster.now) == ("bringup", waited)


def test_a_crash_loop_that_ends_is_forgiven(cluster):
    cluster.put(crashing("dns"))
    cluster.at(30, pod("dns", restarts=7))
    assert cluster.wait() == 45


def test_a_long_list_of_problems_is_cut_with_the_worst_first(cluster):
    cluster.put(*(pod(f"slow-{n}", ready=False) for n in range(30)), crashing("worst"))
    lines = str(cluster.failure(timeout=0)).splitlines()
    assert lines[0].startswith("not ready after 0s: pod kube-system/worst:")
    assert lines[0].endswith("(and 30 more)")
    assert lines[11:] == ["  ... and 21 more"]


def test_a_failure_shows_neither_environment_values_nor_terminal_controls(cluster):
    cluster.put(crashing("db", env=[{"name": "DSN", "value": "s3cr3t-dsn"}], message="\x1b[2Jboom"))
    cluster.logs["db"] = "\x1b[31mdialing s3cr3t-dsn\x07"
    assert str(cluster.failure()).splitlines()[2:] == [
        "    main: boom",
        "    log of main:",
        "      | dialing [redacted]",
    ]


@pytest.mark.parametrize("reason", ["Unhealthy", "FailedPostStartHook"])
def test_a_containers_output_stays_out_of_the_first_line(cluster, reason):
    cluster.put(crashing("db"), event(pod("db"), reason, "It failed: customer data"))
    first_line, _, details = str(cluster.failure()).partition("\n")
    assert "customer data" not in first_line
    assert "customer data" in details


def test_a_back_off_is_mentioned_once(cluster):
    message = "Back-off restarting failed container main"
    cluster.put(crashing("db", message=message), event(pod("db"), "BackOff", message))
    assert str(cluster.failure()).count(message) == 1


def test_up_looks_only_at_kube_system(cluster):
    cluster.put(crashing("app", "default"))
    assert cluster.wait(expectation_of(requested(), zones=1)) == 10


def test_workloads_can_be_left_out(cluster):
    cluster.put(crashing("dns"))
    assert cluster.wait(expectation_of(requested(), zones=1, workloads=False)) == 10


def test_a_narrowed_wait_reads_nothing_outside_its_namespace(cluster):
    cluster.put(node("a", ready=False), crashing("dns"), pod("web", "shop"))
    cluster.wait(Expectation(["shop"]))
    assert {path for path in cluster.requests if "/namespaces/shop/" not in path} == {"/readyz"}


def away_until(cluster, moment):
    cluster.intercept = lambda path: failing("unreachable")(path) if cluster.now < moment else None


def test_without_gke_to_ask_a_refused_connection_is_tried_until_the_timeout(cluster):
    away_until(cluster, 1000)
    assert (cluster.failure(timeout=120, poll=1).error_class, cluster.now) == ("network", 120)


def test_a_control_plane_may_come_back_a_little_after_gke_has_finished(cluster):
    away_until(cluster, 130)
    assert cluster.wait(is_reconciling=lambda: cluster.now < 100) == 140


def test_a_control_plane_that_reconciles_for_ever_is_gkes_fault(cluster):
    away_until(cluster, 1000)
    error = cluster.failure(is_reconciling=lambda: True)
    assert (error.error_class, cluster.now) == ("bringup", 600)
    assert "GKE is still reconciling the cluster" in str(error)


def stall(cluster, since):
    """Make each request from then on use up its timeout."""

    def transport(path, timeout):
        if cluster.now < since:
            return cluster.respond(path)
        cluster.now += timeout
        raise KubeError("it timed out", "slow")

    cluster.kube = Kube("https://cluster.test", transport)


@pytest.mark.parametrize("since", [0, 5, 20])
def test_a_stalled_server_cannot_hold_the_wait_past_its_timeout(cluster, since):
    cluster.put(crashing("dns", restarts=1))
    stall(cluster, since)
    assert cluster.failure(timeout=20).error_class == "bringup"
    assert 20 <= cluster.now <= 22


def test_a_survey_that_the_timeout_cuts_short_does_not_fail_a_healthy_cluster(cluster):
    stall(cluster, 7)
    assert cluster.wait(timeout=7) == 8


def test_one_good_poll_does_not_pass_a_server_that_then_stalls(cluster):
    stall(cluster, 5)
    assert "the API server failed 1 of 2 polls" in str(cluster.failure(timeout=15))


def test_a_healthy_cluster_waits_for_an_operation_of_gkes(cluster):
    said = []
    assert cluster.wait(is_reconciling=lambda: cluster.now < 100, on_progress=said.append) == 100
    assert said[1:] == ["healthy; waiting for GKE to finish an operation on the cluster"]


@pytest.mark.parametrize(("limits", "waited"), [({}, 600), ({"wait_for_gke_until": 50}, 50)])
def test_an_operation_that_outlasts_the_wait_is_a_warning(cluster, limits, waited):
    warnings = []
    assert cluster.wait(is_reconciling=lambda: True, on_warning=warnings.append, **limits) == waited
    [warning] = warnings
    assert warning.startswith("the cluster is healthy, but GKE is still running an operation")


def test_the_extra_node_of_an_upgrade_is_no_mismatch(cluster):
    cluster.at(200, {**node("b"), "spec": {"unschedulable": True}})
    expectation = expectation_of(requested(1), zones=1)
    assert cluster.wait(expectation, is_reconciling=lambda: cluster.now < 200) == 210


def test_a_lost_etcd_is_named_although_every_other_read_hangs(cluster):
    body = b"[+]ping ok\n[-]etcd failed: reason withheld\n"
    cluster.intercept = lambda path: (500, body) if path == "/readyz" else failing("slow")(path)
    assert str(cluster.failure()).splitlines()[0].endswith("[-]etcd failed: reason withheld")


@pytest.mark.parametrize("length", [30, 3000])
def test_a_long_line_keeps_the_cause_at_its_end(cluster, length):
    line = "starting: " * length + "no such host"
    cluster.put(crashing("db", message=line), event(pod("db"), "Failed", f"again {line}"))
    cluster.logs["db"] = line
    ends = [each.endswith("no such host") for each in str(cluster.failure()).splitlines()]
    assert ends == [True, False, True, True, False, True]


def test_a_refused_connection_is_not_blamed_on_a_firewall(cluster):
    def refuse(path):
        raise KubeError("[Errno 111] Connection refused", "unreachable")

    cluster.intercept = refuse
    assert "Connection refused. Nothing listens there." in str(cluster.failure())
