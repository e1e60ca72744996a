"""The real client against a real TLS server."""

import base64
import json
import os
import shlex
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kubernetes import client

from provisioner.errors import ProvisionError, UsageError
from provisioner.health import Kube, KubeError, api_client
from provisioner.runs.workspace import Workspace
from tests.support.kube_server import certificate_and_key, write_kubeconfig


def fault_of(kube):
    with kube, pytest.raises(KubeError) as raised:
        kube.text("/readyz")
    return raised.value.fault


def plugin(script):
    version = "client.authentication.k8s.io/v1beta1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}}


def test_importing_the_package_does_not_import_the_client():
    check = "import sys, provisioner.health; print({'kubernetes', 'urllib3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_the_token_is_asked_for_before_each_request(server):
    tokens = iter(["one", "two"])
    with server.connect(lambda *_: next(tokens)) as kube:
        assert [kube.text("/readyz"), kube.text("/readyz")] == ["ok", "ok"]
    assert server.authorizations == ["Bearer one", "Bearer two"]


@pytest.mark.parametrize(("error_class", "retried"), [("transient", True), ("permission", False)])
def test_only_a_passing_token_error_is_left_to_the_wait(server, error_class, retried):
    def token(rejected, timeout):
        raise ProvisionError("no luck today", error_class)

    with server.connect(token) as kube, pytest.raises(ProvisionError, match="no luck") as raised:
        kube.text("/readyz")
    assert isinstance(raised.value, KubeError) is retried


def test_many_threads_can_connect_at_once(server):
    def read(_):
        with server.connect() as kube:
            return kube.text("/readyz")

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(read, range(32))) == ["ok"] * 32


def test_a_refused_connection_is_a_network_error_without_log_noise(cluster, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        with Kube.connect(url, None, lambda *_: "dummy") as cluster.kube:
            error = cluster.failure()
    assert error.error_class == "network"
    assert str(error).startswith(f"cannot connect to {url}: ")
    assert "refused" in str(error)
    assert caplog.records == []


def test_a_handshake_that_hangs_is_a_connection_made():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kube = Kube.connect(
            f"https://127.0.0.1:{silent.getsockname()[1]}", None, lambda *_: "dummy"
        )
        assert fault_of(kube.within(60, per_request=0.1)) == "slow"


@pytest.mark.parametrize(
    "ca_data", [None, base64.b64encode(certificate_and_key()[0]).decode()], ids=["public", "other"]
)
def test_a_server_signed_by_another_ca_gets_no_token(server, ca_data):
    assert fault_of(Kube.connect(server.url, ca_data, lambda *_: "dummy")) == "untrusted"
    assert server.authorizations == []


def test_loopback_is_never_proxied(server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:3128")
    with server.connect() as kube:
        assert kube.text("/readyz") == "ok"


def test_other_hosts_use_the_environments_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:3128")
    path = write_kubeconfig(tmp_path / "config", {"server": "https://cluster.test"}, {})
    assert api_client(path).configuration.proxy == "http://proxy.test:3128"


def test_client_certificates_work(server, tmp_path):
    server.tls.verify_mode = ssl.CERT_REQUIRED
    user = {"client-certificate-data": server.ca_data, "client-key-data": server.key_data}
    with Kube.from_kubeconfig(write_kubeconfig(tmp_path / "config", server.entry, user)) as kube:
        assert kube.text("/readyz") == "ok"


def test_exec_credentials_work_and_change_neither_the_file_nor_the_default(server, tmp_path):
    reply = {"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential"}
    user = plugin(f"print({json.dumps({**reply, 'status': {'token': 'minted'}})!r})")
    path = write_kubeconfig(tmp_path / "config", server.entry, user)
    before = path.read_bytes()
    with Kube.from_kubeconfig(path) as kube:
        kube.text("/readyz")
    assert server.authorizations == ["Bearer minted"]
    assert path.read_bytes() == before
    assert client.Configuration.get_default_copy().host != server.url


def test_a_failing_credential_plugin_is_reported_in_its_own_words(server, tmp_path):
    path = write_kubeconfig(tmp_path / "config", server.entry, plugin("exit('log in first')"))
    with pytest.raises(ProvisionError, match=r"credential plugin failed: .*log in first") as raised:
        Kube.from_kubeconfig(path)
    assert raised.value.error_class == "permission"


def test_a_list_of_kubeconfigs_is_merged_as_kubectl_does(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    for name in ("one", "two"):
        write_kubeconfig(tmp_path / name, {"server": f"https://{name}.test"}, {}, context=name)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["absent", "empty", "one", "two"]))
    assert Kube.from_kubeconfig().server == "https://one.test"
    assert Kube.from_kubeconfig(context="two").server == "https://two.test"


def test_the_home_kubeconfig_is_the_last_resort():
    (Path.home() / ".kube").mkdir()
    write_kubeconfig(Path.home() / ".kube" / "config", {"server": "https://home.test"}, {})
    assert Kube.from_kubeconfig().server == "https://home.test"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "config: no such kubeconfig"),
        ("", "config: no current context. It has no contexts."),
        ("a: [", "config: not a usable kubeconfig: while parsing"),
        ("just text", "config: not a usable kubeconfig: it is not laid out like one"),
        ("{current-context: x, contexts: [{name: y}]}", "no context named 'x'. Choose one of: y."),
        (
            "{current-context: x, contexts: [{name: x, context: {cluster: x, user: x}}],"
            " users: [{name: x, token: LEAK}]}",
            "config: not a usable kubeconfig: Invalid kube-config file. Expected key user",
        ),
    ],
)
def test_a_bad_kubeconfig_is_a_usage_error_that_quotes_no_credential(content, complaint):
    if content is not None:
        Path("config").write_text(content)
    with pytest.raises(UsageError) as raised:
        Kube.from_kubeconfig("config")
    assert complaint in str(raised.value)
    assert "LEAK" not in str(raised.value)


