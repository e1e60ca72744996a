"""What a cluster leaves in the run's own network must not keep that from being deleted."""

import pytest

from tests.support.leftovers import deleted, spec
from tests.support.virtual import PROJECT, Sim

IN_THE_NETWORK = ["l4", "neg", "firewall"]


def collections(sim):
    return sorted(one.collection for one in sim.cloud.compute_resources())


def add_gateway_rule(sim):
    (network,) = [one for one in sim.cloud.compute_resources() if one.collection == "networks"]
    path = f"projects/{PROJECT}/global/firewalls/gkegw1-nv9e-l7-{network.name}-global"
    return sim.cloud.add_compute_resource(path, {"network": network.name})


@pytest.mark.parametrize(
    ("choice", "until", "left"),
    [
        ("delete", "accepted", []),
        ("report", "accepted", ["disks", "healthChecks"]),
        ("ignore", "gone", ["disks", "healthChecks"]),
    ],
)
def test_what_blocks_the_network_is_deleted_under_any_setting(choice, until, left):
    with Sim(leftovers=[{"kinds": [*IN_THE_NETWORK, "disk"], "lookalikes": []}]) as sim:
        sim.up(spec(choice, create_network=True)).wait()
        add_gateway_rule(sim)
        cleanup = sim.down(until=until).wait()
        assert (cleanup.ok, collections(sim)) == (True, left)
        reported = sorted(one.kind for one in cleanup.leftovers if one.state == "reported")
        assert reported == (left if choice == "report" else [])


@pytest.mark.slow
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_a_subnet_that_a_load_balancer_kept_gke_from_deleting_goes_too(ledger):
    with Sim(leftovers=[{"kinds": ["neg"], "lookalikes": []}]) as sim:
        sim.up(spec("report", create_network=True, create_subnetwork="/26")).wait()
        if ledger == "lost":
            sim.objects.clear()
        assert sim.down(None, folder="run").wait().ok
        assert collections(sim) == []


@pytest.mark.slow
def test_a_later_command_sweeps_before_it_deletes_the_network():
    with Sim(leftovers=[{"kinds": ["neg"], "lookalikes": []}]) as sim:
        sim.up(spec("report", create_network=True)).wait()
        sim.down(until="now").wait()
        sim.pass_time(600)
        assert sim.janitor().wait().ok
        assert collections(sim) == []
        assert [one.status for one in sim.calls("subnetworks.delete")] == [200]


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["delete", "report"])
def test_what_a_gateway_held_is_named_again_and_goes_once_the_gateway_has(choice):
    with Sim(leftovers=[{"kinds": ["gateway"], "lookalikes": []}]) as sim:
        sim.up(spec(choice, create_network=True)).wait()
        assert not sim.down().wait().ok
        named = {one.name for one in sim.down().wait().leftovers}
        gateway = [one for one in sim.cloud.compute_resources() if one.name.startswith("gkegw1-")]
        assert named & {one.name for one in gateway}
        for one in gateway:
            sim.cloud.remove_compute_resource(one.path)
        assert sim.down().wait().ok
        assert collections(sim) == []


@pytest.mark.slow
def test_a_gateways_rule_is_proven_with_neither_ledger_nor_cluster():
    with Sim() as sim:
        sim.up(spec("report", ttl="1h", create_network=True)).wait()
        add_gateway_rule(sim)
        sim.down(until="now").wait()
        sim.objects.clear()
        sim.pass_time(3600)
        assert sim.janitor(scan=[PROJECT], poll=20).wait().ok
        assert collections(sim) == []


@pytest.mark.slow
def test_a_users_rule_is_named_and_left_with_the_network():
    with Sim(leftovers=[{"kinds": ["firewall"], "lookalikes": ["user_rule"]}]) as sim:
        sim.up(spec(create_network=True)).wait()
        cleanup = sim.down().wait()
        (theirs,) = [one for one in sim.cloud.compute_resources() if one.made_by == "stranger"]
        assert theirs.path not in deleted(sim)
        assert theirs.name in cleanup.remaining[0].error
        assert collections(sim) == ["firewalls", "networks"]


@pytest.mark.slow
def test_a_gateways_rule_stays_while_a_strangers_cluster_is_in_the_network():
    with Sim() as sim:
        sim.up(spec(create_network=True)).wait()
        rule = add_gateway_rule(sim)
        theirs = {"name": "db", "location": "us-east1-c", "networkConfig": rule.body}
        sim.rewrite_replies("clusters.list", lambda reply: {"clusters": [theirs]})
        assert "GKE may still have a cluster that uses it" in sim.down().wait().problems[0]
        assert rule.path not in deleted(sim)
