"""A run's own network goes with its plumbing, whoever made that, and with nothing else."""

import json

import pytest

from tests.support import discovery
from tests.support.leftovers import deleted, spec
from tests.support.networks import Neighbour, left, link, made
from tests.support.runs import FIXED, A, C
from tests.support.virtual import PROJECT, Sim

HOUR = 3600


def cloud(*kinds, **scenario):
    return Sim(durations=FIXED, leftovers=[{"kinds": kinds, "lookalikes": []}], **scenario)


def start(sim, choice="ignore", **keys):
    sim.up(spec(choice, ttl="1h", create_network=True, **keys)).wait()
    return Neighbour(sim)


def clean_up(sim, ledger):
    """Return the process that has cleaned up, with the ledger or by the descriptions alone."""
    if ledger == "lost":
        sim.objects.clear()
        sim.pass_time(HOUR)
    process = sim.down() if ledger == "kept" else sim.janitor(scan=[PROJECT], poll=20)
    process.wait()
    return process


def warnings(process):
    return [line for line in process.said("warning") if "no state in" not in line]


@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_what_others_put_in_the_network_goes_with_it_and_is_named(ledger):
    with cloud() as sim:
        neighbour = start(sim, nat=True)
        theirs = [neighbour.rule("org-deny-ssh"), *neighbour.plumbing(), *neighbour.balancer("lb")]
        faults = discovery.watch(sim.cloud)
        process = clean_up(sim, ledger)
        assert (process.result.ok, left(sim), warnings(process), faults) == (True, [], [], [])
        log = "\n".join(process.said("notice"))
        assert [one.name for one in theirs if one.name not in log] == []
        assert len(process.result.leftovers) == len(theirs)
        assert {r.status for r in sim.cloud.requests if r.call.endswith(".delete")} == {200}


@pytest.mark.parametrize(
    ("choice", "ledger"), [("clean", "kept"), ("clean", "lost"), ("report", "kept")]
)
def test_a_gateway_goes_with_the_network(choice, ledger):
    with cloud("gateway") as sim:
        start(sim, choice)
        process = clean_up(sim, ledger)
        assert (process.result.ok, left(sim), warnings(process)) == (True, [], [])
        assert {one.state for one in process.result.leftovers} == {"deleted"}


def test_a_cancelled_jobs_internal_load_balancers_go_although_its_state_is_lost():
    with cloud("l4", "legacy_internal_l4") as sim:
        start(sim, "clean")
        sim.down(until="now").wait()
        assert (clean_up(sim, "lost").result.ok, left(sim)) == (True, [])


def test_a_subnet_that_was_refused_while_another_cluster_was_going_is_deleted_too():
    with cloud("gateway") as sim:
        sim.cloud.stockout(A, times=1)
        start(sim, count=2, colocate=False, retry_locations=[C])
        (slow,) = [one for one in sim.cloud.clusters() if one.location == C]
        sim.cloud.start_maintenance(PROJECT, C, slow.name, "10m")
        assert (sim.down().wait().ok, left(sim)) == (True, [])
        assert 400 in [one.status for one in sim.calls("subnetworks.delete")]


def test_a_janitor_that_never_waits_gets_there_too():
    with cloud("gateway") as sim:
        start(sim)
        sim.pass_time(HOUR)
        for _ in range(5):
            sim.janitor(until="now").wait()
            sim.pass_time(600)
        assert left(sim) == []


def test_a_dry_run_names_the_plumbing_and_deletes_none():
    with cloud() as sim:
        rule = start(sim).rule("org-rule")
        sim.down(until="now").wait()
        sim.objects.clear()
        sim.pass_time(HOUR)
        janitor = sim.janitor(scan=[PROJECT], poll=20, dry_run=True)
        assert [one.name for one in janitor.wait().leftovers] == [rule.name]
        assert any("would delete" in line and rule.name in line for line in janitor.said())
        assert deleted(sim) == set()


def add_cluster(sim, neighbour):
    body = {"name": "db", "initialNodeCount": 1, "network": neighbour.network.name}
    body["subnetwork"] = neighbour.subnet.name
    sim.cloud.handle("POST", f"/v1/projects/{PROJECT}/locations/{A}/clusters", {"cluster": body})


SIGNS_OF_USE = {
    "the VM bastion": lambda sim, neighbour: neighbour.vm("bastion"),
    "the cluster db": add_cluster,
    "the peering sql": lambda sim, neighbour: neighbour.network.body.update(
        peerings=[{"name": "sql"}]
    ),
    "the VPN gateway ha": lambda sim, neighbour: neighbour.add("vpnGateways", "ha"),
    "the VPN gateway classic": lambda sim, neighbour: neighbour.add("targetVpnGateways", "classic"),
    "the router bgp": lambda sim, neighbour: neighbour.add("routers", "bgp", interfaces=[{}]),
    "the address run": lambda sim, neighbour: neighbour.add(
        "addresses", "run", purpose="SERVERLESS"
    ),
    "instances could not": lambda sim, neighbour: sim.cloud.deny("compute.instances.list"),
    "routes could not": lambda sim, neighbour: sim.cloud.fault("routes.list"),
    "clusters could not": lambda sim, neighbour: sim.cloud.deny("container.clusters.list"),
    "clusters lacks": lambda sim, neighbour: sim.rewrite_replies(
        "clusters.list", lambda reply: reply | {"missingZones": [C]}
    ),
}


