import pytest

from tests.support.runs import A, B


def undeleted(cloud):
    return [one.location for one in cloud.history if one.delete_accepted_at is None]


def test_the_command_gets_its_arguments_as_typed_and_the_tester_environment(cloud, provision):
    script = 'printf "%s|" "$@" "$GKE_CLUSTER_LOCATIONS"; test -f "$KUBECONFIG" -a -d "$ARTIFACTS"'
    run = provision("run", "spec.yaml", "--", "sh", "-c", script, "sh", "--json", "a b", "$X", "--")
    assert (run.code, run.out, undeleted(cloud)) == (0, f"--json|a b|$X|--|{A}|", [])


@pytest.mark.parametrize(
    ("keep", "status", "left"),
    [("never", 3, []), ("on-failure", 0, []), ("on-failure", 3, [A]), ("always", 0, [A])],
)
def test_the_status_is_the_command_s(cloud, provision, keep, status, left):
    run = provision("run", "spec.yaml", "--keep", keep, "--", "sh", "-c", f"exit {status}")
    assert (run.code, undeleted(cloud)) == (status, left)


def test_a_failed_provision_never_runs_the_command(cloud, provision):
    cloud.stockout("*")
    run = provision("run", "spec.yaml", "--", "echo", "ran")
    assert (run.code, run.out) == (125, "")


@pytest.mark.parametrize(("command", "code"), [("true", 125), ("false", 1)])
def test_a_failed_teardown_fails_a_green_command(cloud, provision, command, code):
    cloud.fault("clusters.delete", status=403)
    assert provision("run", "spec.yaml", "--", command).code == code


@pytest.mark.slow
def test_a_stuck_loser_neither_stalls_nor_fails_a_green_command(cloud, provision):
    cloud.stockout(A, slow=True)
    run = provision("run", "spec.yaml", "--json", "--", "echo", "not JSON")
    assert (run.code, [c["location"] for c in run.json["pending_cleanup"]]) == (0, [A])
    assert [attempt["location"] for attempt in run.json["attempts"]] == [A, B]


def test_a_missing_command_creates_nothing(cloud, provision):
    assert (provision("run", "spec.yaml", "--", "no-such-program").code, cloud.history) == (127, [])


def test_run_does_not_take_over_a_run_that_is_up(cloud, provision):
    provision("up", "spec.yaml", "--run-id", "job")
    assert provision("run", "spec.yaml", "--run-id", "job", "--", "true").code == 2
    assert undeleted(cloud) == [A]
