"""Leases over real HTTP, through the command and the library."""

import json
import os
import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import provisioner
from provisioner.resources.lease import http


@pytest.fixture
def leased(cloud, write_spec):
    def leased(**keys):
        boskos = {"url": "${PROVISION_ENDPOINT}/boskos", **keys}
        write_spec(top={"project": None, "boskos": boskos})

    leased()
    return leased


def states(cloud):
    return [one.state for one in cloud.boskos_projects()]


def test_run_tells_its_command_the_project_and_reports_the_lease(cloud, leased, provision):
    script = 'test "$GKE_CLUSTER_PROJECTS" = leased-1'
    run = provision("run", "spec.yaml", "--json", "--", "sh", "-c", script)
    assert (run.code, run.json["lease"]["state"], states(cloud)[0]) == (0, "released", "dirty")
    assert "provision down" not in run.err
    metadata = json.loads(Path(".provision/artifacts/metadata.json").read_text())
    assert metadata["boskos-owner"] == run.json["lease"]["owner"]
    assert "Project leased-1 was released to Boskos" in provision("status").out


@pytest.mark.parametrize(
    "arguments",
    [
        ["up", "spec.yaml"],
        ["run", "spec.yaml", "--keep", "on-failure", "--", "true"],
        ["run", "spec.yaml", "--project", "mine", "--", "true"],
    ],
)
def test_what_a_lease_cannot_serve_is_refused(cloud, leased, provision, arguments):
    assert (provision(*arguments).code, cloud.requests) == (2, [])


def test_a_dry_run_leases_nothing(cloud, leased, provision):
    run = provision("up", "spec.yaml", "--dry-run")
    assert (run.code, cloud.requests) == (0, [])
    assert "/v1/projects/LEASED-PROJECT/" in run.out


@pytest.mark.slow
def test_a_server_that_drips_is_given_up_on_and_run_exits_with_125(cloud, leased, provision):
    leased(wait="0.1s")
    cloud.fault("boskos.*", kind="drip")
    run = provision("run", "spec.yaml", "--json", "--", "true")
    assert (run.code, run.json["error"]["class"]) == (125, "timeout")


@pytest.mark.slow
@pytest.mark.parametrize("on_sigterm", ["", "exit 0"])
def test_a_lost_lease_stops_the_command_and_fails_its_test(cloud, leased, launch, on_sigterm):
    script = f"trap '{on_sigterm}' TERM; touch testing; sleep 600"
    job = launch("run", "spec.yaml", "--", "sh", "-c", script)
    job.until(Path("testing").exists)
    cloud.set_boskos_project("leased-1", "busy", "another")
    run = job.finish()
    assert (run.code, states(cloud)[0]) == (125, "busy")
    assert "error: The lease of leased-1 is lost" in run.err
    report = Path(".provision/artifacts/junit_runner.xml").read_text()
    assert re.search(r"The command [^<]*\. The lease of leased-1 is lost", report)
    assert all(one.delete_accepted_at for one in cloud.history)


@pytest.mark.slow
def test_a_signal_releases_the_project(cloud, leased, launch):
    job = launch("run", "spec.yaml", "--", "sh", "-c", "touch testing; exec sleep 600")
    job.until(Path("testing").exists)
    job.send_signal(signal.SIGTERM)
    assert (job.finish().code, states(cloud)[0]) == (143, "dirty")


def test_a_lost_lease_fails_a_block_at_its_end(cloud, leased):
    warned = threading.Event()

    def block():
        with provisioner.clusters(
            "spec.yaml", on_event=lambda e: "is lost" in str(e) and warned.set()
        ):
            cloud.set_boskos_project("leased-1", "busy", "another")
            assert warned.wait(60)
            assert not any(one.delete_accepted_at for one in cloud.history)

    with pytest.raises(provisioner.ProvisionError, match="lease of leased-1 is lost"):
        block()
    assert all(one.delete_accepted_at for one in cloud.history)


def test_down_inside_a_block_releases_the_project(cloud, leased):
    with provisioner.clusters("spec.yaml") as run:
        provisioner.down(run.id)
        assert states(cloud)[0] == "dirty"


def test_no_credentials_are_sent_and_no_redirect_is_followed(monkeypatch):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers.get("Authorization"))
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    # As for a server in the cluster, whose requests do look at the environment.
    monkeypatch.setattr(http, "is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NETRC", os.path.abspath("netrc"))
    Path("netrc").write_text("default login me password secret\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            status, _ = http.send("POST", f"http://127.0.0.1:{server.server_port}/acquire", 60)
        finally:
            server.shutdown()
    assert (status, seen) == (307, [None])
