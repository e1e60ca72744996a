from pathlib import Path

import pytest

from tests.support.runs import A, B

pytestmark = pytest.mark.slow

BRIEF = {"timeout": "1s"}
RETRY = ["stockout", "bringup"]


def note(word):
    return ["sh", "-c", f'echo "{word} $GKE_CLUSTER_CONTEXTS" >> notes; test -f "$KUBECONFIG"']


def notes():
    return Path("notes").read_text().splitlines()


def test_a_cluster_that_never_gets_ready_is_a_bring_up_error(serve, write_spec, provision):
    serve(kubernetes={"locations": {A: {"crash_loop": True}}})
    write_spec(readiness=BRIEF)
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, up.json["error"]["class"]) == (1, "bringup")
    assert "CrashLoopBackOff" in up.json["error"]["message"]
    (summary,) = Path(".provision/artifacts/diagnostics").glob("*/summary.md")
    assert "CrashLoopBackOff" in summary.read_text()
    assert provision("up", "spec.yaml", "--no-readiness").code == 0


def test_retry_on_governs_it(serve, write_spec, provision):
    serve(kubernetes={"locations": {A: {"crash_loop": True}}})
    write_spec(readiness={"timeout": "1m"}, retry_on=RETRY)
    assert provision("up", "spec.yaml", "--json").json["clusters"][0]["location"] == B


@pytest.mark.parametrize(
    ("health", "error_class", "says"),
    [({"refuse_connections": True}, "network", "connect"), ({"max_pods": 32}, "invalid", "32")],
)
def test_what_no_location_would_mend_never_fails_over(
    serve, write_spec, provision, health, error_class, says
):
    cloud = serve(kubernetes={"locations": {A: health}})
    write_spec(readiness=True, max_pods_per_node=64, retry_on=[*RETRY, "network"])
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, up.json["error"]["class"], len(cloud.history)) == (1, error_class, 1)
    assert says in up.json["error"]["message"]


def test_an_unreachable_api_server_gets_no_advice_about_the_specs_network(
    serve, write_spec, provision
):
    serve(kubernetes={"locations": {A: {"refuse_connections": True}}})
    write_spec(readiness=True)
    message = provision("up", "spec.yaml", "--json").json["error"]["message"]
    assert message.endswith("Check that the cluster is running at that address.")


def test_setup_runs_in_order_on_the_winners_only(cloud, write_spec, provision):
    write_spec(count=2, hedge_after=0, readiness=True, setup=[note("first"), note("second")])
    assert provision("up", "spec.yaml").code == 0
    for context in ("app-0", "app-1"):
        assert [line for line in notes() if context in line] == [
            f"first {context}",
            f"second {context}",
        ]


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["sh", "-c", "echo no such chart; exit 3"], "no such chart"),
        (["no-such-program"], "did not start"),
        ({"run": ["sleep", "600"], "timeout": "0.1s"}, "did not finish within 0.1s"),
    ],
)
def test_a_failed_setup_is_torn_down_and_never_fails_over(
    cloud, write_spec, provision, command, says
):
    write_spec(retry_on=RETRY, setup=[command, note("later")], teardown=[note("teardown")])
    up = provision("up", "spec.yaml")
    assert (up.code, says in up.err, notes()) == (1, True, ["teardown app"])
    assert [one.delete_accepted_at is not None for one in cloud.history] == [True]


def test_teardown_is_best_effort_and_needs_the_spec(cloud, write_spec, provision):
    write_spec(teardown=[["false"], note("teardown")])
    provision("up", "spec.yaml")
    assert (provision("down").code, Path("notes").exists()) == (0, False)
    provision("up", "spec.yaml")
    down = provision("down", "--spec", "spec.yaml")
    assert (down.code, "teardown[0] (false) exited with 1" in down.err) == (0, True)
    provision("run", "spec.yaml", "--", "true")
    assert notes() == ["teardown app"] * 2


def test_an_unreadable_spec_does_not_stop_down(cloud, provision):
    provision("up", "spec.yaml")
    assert (provision("down", "--spec", "absent.yaml").code, cloud.clusters()) == (0, [])


def test_wait_and_diagnose_work_from_a_kubeconfig(serve, provision):
    serve(kubernetes={"locations": {A: {"crash_loop": True}}})
    flags = ["--kubeconfig", provision("up", "spec.yaml", "--json").json["kubeconfig"], "--json"]
    wait = provision("wait", *flags, "--poll", "0.02s")
    assert (wait.code, wait.json["ready"], "CrashLoopBackOff" in wait.err) == (1, False, True)
    assert "CrashLoopBackOff" in Path(provision("diagnose", *flags).json["summary"]).read_text()
    assert provision("wait", "--kubeconfig", "absent").code == 2


def test_a_resume_checks_again_and_keeps_what_was_handed_over(serve, write_spec, provision):
    cloud = serve(kubernetes={"locations": {A: {"crash_loop": True}}})
    write_spec(readiness=BRIEF)
    assert provision("up", "spec.yaml", "--no-readiness").code == 0
    assert provision("up", "spec.yaml").code == 1
    assert [one.status for one in cloud.history] == ["RUNNING"]


def test_a_hanging_teardown_leaves_down_time_to_delete(cloud, write_spec, provision):
    write_spec(teardown=[["sleep", "600"]])
    provision("up", "spec.yaml")
    down = provision("down", "--spec", "spec.yaml", "--timeout", "2s", "--no-wait")
    assert (down.code, "teardown is cut short" in down.err) == (0, True)


def test_wait_needs_no_nodes_on_autopilot(cloud, provision):
    profile = "{name: app, location: us-central1, autopilot: true}"
    Path("spec.yaml").write_text(f"project: ci-project\ntiming: {{poll: 0.02s}}\nup: [{profile}]")
    kubeconfig = provision("up", "spec.yaml", "--json").json["kubeconfig"]
    wait = provision("wait", "--kubeconfig", kubeconfig, "--poll", "0.02s")
    assert (wait.code, "warning: there is no node yet for deployment" in wait.err) == (0, True)


def test_up_says_when_taints_leave_dns_pending(cloud, write_spec, provision):
    keys = {"node_taints": ["dedicated=ci:NoSchedule"], "machine_type": "g2-standard-4"}
    write_spec(readiness=True, setup=[["true"]], **keys)
    up = provision("up", "spec.yaml")
    assert (up.code, up.err.count("leave deployment kube-system/kube-dns pending")) == (0, 1)
