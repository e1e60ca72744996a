import pytest

pytestmark = pytest.mark.slow


def test_a_session_deletes_its_owners_expired_cluster(suite, monkeypatch):
    monkeypatch.setenv("PROVISION_OWNER", "nightly")
    own = {"run": "old", "token": "0" * 32, "expires": "1", "owner": "nightly"}
    labels = {f"provision-{key}": value for key, value in own.items()}
    suite.cloud.add_cluster("demo", "us-central1-b", "old-000000", labels=labels)
    suite.tests("def test_it(gke_cluster): hold()")
    session = suite.start()
    suite.held()
    suite.until(lambda: "old-000000" not in suite.standing())
    open("released", "w").close()
    assert session.wait(120) == 0


@pytest.mark.parametrize("option", ["--provision-spec=", "--provision-scenario="])
def test_an_empty_option_is_refused(suite, option):
    suite.tests("def test_it(gke_cluster): pass")
    assert (suite.run(option), suite.calls("create")) == (4, 0)
    assert "is empty. Is a shell variable unset?" in suite.output
