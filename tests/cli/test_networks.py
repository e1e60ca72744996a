import re
import shlex
import shutil

import pytest

from tests.support.networks import WEBHOOKS

KEYS = {"create_network": True, "nat": True, "firewall": [WEBHOOKS]}
DURATIONS = ("network_create", "network_delete", "subnet_create", "subnet_delete")
DURATIONS += ("router_create", "compute_other")


def test_a_dry_run_shows_each_request_once_and_in_order(provision, write_spec):
    write_spec(**KEYS, retry_locations=["us-central1-b", "us-east1-c"])
    requests = provision("up", "spec.yaml", "--dry-run", "--json").json["requests"]
    assert [(one["url"].rpartition("/")[2], one["location"]) for one in requests] == [
        *((kind, "us-central1-a") for kind in ("networks", "subnetworks", "routers")),
        *((kind, "us-central1-a") for kind in ("firewalls", "clusters")),
        *((kind, "us-central1-b") for kind in ("firewalls", "clusters")),
        *((kind, "us-east1-c") for kind in ("subnetworks", "routers", "firewalls", "clusters")),
    ]
    network, subnet, _, rule, cluster = (one["body"] for one in requests[:5])
    assert cluster["cluster"]["network"] == network["name"]
    assert rule["sourceRanges"] == [subnet["ipCidrRange"]]


@pytest.mark.slow
def test_status_and_down_show_the_parts(serve, provision, write_spec):
    cloud = serve(dict.fromkeys(DURATIONS, "0.05s"))
    write_spec(**KEYS)
    up = provision("up", "spec.yaml", "--json").json
    names = {one["kind"]: one["name"] for one in up["networks"]}
    assert names.keys() == {"network", "subnet", "router", "firewall"}
    assert up["clusters"][0]["network"] == names["network"]
    status = provision("status").out
    assert all(name in status for name in names.values())
    down = provision("down", "--json").json
    assert {one["name"] for one in down["networks"] if one["state"] == "gone"} == {*names.values()}
    assert cloud.compute_resources() == []


@pytest.mark.slow
def test_the_command_that_finishes_a_down_works_without_the_ledger(serve, provision, write_spec):
    cloud = serve(dict.fromkeys(DURATIONS, "0.05s"))
    write_spec(**KEYS)
    project = provision("up", "spec.yaml", "--run-id=r", "--json").json["clusters"][0]["project"]
    shutil.rmtree(".provision")
    said = provision("down", "--run-id=r", "--project", project, "--no-wait").err
    command = shlex.split(re.search("To finish: provision (.*)", said)[1])
    assert provision(*command, "--poll=0.05s").code == 0
    assert cloud.compute_resources() == []
