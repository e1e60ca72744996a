"""`provision import` against the real gcloud, with a recorder and a comparison of its own."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from google.cloud.container_v1 import Cluster
from google.protobuf.json_format import MessageToDict, ParseDict

from provisioner.errors import UsageError
from provisioner.importing.command_line import import_text, import_words
from provisioner.importing.writing import read_back, spec_text
from provisioner.runs.operations import preview_requests
from provisioner.runs.workspace import Workspace
from provisioner.spec import load_spec
from provisioner.spec.request.fields import scope_urls
from tests.importing.combinations import combination
from tests.support.gcloud import gcloud_environment
from tests.support.virtual import Sim

GCLOUD = os.environ.get("TEST_GCLOUD")
pytestmark = pytest.mark.skipif(not GCLOUD, reason="TEST_GCLOUD does not hold the path of gcloud")

SEEDS = range(int(os.environ.get("TEST_IMPORT_SEEDS", "20")))
CREATE = ["container", "clusters", "create", "app", "--zone=us-central1-a"]
PROJECT = "my-ci-project"
AUTOPILOT_NODES = "autoscaling.autoprovisioningNodePoolDefaults"
# The differences that docs/import.md lists.
ONLY_OURS = re.compile(
    r"resourceLabels(\.provision-.*)?|ipAllocationPolicy(\.useIpAliases)?"
    r"|nodePools\.\d\.config\.(machineType|diskType|diskSizeGb)"
    rf"|autoscaling|{AUTOPILOT_NODES}(\.oauthScopes)?"
)


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"state": "ENABLED"})

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(400, {"error": {"message": "recorded"}})

    def answer(self, status, body):
        self.server.paths.append(self.path)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Server) as server:
        server.bodies, server.paths = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def fields(cluster):
    """Return each field by its dotted path. The API's type drops what it would not see."""

    def walk(path, value):
        if isinstance(value, list) and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield path, {}
            for key, inner in value.items():
                yield from walk(f"{path}.{key}".lstrip("."), inner)
        else:
            yield path, sorted(set(value)) if isinstance(value, list) else value

    return dict(walk("", MessageToDict(ParseDict(cluster, Cluster.pb()()))))


def with_the_listed_differences(cluster):
    if cluster.get("masterAuth") == {"username": ""}:
        del cluster["masterAuth"]
    if cluster.get("networkPolicy", {}).get("enabled"):
        cluster.setdefault("addonsConfig", {})["networkPolicyConfig"] = {}
    for pool in cluster["nodePools"]:
        if pool.get("upgradeSettings") in ({"maxSurge": 1}, {"maxSurge": 1, "maxUnavailable": 0}):
            del pool["upgradeSettings"]
        if "imageType" in pool["config"]:
            pool["config"]["imageType"] = pool["config"]["imageType"].upper()
        if "defaultMaxPodsConstraint" in cluster:
            pool.setdefault("maxPodsConstraint", cluster["defaultMaxPodsConstraint"])
    if "autopilot" in cluster:
        nodes = cluster.pop("nodePools")[0]["config"]
        nodes.pop("resourceLabels", None)
        if len(nodes) > 1 or len(nodes["oauthScopes"]) != 6:
            autoscaling = cluster.setdefault("autoscaling", {})
            autoscaling.setdefault("autoprovisioningNodePoolDefaults", {}).update(nodes)
    return cluster


def check(arguments, server, tmp_path):
    imported = import_words([GCLOUD, *arguments])
    assert imported.not_carried == ()
    Path("spec.yaml").write_text(spec_text(imported.document))
    spec = load_spec("spec.yaml", env={"GOOGLE_CLOUD_PROJECT": PROJECT})
    [request] = preview_requests(Workspace(project=PROJECT), spec, None)

    # Where the component is missing, import has read the line without `beta`, and so does this.
    subprocess.run(
        [GCLOUD, *arguments[bool(imported.notices) :], f"--project={PROJECT}"],
        env=gcloud_environment(server.url, tmp_path / "gcloud"),
        capture_output=True,
        timeout=120,
    )
    theirs = fields(with_the_listed_differences(server.bodies[0]["cluster"]))
    ours = fields(request["body"]["cluster"])
    assert f"/locations/{request['location']}/clusters" in server.paths[-1]
    assert ours.pop("name").startswith(theirs.pop("name"))
    assert {path: ours.get(path) for path in theirs} == theirs
    assert [path for path in ours if path not in theirs and not ONLY_OURS.fullmatch(path)] == []
    return imported.document["up"][0]


