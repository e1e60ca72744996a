"""A run's own network, NAT and firewall rules, from `up` to `down`."""

from collections import Counter
from ipaddress import IPv4Network
from itertools import combinations

import pytest

from provisioner.results import Run, up_error
from provisioner.spec import lint
from tests.support import discovery
from tests.support.meddling import spec, world
from tests.support.networks import PORTS, WEBHOOKS, left, made, private
from tests.support.runs import FIXED, A, B, C, trail
from tests.support.virtual import PROJECT, Sim

STOCKOUT = [{"location": A}]


@pytest.mark.slow
def test_a_private_pair_fails_over_to_another_region_and_leaves_an_empty_project():
    with world(failures=STOCKOUT) as sim:
        faults = discovery.watch(sim.cloud)
        run = sim.up(private(), wait_cleanup=True).wait()
        assert trail(run) == [(A, "stockout"), (C, "won")]
        assert Counter((one.collection, one.scope) for one in made(sim)) == {
            ("networks", "global"): 1,
            ("subnetworks", "regions/us-east1"): 1,
            ("routers", "regions/us-east1"): 1,
            ("firewalls", "global"): 5,
        }
        plans = [cluster.addresses for cluster in sim.cloud.history]
        blocks = map(IPv4Network, [*(one.pods for one in plans), *{one.nodes for one in plans}])
        assert not any(one.overlaps(other) for one, other in combinations(blocks, 2))
        cleanup = sim.down().wait()
        assert (cleanup.ok, len(cleanup.clusters), len(cleanup.networks)) == (True, 2, 8)
        assert (left(sim), faults) == ([], [])
        # The order of the deletes was right at the first try.
        assert {r.status for r in sim.cloud.requests if r.call.endswith(".delete")} == {200}
        assert len(sim.calls("networks.delete")) == 1


def test_each_rule_targets_one_cluster_and_the_clusters_reach_each_other():
    with world() as sim:
        sim.up(private(tags=["mine"], node_pools=[{"name": "more"}])).wait()
        rules = [one.body for one in made(sim, "firewalls")]
        (between,) = (rule for rule in rules if "targetTags" not in rule)
        for cluster in sim.cloud.clusters():
            ((mine, tag),) = {tuple(pool["config"]["tags"]) for pool in cluster.body["nodePools"]}
            ports, webhooks = (rule for rule in rules if rule.get("targetTags") == [tag])
            assert (mine, ports["sourceRanges"]) == ("mine", PORTS["source_ranges"])
            assert ports["allowed"] == [
                {"IPProtocol": "tcp", "ports": ["30000-32767"]},
                {"IPProtocol": "icmp"},
            ]
            assert webhooks["sourceRanges"] == [cluster.addresses.nodes]
            for block in (cluster.addresses.nodes, cluster.addresses.pods):
                assert IPv4Network(block).subnet_of(IPv4Network(between["sourceRanges"][0]))


def test_a_run_exports_where_gke_put_each_cluster():
    with world() as sim:
        env = Run.of(sim.up(private()).wait()).env
        clusters = sorted(sim.cloud.clusters(), key=lambda cluster: cluster.name)
        assert env["GKE_CLUSTER_NETWORKS"].split(",") == [made(sim, "networks")[0].name] * 2
        assert env["GKE_CLUSTER_SUBNETWORKS"].split(",") == [made(sim, "subnetworks")[0].name] * 2
        assert env["GKE_CLUSTER_POD_RANGES"].split(",") == [c.addresses.pods for c in clusters]
        assert env["GKE_CLUSTER_IDS"].split(",") == [cluster.id for cluster in clusters]


def test_a_move_within_a_region_keeps_its_subnet_and_router():
    with world(failures=STOCKOUT) as sim:
        run = sim.up(private(retry_locations=[B, C])).wait()
        assert trail(run) == [(A, "stockout"), (B, "won")]
        assert len(sim.calls("subnetworks.insert")) == len(sim.calls("routers.insert")) == 1


def test_a_spec_without_these_keys_touches_no_network():
    with world() as sim:
        sim.job(spec()).wait()
        subjects = {request.call.partition(".")[0] for request in sim.cloud.requests}
        assert not subjects & {"networks", "subnetworks", "routers", "firewalls"}


