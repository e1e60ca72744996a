import json
import shlex
import stat
import subprocess
import sys

import google.auth
import pytest
import responses
import yaml

from provisioner.errors import ProvisionError, UsageError
from provisioner.gke.credentials import Identity
from provisioner.gke.endpoint import GOOGLE, check_endpoint
from provisioner.gke.kubeconfig import write_kubeconfig
from provisioner.gke.resources import Address, GkeCluster

LOCAL = "http://127.0.0.1:1"
CLUSTER = GkeCluster(
    Address("p", "us-central1-a", "c"),
    {"endpoint": "127.0.0.1:2", "masterAuth": {"clusterCaCertificate": "Q0E="}},
)


def python(code):
    return shlex.join([sys.executable, "-c", code])


def token_for_kubectl(identity):
    stanza = identity.exec_stanza()
    printed = subprocess.check_output([stanza["command"], *stanza["args"]])
    return json.loads(printed)["status"]


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        (None, GOOGLE),
        ("container.googleapis.com", GOOGLE),
        ("http://LOCALHOST:80/", "http://localhost:80"),
        ("http://[::1]:80", "http://[::1]:80"),
    ],
)
def test_an_endpoint_has_one_spelling(given, recorded):
    assert check_endpoint(given) == recorded


@pytest.mark.parametrize(
    "given",
    [
        "http://gke.invalid",
        "http://127.0.0.1.invalid",
        "http://127.0.0.1@x.invalid",
        "ftp://x",
        "x:y",
    ],
)
def test_plain_http_is_only_for_loopback(given):
    with pytest.raises(UsageError):
        check_endpoint(given)


def test_a_local_endpoint_looks_for_no_credentials(monkeypatch):
    monkeypatch.delattr(google.auth, "default")
    identity = Identity(LOCAL)
    assert (identity.token(), identity.project, identity.principal) == ("dummy", None, None)
    assert token_for_kubectl(identity)["token"] == "dummy"


def test_missing_credentials_come_with_the_fix(monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "absent.json")
    with pytest.raises(ProvisionError, match=r"gcloud auth .* login.*--token-command") as caught:
        Identity(GOOGLE).token()
    assert caught.value.error_class == "permission"


@responses.activate
def test_default_credentials_are_refreshed_and_pinned_for_kubectl(tmp_path, monkeypatch):
    key = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    (tmp_path / "key.json").write_text(json.dumps({**key, "account": "ci@example.com"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "key.json")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("PATH", str(tmp_path))
    responses.post("https://oauth2.googleapis.com/token", json={"access_token": "t0ken"})
    identity = Identity(GOOGLE)
    assert (identity.token(), identity.principal) == ("t0ken", "ci@example.com")
    stanza = identity.exec_stanza()
    assert (stanza["command"], stanza["env"][0]["value"]) == (
        sys.executable,
        str(tmp_path / "key.json"),
    )


def test_google_s_plugin_serves_only_default_credentials(tmp_path, monkeypatch):
    (tmp_path / "gke-gcloud-auth-plugin").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Identity(GOOGLE).exec_stanza()["args"] == ["--use_application_default_credentials"]
    assert Identity(GOOGLE, "print-token").exec_stanza()["command"] == sys.executable


@pytest.mark.slow
def test_a_token_command_runs_once_and_serves_kubectl_too(tmp_path):
    identity = Identity(LOCAL, python("print('t0' + 'ken'); open('runs', 'a').write('x')"))
    assert identity.token() == identity.token() == "t0ken"
    assert (tmp_path / "runs").read_text() == "x"
    assert token_for_kubectl(identity).keys() == {"token", "expirationTimestamp"}
    assert token_for_kubectl(identity)["token"] == "t0ken"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program", "did not start"),
        (python("exit('log in first')"), "exited with 1. log in first"),
        (python("print('two words')"), "must print one token"),
    ],
)
def test_a_broken_token_command_is_explained(command, message):
    with pytest.raises(ProvisionError, match=message):
        Identity(LOCAL, command).token()


def test_a_kubeconfig_is_private_and_keeps_what_the_file_held(tmp_path):
    path = tmp_path / "config"
    path.write_text("kind: Config\ncontexts: [{name: kind, context: {}}, {name: app}]\n")
    write_kubeconfig(path, {"app": CLUSTER}, Identity(LOCAL))
    written = yaml.safe_load(path.read_text())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [one["name"] for one in written["contexts"]] == ["kind", "app.before-provision", "app"]
    assert written["clusters"][0]["cluster"]["server"] == "https://127.0.0.1:2"
    assert written["users"][0]["user"].keys() == {"exec"}


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text("up: []")
    with pytest.raises(UsageError, match="not a kubeconfig"):
        write_kubeconfig(path, {"app": CLUSTER}, Identity(LOCAL))
    assert path.read_text() == "up: []"


def test_the_dns_endpoint_uses_public_authorities():
    dns = {"dnsEndpointConfig": {"endpoint": "gke.invalid", "allowExternalTraffic": True}}
    cluster = GkeCluster(CLUSTER.address, {**CLUSTER.json, "controlPlaneEndpointsConfig": dns})
    assert cluster.api_server == ("https://gke.invalid", None)


@pytest.mark.slow
def test_a_token_is_renewed_ahead_of_need_and_a_blip_then_is_no_refusal(tmp_path):
    identity = Identity(LOCAL, python("print(open('token').read())"))
    (tmp_path / "token").write_text("first")
    assert identity.token() == "first"
    (tmp_path / "token").write_text("second")
    assert (identity.token(lasting=60), identity.token(lasting=3600)) == ("first", "second")
    (tmp_path / "token").unlink()
    with pytest.raises(ProvisionError) as caught:
        identity.token(lasting=3600)
    assert (caught.value.error_class, identity.token()) == ("transient", "second")