@pytest.mark.parametrize("sign", SIGNS_OF_USE)
def test_nothing_of_anothers_is_deleted_from_a_network_that_may_be_in_use(sign):
    with cloud() as sim:
        neighbour = start(sim)
        rule = neighbour.rule("allow-ssh")
        SIGNS_OF_USE[sign](sim, neighbour)
        down = clean_up(sim, "kept")
        assert not down.result.ok
        assert deleted(sim) <= {
            one.path for one in sim.cloud.compute_resources(gone=True) if one.made_by == "client"
        }
        assert any(sign in line and rule.name in line for line in down.said("warning"))


def test_a_zone_that_does_not_answer_may_hide_a_vm():
    with cloud(compute={"unreachable": ["europe-west1-b"]}) as sim:
        rule = start(sim).rule("allow-ssh")
        down = clean_up(sim, "kept")
        assert (down.result.ok, rule.gone_at) == (False, None)
        assert any("europe-west1-b" in line and rule.name in line for line in down.said("warning"))


def test_a_later_down_finishes_once_the_vm_has_gone():
    with cloud() as sim:
        neighbour = start(sim)
        vm, _ = neighbour.vm("bastion"), neighbour.rule("allow-ssh")
        assert not sim.down().wait().ok
        sim.cloud.remove_compute_resource(vm.path)
        assert (sim.down().wait().ok, left(sim)) == (True, [])


@pytest.mark.parametrize("how", ["backend", "route", "bucket", "age"])
def test_a_load_balancer_that_is_not_the_networks_alone_is_named_and_left(how):
    with cloud() as sim:
        neighbour = start(sim)
        elsewhere = neighbour.add("networkEndpointGroups", "far", network="default")
        far = neighbour.add("backendServices", "far", backends=[{"group": link(elsewhere)}])
        bucket = link(far).replace("backendServices", "backendBuckets")
        options = {
            "backend": {"groups": [link(elsewhere)]},
            "route": {"services": [link(far)]},
            "bucket": {"services": [bucket]},
            "age": {"age": HOUR},
        }
        parts, rule = neighbour.balancer("shop", **options[how]), neighbour.rule("org-rule")
        cleanup = sim.down().wait()
        assert not cleanup.ok
        assert [one.path for one in (*parts, elsewhere, far) if one.gone_at] == []
        named = {one.name for one in cleanup.leftovers if one.state == "reported"}
        assert ("shop" in named, "far" in named, rule.deleted_by_client) == (True, False, True)


def test_certificates_external_addresses_and_shared_checks_are_left():
    with cloud() as sim:
        neighbour = start(sim)
        key = neighbour.add("sslCertificates", "key")
        address = neighbour.add(
            "addresses", "ip", scope="global", network=None, address="241.0.0.1"
        )
        parts = neighbour.balancer("shop", certificates=[link(key)], address="241.0.0.1")
        (check,) = [one for one in parts if one.collection == "healthChecks"]
        other = neighbour.add("backendServices", "other", healthChecks=[link(check)])
        cleanup = sim.down().wait()
        assert cleanup.ok
        assert sim.cloud.compute_resources() == [key, address, check, other]
        named = {one.kind for one in cleanup.leftovers if one.state == "reported"}
        assert named == {"sslCertificates", "addresses", "healthChecks"}


@pytest.mark.parametrize("change", ["moved", "replaced"])
def test_a_rule_that_changes_after_the_listing_is_left(change):
    with cloud() as sim:
        neighbour = start(sim)
        rule, down = neighbour.rule("org-rule"), sim.down()

        def meddle(step):
            if step == "before clusters.list" and sim.calls("instances.aggregatedList"):
                down.step = lambda step: None
                if change == "moved":
                    rule.body |= {"network": rule.body["network"].replace("provision", "other")}
                else:
                    sim.cloud.remove_compute_resource(rule.path)
                    neighbour.rule("org-rule")

        down.step = meddle
        assert [one.state for one in down.wait().leftovers] == ["reported"]
        assert "org-rule" in left(sim)


def test_a_strangers_network_of_our_networks_name_is_not_cleared():
    with cloud() as sim:
        neighbour = start(sim)
        sim.down(until="now").wait()
        sim.pass_time(600)
        for one in reversed(made(sim)):
            sim.cloud.remove_compute_resource(one.path)
        sim.cloud.add_compute_resource(neighbour.network.path, neighbour.network.body)
        rule = neighbour.rule("theirs")
        assert (sim.down().wait().ok, rule.gone_at) == (True, None)


def test_a_network_that_is_still_wanted_is_not_cleared_between_its_clusters():
    with cloud(failures=[{"location": A}]) as sim:
        up = sim.up(spec(create_network=True, retry_locations=[C]), wait_cleanup=True)
        sim.pass_time(100)
        rule = Neighbour(sim).rule("org-rule")
        assert (up.wait().state, sim.janitor().wait().ok, rule.gone_at) == ("ready", True, None)


def test_a_ledger_that_expires_before_its_network_does_not_clear_it():
    with cloud() as sim:
        neighbour = start(sim)
        rule, about = neighbour.rule("org-rule"), json.loads(neighbour.network.body["description"])
        later = str(int(about["provision-expires"]) + 2 * HOUR)
        neighbour.network.body["description"] = json.dumps(about | {"provision-expires": later})
        sim.pass_time(HOUR)
        sim.janitor().wait()
        assert (sim.cloud.clusters(), rule.gone_at) == ([], None)


def test_a_missing_role_is_named():
    with cloud("neg") as sim:
        start(sim)
        sim.cloud.deny("compute.networkEndpointGroups.delete")
        assert "roles/compute.loadBalancerAdmin" in "".join(sim.down().wait().problems)