@pytest.mark.parametrize(
    ("keys", "source"),
    [
        ({}, "nodes"),
        ({"master_range": "172.16.0.32/28", "private_nodes": True}, "172.16.0.32/28"),
        ({"autopilot": True, "location": "us-central1"}, "nodes"),
        ({"network": "projects/host/global/networks/default"}, "nodes"),
        ({"create_network": True, "create_subnetwork": "/26", "nat": True}, "nodes"),
    ],
    ids=["default", "master range", "autopilot", "shared vpc", "own subnet"],
)
def test_a_rule_from_the_control_plane_works_in_any_network(keys, source):
    with world() as sim:
        assert sim.up(spec(firewall=[WEBHOOKS], retry_locations=[], **keys)).wait().state == "ready"
        (rule,), (cluster,) = made(sim, "firewalls"), sim.cloud.clusters()
        assert rule.body["sourceRanges"] == [source.replace("nodes", cluster.addresses.nodes)]
        assert rule.body["network"].endswith(cluster.addresses.network)
        assert rule.body["targetTags"][0] in str(cluster.body)
        assert (sim.down().wait().ok, left(sim)) == (True, [])


@pytest.mark.parametrize(
    "cluster",
    [
        {"controlPlaneEndpointsConfig": {"ipEndpointsConfig": {"privateEndpointSubnetwork": "pe"}}},
        {"privateClusterConfig": {"privateEndpointSubnetwork": "pe"}},
    ],
    ids=["current", "deprecated"],
)
def test_the_control_planes_own_subnet_is_the_source_of_its_rule(cluster):
    with world() as sim:
        subnet = f"projects/{PROJECT}/regions/us-central1/subnetworks/pe"
        sim.cloud.add_compute_resource(subnet, {"ipCidrRange": "172.16.9.0/28"})
        sim.up(spec(firewall=[WEBHOOKS], retry_locations=[], cluster=cluster)).wait()
        assert [one.body["sourceRanges"] for one in made(sim)] == [["172.16.9.0/28"]]


def test_many_clusters_get_smaller_pod_ranges_and_further_subnets():
    with Sim(durations=FIXED) as sim:
        wanted = spec(count=20, create_network=True, service_range="/24", retry_locations=[])
        assert "default-pod-range" not in [finding.id for finding in lint(wanted)]
        assert sim.up(wanted).wait().state == "ready"
        assert {one.addresses.pods[-3:] for one in sim.cloud.clusters()} == {"/15"}
        assert len(made(sim, "subnetworks")) == 2


@pytest.mark.parametrize(
    ("scenario", "error_class", "words"),
    [
        ({"quota": {"project": {"NETWORKS": 1}}}, "quota_project", "Raise the NETWORKS quota"),
        ({"missing_permissions": ["compute.networks.create"]}, "permission", "networkAdmin"),
        ({"missing_permissions": ["compute.routers.create"]}, "permission", "networkAdmin"),
        ({"missing_permissions": ["compute.firewalls.create"]}, "permission", "securityAdmin"),
        ({"compute": {"nat_in_insert": False}}, "invalid", "without its NAT"),
    ],
    ids=["quota", "network role", "router role", "firewall role", "no nat"],
)
def test_a_part_that_fails_fails_the_run_with_its_own_cause(scenario, error_class, words):
    with world(**scenario) as sim:
        error = up_error(sim.up(private()).wait())
        assert (error.error_class, len(error.attempts)) == (error_class, 1)
        assert words in str(error)
        assert left(sim) == []


@pytest.mark.parametrize("call", ["networks.insert", "subnetworks.insert", "routers.insert"])
def test_a_passing_fault_in_a_part_is_tried_again_in_the_same_place(call):
    with Sim(durations=FIXED, compute={"failures": [{"call": call, "times": 1}]}) as sim:
        assert trail(sim.up(private()).wait()) == [(A, "transient"), (A, "won")]
        assert (sim.down().wait().ok, left(sim)) == (True, [])


def test_lost_replies_make_nothing_twice():
    with world(faults=[{"call": "*.insert", "kind": "drop", "when": "after"}]) as sim:
        assert trail(sim.up(private()).wait()) == [(A, "won")]
        assert len(made(sim)) == 8
        assert (sim.down().wait().ok, left(sim)) == (True, [])


def test_a_resumed_up_goes_on_in_the_same_network():
    with world() as sim:
        first = sim.up(private())
        sim.pass_time(40)
        first.kill()
        sim.pass_time(300)
        assert sim.up(private()).wait().state == "ready"
        assert len(sim.calls("networks.insert")) == len(sim.calls("subnetworks.insert")) == 1


def test_a_repeated_up_notices_that_a_rule_has_gone():
    with world() as sim:
        sim.up(private()).wait()
        rule = made(sim, "firewalls")[-1]
        sim.cloud.remove_compute_resource(rule.path)
        assert f"{rule.name} was deleted from outside" in sim.up(private()).wait().failure.message
        assert sim.where() == [A, A]