def test_real_projects_lines_give_the_same_requests(shared, server, tmp_path):
    files = sorted(shared.glob("gcloud-lines/*.txt"))
    assert files
    for file in files:
        server.bodies.clear()
        profile = check(file.read_text().splitlines()[1:], server, tmp_path)
        assert file.stem == "cilium" or not profile.keys() & {"cluster", "node_pool"}


def test_a_line_that_spells_out_its_defaults_gives_the_same_request(server, tmp_path):
    """The Cloud console writes lines of this sort."""
    line = f"""
        beta container --project {PROJECT} clusters create app --zone europe-west4-b
        --node-locations europe-west4-b --release-channel stable --tier standard
        --network projects/{PROJECT}/global/networks/default --enable-ip-alias --enable-ip-access
        --subnetwork projects/{PROJECT}/regions/europe-west4/subnetworks/default
        --num-nodes 2 --machine-type n2-standard-2 --image-type COS_CONTAINERD --disk-size 60
        --default-max-pods-per-node 64 --max-surge-upgrade 1 --max-unavailable-upgrade 0
        --enable-autorepair --enable-autoupgrade --enable-managed-prometheus
        --enable-shielded-nodes --no-shielded-secure-boot --shielded-integrity-monitoring
        --no-enable-basic-auth --no-enable-google-cloud-access --no-enable-intra-node-visibility
        --no-enable-master-authorized-networks --binauthz-evaluation-mode=DISABLED
        --security-posture=standard --workload-vulnerability-scanning=disabled
        --logging=SYSTEM,WORKLOAD --monitoring=SYSTEM,POD,KUBELET --addons HttpLoadBalancing
    """
    check(line.split(), server, tmp_path)


@pytest.mark.parametrize(
    "flags",
    [
        "--node-locations=us-central1-a,us-central1-b",
        f"--subnetwork=projects/{PROJECT}/regions/us-central1/subnetworks/default",
        "--enable-ip-alias --create-subnetwork=name=ci,range=10.9.0.0/24",
    ],
)
def test_the_suggested_locations_work_once_uncommented(flags):
    imported = import_words([GCLOUD, *CREATE, f"--project={PROJECT}", *flags.split()])
    spec = read_back(spec_text(imported.document).replace("# retry_locations", "retry_locations"))
    with Sim() as sim:
        sim.cloud.stockout("us-central1-a")
        assert sim.up(spec).wait().state == "ready"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_combination_gives_the_same_request(seed, server, tmp_path):
    check(combination(seed), server, tmp_path)


POOLS = {
    "bare": "",
    "gpu": "--machine-type=n1-standard-8 --accelerator=type=nvidia-tesla-t4,count=2 --spot"
    " --node-locations=us-central1-b --node-taints=gpu=yes:NoSchedule --max-pods-per-node=16"
    f" --service-account=gpu@{PROJECT}.iam.gserviceaccount.com --labels=team=ml --tags=gpu",
    "tpu": "--machine-type=ct6e-standard-4t --tpu-topology=4x4 --placement-type=COMPACT"
    " --reservation-affinity=specific --reservation=ours",
    "flex": "--machine-type=a3-highgpu-8g --flex-start --num-nodes=0 --enable-autoscaling"
    " --accelerator=type=nvidia-h100-80gb,count=8"
    " --total-max-nodes=2 --location-policy=ANY --reservation-affinity=none --no-enable-autorepair",
}


