"""What a cluster leaves in the run's own network must not keep that from being deleted."""

import pytest

from tests.support.leftovers import spec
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
        ("report", "accepted", ["disks"]),
        ("ignore", "gone", ["disks"]),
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
def test_a_gateways_rule_is_proven_with_neither_ledger_nor_cluster():
    with Sim() as sim:
        sim.up(spec("report", ttl="1h", create_network=True)).wait()
        add_gateway_rule(sim)
        sim.down(until="now").wait()
        sim.objects.clear()
        sim.pass_time(3600)
        assert sim.janitor(scan=[PROJECT], poll=20).wait().ok
        assert collections(sim) == []
