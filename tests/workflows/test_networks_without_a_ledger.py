"""The janitor and `down` find networks and rules by their descriptions."""

import json

import pytest

from tests.support import discovery
from tests.support.meddling import HOUR, spec, world
from tests.support.networks import PORTS, left, made, private, strangers_rule
from tests.support.runs import A
from tests.support.virtual import PROJECT


def scan(sim, **options):
    return sim.janitor(scan=[PROJECT], poll=30, **options).wait()


def abandon(sim, wanted=None):
    sim.up(wanted or private()).wait()
    sim.lose_the_state()


@pytest.mark.slow
def test_the_janitor_waits_for_the_expiry_and_then_empties_the_project():
    with world(compute={"page_size": 2}) as sim:
        faults = discovery.watch(sim.cloud)
        abandon(sim)
        assert scan(sim).networks == ()
        sim.pass_time(HOUR)
        assert (len(scan(sim, dry_run=True).networks), len(made(sim))) == (8, 8)
        assert (scan(sim).ok, left(sim), faults) == (True, [], [])
        assert {r.status for r in sim.cloud.requests if r.call.endswith(".delete")} == {200}


def test_down_finds_them_by_its_pointer():
    with world() as sim:
        sim.up(private()).wait()
        sim.lose_the_state(folders=False)
        assert (sim.down(poll=30).wait().ok, left(sim)) == (True, [])


def test_down_leaves_the_network_of_another_run_with_the_same_id():
    with world() as sim:
        sim.up(spec(create_network=True), folder="theirs").wait()
        theirs = left(sim)
        sim.lose_the_state(folders=False)
        sim.up(spec(create_network=True), folder="mine").wait()
        sim.lose_the_state(folders=False)
        assert (sim.down(folder="mine", poll=30).wait().ok, left(sim)) == (True, theirs)


def test_a_network_whose_clusters_were_never_sent_is_swept_only_once_it_expires():
    with world() as sim:
        sim.up(private())
        sim.pass_time(20)
        sim.lose_the_state()
        sim.pass_time(60)
        assert (scan(sim).ok, len(left(sim))) == (True, 1)
        sim.pass_time(HOUR)
        assert (scan(sim).ok, left(sim)) == (True, [])


@pytest.mark.parametrize("wanted", [private(), spec(firewall=[PORTS])], ids=["own", "default"])
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_an_extended_run_keeps_all_although_its_descriptions_have_expired(wanted, ledger):
    with world() as sim:
        sim.up(wanted).wait()
        sim.extend(HOUR).wait()
        before = left(sim)
        if ledger == "lost":
            sim.lose_the_state()
        sim.pass_time(HOUR)
        cleanup = scan(sim)
        assert (cleanup.ok, cleanup.networks, left(sim)) == (True, (), before)
        sim.pass_time(HOUR)
        assert (scan(sim).ok, left(sim)) == (True, [])


def test_an_expired_ledger_does_not_outrank_a_cluster_whose_label_was_extended():
    with world() as sim:
        sim.up(private()).wait()
        stored, before = dict(sim.objects), left(sim)
        sim.extend(HOUR).wait()
        dict.update(sim.objects, stored)
        sim.pass_time(HOUR)
        assert (scan(sim).ok, left(sim)) == (True, before)


def test_an_incomplete_listing_of_clusters_proves_no_network_unused():
    with world(missing_zones=[A]) as sim:
        abandon(sim)
        sim.pass_time(HOUR)
        assert (scan(sim).problems, len(made(sim))) == (
            (f"The listing of {PROJECT} lacks {A}.",),
            8,
        )


def test_a_strangers_cluster_keeps_the_whole_network():
    with world() as sim:
        abandon(sim, private(firewall=[]))
        names = {"network": made(sim, "networks")[0].name}
        names["subnetwork"] = made(sim, "subnetworks")[0].name
        body = {"cluster": {"name": "theirs", "initialNodeCount": 1, **names}}
        sim.cloud.handle("POST", f"/v1/projects/{PROJECT}/locations/{A}/clusters", body)
        sim.pass_time(HOUR)
        janitor = sim.janitor(scan=[PROJECT], poll=30)
        assert (len(janitor.wait().clusters), len(made(sim))) == (2, 4)
        assert f"{names['network']} is left, since theirs uses it." in janitor.said("warning")


def test_lookalikes_are_left():
    with world() as sim:
        abandon(sim, spec(firewall=[PORTS]))
        copied = made(sim, "firewalls")[0].body["description"]
        descriptions = [copied, "", "[]", "[" * 2000, '{"provision-run": 1}']
        for number, change in enumerate([{"provision-format": "3"}, {"provision-expires": "x"}], 5):
            path = f"projects/{PROJECT}/global/firewalls/provision-firewall-{number}"
            descriptions += [json.dumps(json.loads(copied) | change | {"provision-resource": path})]
        names = [f"provision-firewall-{number}" for number in range(len(descriptions))]
        for name, description in zip(names, descriptions, strict=True):
            strangers_rule(sim, name, description=description)
        sim.pass_time(HOUR)
        assert (scan(sim).ok, left(sim)) == (True, names)


def test_a_rule_that_a_stranger_has_replaced_is_not_deleted():
    with world() as sim:
        sim.up(spec(firewall=[PORTS])).wait()
        (rule,) = made(sim, "firewalls")
        sim.cloud.remove_compute_resource(rule.path)
        strangers_rule(sim, rule.name, description=rule.body["description"])
        assert (sim.down().wait().ok, left(sim)) == (True, [rule.name])


@pytest.mark.parametrize(
    "scenario",
    [{"compute_forbidden": True}, {"faults": [{"call": "networks.list"}]}],
    ids=["forbidden", "away"],
)
def test_a_scan_that_cannot_read_compute_does_not_fail_those_who_have_no_network(scenario):
    with world(**scenario) as sim:
        abandon(sim, spec())
        sim.pass_time(HOUR)
        janitor = sim.janitor(scan=[PROJECT], poll=30)
        assert (janitor.wait().ok, left(sim)) == (True, [])
        assert any("were not looked for" in line for line in janitor.said("notice"))


def test_a_scan_that_cannot_look_for_a_network_which_it_knows_of_says_so():
    with world(missing_permissions=["compute.networks.list"]) as sim:
        abandon(sim)
        sim.pass_time(HOUR)
        (problem,) = scan(sim).problems
        assert "roles/compute.viewer" in problem
        assert sim.cloud.clusters() == []