def test_each_pool_is_asked_for_as_gcloud_would_and_inherits_nothing(server, tmp_path):
    where = ["--zone=us-central1-a", f"--project={PROJECT}"]
    shared = "--labels=team=ci --tags=ci --scopes=storage-rw --no-enable-autorepair"
    shared += f" --service-account=ci@{PROJECT}.iam.gserviceaccount.com"
    lines = [
        ["container", "node-pools", "create", name, "--cluster=app", *where, *flags.split()]
        for name, flags in POOLS.items()
    ]
    script = [[*CREATE[:-1], *where, *shared.split()], *lines]
    imported = import_text("\n".join(" ".join([GCLOUD, *line]) for line in script))
    assert imported.not_carried == ()
    spec = read_back(spec_text(imported.document))
    *_, tpu, flex = spec.up[0].node_pools
    assert (tpu.tpu_topology, flex.flex_start) == ("4x4", True)
    [request] = preview_requests(Workspace(project=PROJECT), spec, None)

    env = gcloud_environment(server.url, tmp_path / "gcloud")
    for line in lines:
        subprocess.run([GCLOUD, *line], env=env, capture_output=True, timeout=120)
    sent = {"nodePools": [body["nodePool"] for body in server.bodies]}
    theirs = fields(with_the_listed_differences(sent))
    ours = fields({"nodePools": request["body"]["cluster"]["nodePools"][1:]})
    assert {path: ours.get(path) for path in theirs} == theirs
    assert [path for path in ours if path not in theirs and not ONLY_OURS.fullmatch(path)] == []


def test_the_combinations_hold_at_least_80_flags():
    words = [word for seed in SEEDS for word in combination(seed) if word.startswith("--")]
    assert len({word.partition("=")[0].replace("--no-", "--") for word in words}) >= 80


def test_a_refused_line_gets_gclouds_own_words():
    with pytest.raises(UsageError, match=r"unrecognized arguments: --num-node=2 \(did you mean"):
        import_words([GCLOUD, *CREATE, "--num-node=2"])


def test_import_reaches_only_its_recorder_and_reads_nothing_of_the_users(server, tmp_path):
    """gcloud runs under a hook that notes each connection, look-up and file that it opens."""
    notes, hook = tmp_path / "notes", tmp_path / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(HOOK.format(notes=str(notes)))
    (wrapper := tmp_path / "gcloud").write_text(
        f'#!/bin/sh\nPYTHONPATH="{hook}" CLOUDSDK_PYTHON_SITEPACKAGES=1 exec "{GCLOUD}" "$@"\n'
    )
    wrapper.chmod(0o755)
    # All that the user has set up leads to `server`, or lies in this folder.
    (users := Path.home() / ".config/gcloud/configurations").mkdir(parents=True)
    (users / "config_default").write_text("[core]\nproject = users-project\n")
    (token := users / "token").write_text("users-token")
    env = os.environ | gcloud_environment(server.url, users.parent)
    env |= {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": "*"}
    env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(token), "CLOUDSDK_CORE_PROJECT": "users-project"}
    line = ["beta", *CREATE, "--enable-fleet", f"--access-token-file={token}"]
    line += ["--impersonate-service-account", "ci@users-project.iam.gserviceaccount.com"]

    command = [sys.executable, "-m", "provisioner", "import", "--", wrapper, *line]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    assert done.returncode == 1, done.stderr
    assert "name: app" in done.stdout
    assert "users-project" not in done.stdout
    assert server.paths == []
    seen = [json.loads(note) for note in notes.read_text().splitlines()]
    hosts = [(host, recorder) for kind, host, recorder in seen if kind == "host"]
    assert hosts
    assert [host for host, recorder in hosts if f"http://{host}/" != recorder] == []
    files = [file for kind, file, _ in seen if kind == "file"]
    assert files
    assert [file for file in files if file.startswith(f"{Path.home()}/")] == []


HOOK = """
import json, os, sys

notes = open({notes!r}, "a", buffering=1)
recorder = os.environ["CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER"]


def audit(event, args):
    if event == "open":
        print(json.dumps(["file", str(args[0]), recorder]), file=notes)
    elif event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        where = args if event.startswith("socket.get") else args[1]
        host = ":".join(map(str, where[:2]))
        print(json.dumps(["host", host, recorder]), file=notes)
        if "http://" + host + "/" != recorder:
            raise OSError("only the recorder may be reached")


sys.addaudithook(audit)
"""


def test_short_names_of_scopes_mean_what_they_do_to_gcloud():
    names = "default sql cloud-source-repos cloud-source-repos-ro trace,sql-admin,compute-ro"
    for scopes in names.split():
        imported = import_words([GCLOUD, *CREATE, f"--scopes={scopes}"]).document["up"][0]
        assert scope_urls(imported["scopes"]) == scope_urls(scopes.split(","))