def counting_plugin(**status):
    """Return a user whose plugin prints token-1, then token-2, and so on."""
    return plugin(
        "import json; runs = open('runs', 'a'); runs.write('.'); token = f'token-{runs.tell()}';"
        f" print(json.dumps({{'status': {{'token': token, **{status!r}}}}}))"
    )


def reject(server, token):
    def intercept(path):
        return (401, b"Unauthorized") if server.authorizations[-1] == f"Bearer {token}" else None

    server.cluster.intercept = intercept


def test_a_rejected_token_is_renewed_and_the_request_repeated(server):
    reject(server, "old")
    with server.connect(lambda rejected, _: {None: "old", "old": "new"}[rejected]) as kube:
        assert kube.text("/readyz") == "ok"
    assert server.authorizations == ["Bearer old", "Bearer new"]


def test_a_token_that_stays_rejected_is_tried_only_twice(server):
    reject(server, "dummy")
    assert (fault_of(server.connect()), len(server.authorizations)) == ("denied", 2)


def test_a_plugin_runs_again_only_when_its_token_is_rejected(server, tmp_path):
    path = write_kubeconfig(tmp_path / "config", server.entry, counting_plugin())
    with Kube.from_kubeconfig(path) as kube:
        kube.text("/readyz")
        reject(server, "token-1")
        kube.text("/readyz")
    assert server.authorizations == ["Bearer token-1", "Bearer token-1", "Bearer token-2"]


@pytest.mark.slow
def test_the_official_client_renews_a_plugins_expired_token(server, tmp_path):
    user = counting_plugin(expirationTimestamp="2020-01-01T00:00:00Z")
    with api_client(write_kubeconfig(tmp_path / "config", server.entry, user)) as api:
        client.CoreV1Api(api).read_namespace("default")
    assert server.authorizations == ["Bearer token-2"]


def test_a_plugin_may_print_a_client_certificate(server, tmp_path):
    server.tls.verify_mode = ssl.CERT_REQUIRED
    pems = (base64.b64decode(data).decode() for data in (server.ca_data, server.key_data))
    status = dict(zip(("clientCertificateData", "clientKeyData"), pems, strict=True))
    user = plugin(f"print({json.dumps({'status': status})!r})")
    with Kube.from_kubeconfig(write_kubeconfig(tmp_path / "config", server.entry, user)) as kube:
        assert kube.text("/readyz") == "ok"


def test_a_plugins_malformed_output_is_not_quoted(server, tmp_path):
    path = write_kubeconfig(tmp_path / "config", server.entry, plugin("print('LEAK')"))
    with pytest.raises(ProvisionError, match="printed no ExecCredential") as raised:
        Kube.from_kubeconfig(path)
    assert "LEAK" not in str(raised.value)


def test_a_plugin_that_hangs_is_stopped(server, tmp_path):
    path = write_kubeconfig(
        tmp_path / "config", server.entry, plugin("import time; time.sleep(60)")
    )
    with pytest.raises(ProvisionError, match="did not finish in time"):
        Kube.from_kubeconfig(path, timeout=0.1)


def test_a_reply_that_trickles_in_ends_at_the_timeout(server):
    server.drips = True
    assert fault_of(server.connect().within(0.3)) == "slow"


def test_a_token_source_that_hangs_is_not_blamed_on_the_cluster(server):
    hanging = shlex.join([sys.executable, "-c", "import time; time.sleep(2)"])
    kube = Workspace(token_command=hanging).world.connect_kube(server.url, server.ca_data)
    assert fault_of(kube.within(0.1)) == "credentials"


def test_a_kubeconfigs_proxy_is_used(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        entry = {**server.entry, "proxy-url": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        fault_of(Kube.from_kubeconfig(write_kubeconfig(tmp_path / "config", entry, {})).within(0.3))
        proxy.settimeout(5)
        with proxy.accept()[0] as connection:
            assert connection.recv(100).startswith(
                f"CONNECT 127.0.0.1:{server.server_port}".encode()
            )