def test_a_session_ends_only_once_its_network_has_gone():
    with world() as sim:
        sim.job(private()).wait()
        assert left(sim) == []


@pytest.mark.slow
def test_a_stuck_create_neither_stalls_nor_fails_a_green_job():
    with world(failures=[{"location": A, "kind": "slow_stockout"}]) as sim:
        job = sim.job(private())
        job.wait()
        job.session.close()
        assert job.ended_at - job.ready_at < 600
        sim.pass_time(30)
        assert {one.scope for one in made(sim)} == {"global", "regions/us-central1"}
        assert (sim.janitor(poll=60).wait().ok, left(sim)) == (True, [])


def test_after_a_signal_nothing_waits_and_down_finishes():
    with world() as sim:
        job = sim.job(private(), lasting=3000)
        sim.pass_time(600)
        job.signal()
        job.wait()
        assert (sim.where(), len(made(sim))) == ([], 8)
        assert (sim.down().wait().ok, left(sim)) == (True, [])


def test_down_without_waiting_does_not_call_the_network_deleted():
    with world() as sim:
        sim.up(private()).wait()
        cleanup = sim.down(until="now").wait()
        assert {one.kind for one in cleanup.remaining} == {
            "network",
            "subnet",
            "router",
            "firewall",
        }
        assert all("cannot be deleted until app-" in one.error for one in cleanup.remaining)


@pytest.mark.slow
def test_a_router_stays_while_another_runs_cluster_may_use_its_nat():
    with world() as sim:
        sim.up(private()).wait()
        names = {"network": made(sim, "networks")[0], "subnetwork": made(sim, "subnetworks")[0]}
        guest = spec(private_nodes=True, **{key: one.name for key, one in names.items()})
        (cluster,) = sim.up(guest, "guest").wait().clusters
        errors = {one.kind: one.error for one in sim.down().wait().remaining}
        assert errors["router"].startswith(
            f"It is already being used by the cluster {cluster.name}"
        )
        assert sim.calls("routers.delete") == []
        assert sim.down("guest").wait().ok
        assert (sim.down().wait().ok, left(sim)) == (True, [])


@pytest.mark.parametrize("replaced", [False, True])
def test_no_delete_is_sent_for_a_router_that_goes_while_its_users_are_listed(replaced):
    with world() as sim:
        sim.up(private()).wait()
        (router,) = made(sim, "routers")

        def meanwhile(listing):
            if made(sim, "routers") and not sim.cloud.clusters():
                sim.cloud.remove_compute_resource(router.path)
                if replaced:
                    sim.cloud.add_compute_resource(router.path)
            return listing

        sim.rewrites["clusters.list"] = meanwhile
        assert sim.down().wait().ok
        assert sim.calls("routers.delete") == []
        assert left(sim) == [router.name] * replaced


def test_a_part_whose_create_has_failed_is_not_waited_for():
    with world(quota={"project": {"NETWORKS": 1}}) as sim:
        run = (up := sim.up(private())).wait()
        assert run.finished(sim.now)
        assert up.ended_at - up.started_at < run.timing.settle


def test_a_strangers_vm_in_the_subnet_is_named_without_a_long_wait():
    with world() as sim:
        sim.up(private()).wait()
        subnet = made(sim, "subnetworks")[0]
        interface = {"network": subnet.body["network"], "subnetwork": subnet.body["selfLink"]}
        theirs = f"projects/{PROJECT}/zones/{A}/instances/theirs"
        sim.cloud.add_compute_resource(theirs, {"networkInterfaces": [interface]})
        down = sim.down()
        errors = {one.kind: one.error for one in down.wait().remaining}
        assert errors.keys() == {"network", "subnet"}
        assert "instances/theirs" in errors["subnet"]
        assert down.ended_at - down.started_at < 900


def test_taking_one_profile_down_leaves_what_the_other_needs():
    keys = {"create_network": True, "firewall": [PORTS], "retry_locations": []}
    with world() as sim:
        sim.up(spec({"name": "west", **keys}, {"name": "east", "location": C, **keys})).wait()
        gone = sim.down(profile="east").wait().networks
        assert [(one.kind, one.location, one.state) for one in gone] == [
            ("subnet", "us-east1", "gone"),
            ("firewall", "global", "gone"),
        ]
        assert (sim.down(profile="west").wait().ok, left(sim)) == (True, [])
