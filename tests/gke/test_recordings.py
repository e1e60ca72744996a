"""The commands, through Google's client and HTTP, on what real GKE has answered.

A recording has its own project, name and labels, so those are replaced by the ones that were sent.
All else in a reply is as recorded. Readiness and leftovers are off, since they would call the
recorded API server.
"""

import json
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

import pytest
import yaml

from provisioner.emulator.server import Server
from provisioner.emulator.wire import Reply, Response
from tests.cli.conftest import provision, write_spec  # noqa: F401

PLACEHOLDERS = {"projectId": "ci-project", "projectNumber": "1234", "uniqueId": "unique"}
PLACEHOLDERS |= {"publicEndpointIPV4": "127.0.0.1", "privateEndpointIPV4": "127.0.0.2"}
DNS_ONLY = "gke-ab24ba58ccb8490e9d0ad929fff2aff3a2d8-1234.northamerica-south1-a.gke.goog"


@pytest.fixture
def recorded(shared):
    def recorded(name):
        text = (shared / f"recordings/{name}.json").read_text()
        return json.loads(Template(text).safe_substitute(PLACEHOLDERS))

    return recorded


class RecordedGke:
    def __init__(self, name, recorded):
        self._recorded = recorded
        self._replies = [exchange["response"] for exchange in recorded(name)["exchanges"]]
        self.cluster = next(reply for reply in self._replies if "masterAuth" in reply)
        self.sent, self.changes = None, []
        self._exists = False

    def __call__(self, method, target, body, headers):
        path, request = urlsplit(target).path, json.loads(body or "{}")
        if method == "GET":
            return self._reply(self._read(path))
        if path.endswith(":setResourceLabels"):
            assert request["labelFingerprint"] == self.cluster["labelFingerprint"]
            kind, self.sent["resourceLabels"] = "UPDATE_CLUSTER", request["resourceLabels"]
        elif method == "DELETE":
            kind, self._exists = "DELETE_CLUSTER", False
        elif path.endswith("/clusters"):
            kind, self._exists, self.sent = "CREATE_CLUSTER", True, request["cluster"]
        else:
            return self._reply(self._replies[0])
        self.changes.append(kind)
        return self._reply(self._operation(kind, "RUNNING"))

    def _read(self, path):
        own = (
            [self.cluster | {"resourceLabels": self.sent["resourceLabels"]}] if self._exists else []
        )
        if path.endswith("/serverConfig"):
            return self._recorded("gke-serverconfig-2026-10")["body"]
        if path.endswith("/clusters"):
            return {"clusters": [*self._recorded("gke-clusters-list")["body"]["clusters"], *own]}
        if path.endswith("/operations"):
            return {}
        if "/operations/" in path:
            return self._operation(path.rpartition("/")[2], "DONE")
        # Each recording begins with a 404.
        return own[0] if own and path.endswith(self.sent["name"]) else self._replies[0]

    def _operation(self, kind, status):
        # One recording has no update of its cluster, and borrows another's.
        others = (exchange["response"] for exchange in self._recorded("gke-cluster")["exchanges"])
        alike = (one for one in (*self._replies, *others) if one.get("operationType") == kind)
        return next(one for one in alike if one["status"] == status) | {"name": kind}

    def _reply(self, body):
        text = (
            json.dumps(body).replace(self.cluster["name"], self.sent["name"])
            if self.sent
            else json.dumps(body)
        )
        return Reply(Response(body.get("error", {}).get("code", 200), json.loads(text)))


@pytest.fixture
def gke(request, monkeypatch, recorded):
    server, gke = Server(), RecordedGke(request.param, recorded)
    port = server.listen(gke).getsockname()[1]
    monkeypatch.setenv("PROVISION_ENDPOINT", f"http://127.0.0.1:{port}")
    yield gke
    server.stop()


@pytest.mark.parametrize(
    ("gke", "host"),
    [
        ("gke-cluster", "127.0.0.1"),
        ("gke-dns-endpoint-only", DNS_ONLY),
        ("gke-maintenance-exclusion", "127.0.0.1"),
        ("gke-node-pool", "127.0.0.1"),
        ("gke-private", "127.0.0.1"),
    ],
    indirect=["gke"],
)
@pytest.mark.slow
def test_a_run_goes_from_up_to_down(gke, host, recorded, provision):  # noqa: F811
    profile = {"name": "app", "location": gke.cluster["location"], "version": "1.35"}
    spec = {"project": "ci-project", "timing": {"poll": "0.01s"}, "up": [profile]}
    Path("spec.yaml").write_text(json.dumps(spec | {"leftovers": "ignore"}))

    up = provision("up", "spec.yaml", "--no-readiness", "--json")
    assert (up.code, up.json["clusters"][0]["version"]) == (0, gke.cluster["currentMasterVersion"])
    channels = recorded("gke-serverconfig-2026-10")["body"]["channels"]
    regular = next(one["validVersions"] for one in channels if one["channel"] == "REGULAR")
    assert gke.sent["initialClusterVersion"] in regular

    assert provision("kubeconfig", "--kubeconfig", "config").code == 0
    entry = yaml.safe_load(Path("config").read_text())["clusters"][0]["cluster"]
    authority = None if host == DNS_ONLY else gke.cluster["masterAuth"]["clusterCaCertificate"]
    assert (entry["server"], entry.get("certificate-authority-data")) == (
        f"https://{host}",
        authority,
    )

    assert provision("extend", "1h").code == 0
    assert int(gke.sent["resourceLabels"]["provision-expires"]) == up.json["expires_at"] + 3600

    down = provision("down", "--json")
    assert (down.code, [one["state"] for one in down.json["clusters"]]) == (0, ["gone"])
    assert gke.changes == ["CREATE_CLUSTER", "UPDATE_CLUSTER", "DELETE_CLUSTER"]
