"""The real gcloud, as a second opinion on the emulator and on what `provision` creates."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from provisioner.emulator import Emulator
from tests.support.gcloud import gcloud_environment

GCLOUD = os.environ.get("TEST_GCLOUD")
pytestmark = pytest.mark.skipif(not GCLOUD, reason="TEST_GCLOUD does not hold the path of gcloud")

IN_ONE = "--cluster=one --zone=us-central1-a"
SPEC = """
project: my-ci-project
timing: {poll: 0.2s}
defaults: {machine_type: e2-standard-4}
up:
- name: mesh
  count: 2
  version: 1.34
  location: us-central1-a
  retry_locations: us-central1-b
  labels: {team: mesh}
"""


@pytest.fixture
def emulator():
    with Emulator({"speed": 2000}) as emulator:
        yield emulator


@pytest.fixture
def gcloud(emulator, tmp_path):
    def run(command, status=0, group="container"):
        done = subprocess.run(
            [GCLOUD, group, *command.split(), "--project=my-ci-project", "--format=json"],
            env=gcloud_environment(emulator.endpoint, tmp_path / "gcloud"),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout or "null")

    return run


def provision(emulator, *arguments):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "provisioner",
            *arguments,
            "--endpoint",
            emulator.endpoint,
            "--json",
        ],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_gcloud_creates_lists_describes_and_deletes(emulator, gcloud):
    gcloud("clusters create one --zone=us-central1-a --num-nodes=2 --labels=team=mesh")
    assert [(one["name"], one["status"]) for one in gcloud("clusters list")] == [("one", "RUNNING")]

    described = gcloud("clusters describe one --zone=us-central1-a")
    assert described["resourceLabels"] == {"team": "mesh"}
    assert described["currentNodeCount"] == 2

    gcloud("clusters delete one --zone=us-central1-a")
    assert emulator.clusters() == []


def test_gcloud_reports_a_stockout_and_leaves_the_broken_cluster(emulator, gcloud):
    emulator.stockout("us-central1-a")
    complaint = gcloud("clusters create one --zone=us-central1-a", status=1)
    assert "does not have enough resources available" in complaint
    assert [cluster.status for cluster in emulator.clusters()] == ["ERROR"]


def test_gcloud_creates_lists_resizes_and_deletes_a_pool(emulator, gcloud):
    cluster = emulator.cloud.add_cluster("my-ci-project", "us-central1-a", "one")
    flags = "--num-nodes=2 --node-locations=us-central1-b --spot --labels=a=b --node-labels=c=d"
    gcloud(f"node-pools create extra {IN_ONE} --machine-type=n2-standard-4 {flags}")
    default, extra = gcloud(f"node-pools list {IN_ONE}")
    assert (default["name"], extra["name"], extra["status"]) == ("default-pool", "extra", "RUNNING")
    assert (extra["locations"], extra["config"]["labels"]) == (["us-central1-b"], {"c": "d"})
    pool = cluster.pool("extra")
    assert (pool.machines, pool.purchase, pool.labels) == (2, "spot", {"a": "b"})

    gcloud("clusters resize one --zone=us-central1-a --node-pool=extra --num-nodes=3")
    assert pool.machines == 3

    gcloud(f"node-pools delete extra {IN_ONE}")
    assert [one.name for one in cluster.pools] == ["default-pool"]
    assert "code=404" in gcloud(f"node-pools delete extra {IN_ONE}", status=1)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--machine-type=g2-standard-8 --num-nodes=1 --reservation-affinity=specific"
            " --reservation=mine",
            ("reservation", {"nvidia-l4": 1}, "", 1),
        ),
        (
            "--machine-type=n1-standard-8 --accelerator=type=nvidia-tesla-t4,count=2 --flex-start"
            " --num-nodes=0 --enable-autoscaling --total-max-nodes=2 --location-policy=ANY"
            " --reservation-affinity=none",
            ("flex_start", {"nvidia-tesla-t4": 2}, "", 0),
        ),
        (
            "--machine-type=ct5lp-hightpu-4t --tpu-topology=4x4 --num-nodes=4",
            ("on_demand", {}, "4x4", 4),
        ),
    ],
)
def test_gcloud_creates_pools_with_accelerators(emulator, gcloud, flags, expected):
    cluster = emulator.cloud.add_cluster("my-ci-project", "us-central1-a", "one")
    gcloud(f"node-pools create extra {IN_ONE} {flags}")
    pool = cluster.pool("extra")
    assert (pool.purchase, pool.gpus, pool.topology, pool.machines) == expected


def test_gcloud_reports_a_pools_stockout_and_deletes_the_broken_pool(emulator, gcloud):
    cluster = emulator.cloud.add_cluster("my-ci-project", "us-central1-a", "one")
    emulator.stockout("us-central1-a", slow=True)
    assert "GCE_STOCKOUT" in gcloud(f"node-pools create extra {IN_ONE}", status=1)
    assert [one["status"] for one in gcloud(f"node-pools list {IN_ONE}")] == ["RUNNING", "ERROR"]
    gcloud(f"node-pools delete extra {IN_ONE}")
    assert cluster.pool("extra") is None


def test_gcloud_creates_lists_describes_and_deletes_a_network_and_its_parts(emulator, gcloud):
    region = "--region=us-central1"
    things = [
        ("networks", "net", "", "--subnet-mode=custom"),
        ("networks subnets", "sub", region, "--network=net --range=10.0.0.0/24"),
        ("firewall-rules", "rule", "", "--network=net --allow=tcp:80 --source-ranges=10.0.0.0/8"),
        ("routers", "router", region, "--network=net"),
    ]
    for kind, name, where, flags in things:
        gcloud(f"{kind} create {name} {where} {flags} --description=ours", group="compute")
        listed = gcloud(f"{kind} list --filter=name={name}", group="compute")
        described = gcloud(f"{kind} describe {name} {where}", group="compute")
        assert [one["id"] for one in listed] == [described["id"]]
        assert (described["name"], described["description"]) == (name, "ours")

    nat = "--auto-allocate-nat-external-ips --nat-custom-subnet-ip-ranges=sub"
    gcloud(f"routers nats create nat --router=router {region} {nat}", group="compute")
    for command in ("networks delete net", f"networks subnets delete sub {region}"):
        assert "is already being used by" in gcloud(command, status=1, group="compute")

    for kind, name, where, _ in reversed(things):
        gcloud(f"{kind} delete {name} {where}", group="compute")
    assert emulator.cloud.compute_resources() == []


def test_gcloud_sees_what_provision_made_and_then_nothing(emulator, gcloud):
    emulator.stockout("us-central1-a")
    Path("spec.yaml").write_text(SPEC)
    made = provision(emulator, "up", "spec.yaml", "--wait-cleanup")["clusters"]

    seen = gcloud("clusters list")
    running = [one for one in seen if one["status"] == "RUNNING"]
    assert sorted(one["name"] for one in running) == sorted(one["name"] for one in made)
    assert [one["location"] for one in running] == ["us-central1-b"] * 2
    for one in running:
        assert one["currentMasterVersion"].startswith("1.34.")
        assert one["nodeConfig"]["machineType"] == "e2-standard-4"
        assert {"team", "provision-run", "provision-token"} <= one["resourceLabels"].keys()

    provision(emulator, "down")
    assert gcloud("clusters list") == []


def test_gcloud_lists_and_describes_the_network_that_provision_made(emulator, gcloud):
    rule = "{allow: [tcp:8443], source_ranges: [203.0.113.0/24]}"
    keys = f"  create_network: true\n  nat: true\n  firewall: [{rule}]\n"
    Path("spec.yaml").write_text(SPEC.replace("count: 2", "count: 1") + keys)
    up = provision(emulator, "up", "spec.yaml")
    groups = {"network": "networks", "subnet": "networks subnets", "router": "routers"}
    seen = {}
    for part in up["networks"]:
        kind, name = groups.get(part["kind"], "firewall-rules"), part["name"]
        where = "" if part["location"] == "global" else f"--region={part['location']}"
        (listed,) = gcloud(f"{kind} list --filter=name~^provision-", group="compute")
        seen[part["kind"]] = described = gcloud(f"{kind} describe {name} {where}", group="compute")
        assert (listed["name"], listed["id"]) == (name, described["id"])
        assert json.loads(described["description"])["provision-run"] == up["run_id"]
    assert seen["network"]["x_gcloud_subnet_mode"] == "CUSTOM"
    assert seen["subnet"]["secondaryIpRanges"][0]["ipCidrRange"] == up["clusters"][0]["pod_range"]
    assert seen["router"]["nats"][0]["natIpAllocateOption"] == "AUTO_ONLY"
    assert seen["firewall"]["allowed"] == [{"IPProtocol": "tcp", "ports": ["8443"]}]

    provision(emulator, "down")
    assert [one["name"] for one in gcloud("networks list", group="compute")] == ["default"]
