import json

import pytest

from provisioner.errors import ProvisionError
from provisioner.fleet import inventory_report
from provisioner.fleet.inventory import Inventory, describe, take_inventory
from provisioner.gke import labels
from provisioner.gke.resources import Address, GkeCluster
from tests.support.pools import L4, A, pool_sim, with_pools
from tests.support.virtual import PROJECT, Sim, spec

DESCRIBED = {
    "name": "app",
    "status": "RUNNING",
    "createTime": "2026-03-01T08:00:00+00:00",
    "locations": ["us-central1-a"],
    "currentNodeCount": 1,
    "nodePools": [{"initialNodeCount": 1, "config": {"machineType": "n4-standard-2"}}],
}
AT = Address(PROJECT, "us-central1-a", "app")
CREATED = GkeCluster(AT, DESCRIBED).created_at


def after_ten_hours(at=AT, **fields):
    return describe(GkeCluster(at, DESCRIBED | fields), CREATED + 36000)


def pool(machine, nodes=2, **config):
    return {"initialNodeCount": nodes, "config": {"machineType": machine, **config}}


def take(sim):
    return sim.start(lambda world: take_inventory(world, PROJECT, 60)).wait()


def test_it_shows_what_runs_from_one_listing_and_no_ledger():
    with Sim() as sim:
        sim.cloud.add_cluster(PROJECT, "us-east1", "theirs", {labels.OWNER: "forged"})
        sim.up(spec(machine_type="e2-standard-4"), "pr-7").wait()
        name = sim.ledger("pr-7").clusters[0].name
        spare = labels.ownership(labels.spare_id(1), "t", None) | {labels.OWNER: "nightly"}
        sim.objects.clear()
        sim.pass_time(sim.cloud.history[1].created_at + 3600 - sim.now)
        sim.cloud.add_cluster(PROJECT, "us-central1-b", "next", spare)
        sim.pass_time(3630)
        del sim.cloud.requests[:]
        inventory = take(sim)
        assert [request.call for request in sim.cloud.requests] == ["clusters.list"]
    assert list(inventory_report.lines(inventory, everything=False)) == [
        "CLUSTER     LOCATION       STATE    AGE    LEFT  VCPU-H  EST. $",
        f"{name}  us-central1-a  running   2h   3h59m    24.1    1.01",
        "  3 x e2-standard-4, run pr-7",
        "next        us-central1-b  running   1h  no end     6.1    0.20",
        "  3 x e2-medium, spare, run spare-0000000000000001, owner nightly",
        "",
        "2 clusters in ci-project. 30.2 vCPU-hours so far. About $1.21: an estimate from",
        "us-central1's list prices of September 2026, without disks, traffic or",
        "discounts.",
        "--all also shows 1 cluster that provision did not make.",
    ]
    *_, spare, theirs = inventory_report.document([], [inventory], everything=True)["clusters"]
    assert (spare["spare"], spare["time_left"], spare["never_expires"]) == (True, None, True)
    assert (theirs["ours"], theirs["owner"], theirs["machines"]) == (False, None, {"e2-medium": 9})


def test_a_cluster_that_real_gke_described(shared):
    exchanges = json.loads((shared / "recordings/gke-cluster.json").read_text())["exchanges"]
    real = next(one["response"] for one in exchanges if "masterAuth" in one["response"])
    cluster = GkeCluster(AT, real)
    found = describe(cluster, cluster.created_at + 36000)
    assert (found.machines, found.vcpu_hours) == ({"n4-standard-2": 1}, 20)
    assert found.estimated_cost == pytest.approx(10 * (0.10 + 0.0907))


def cards(name, count=1):
    return [{"acceleratorType": name, "acceleratorCount": str(count)}]


RESERVED = {"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["ours"]}
SYSTEM, AUTOSCALED = pool("e2-medium"), {"autoscaling": {"enabled": True}}


@pytest.mark.parametrize(
    ("machine", "config", "listed"),
    [
        ("n2-standard-8", {"spot": True}, 0.233),
        ("n1-highmem-8", {"preemptible": True}, 0.281),
        ("n1-standard-4", {"accelerators": cards("nvidia-tesla-t4", 2)}, 0.190 + 2 * 0.35),
        ("g2-standard-24", {"accelerators": cards("nvidia-l4", 2)}, 2.001),
        ("g2-standard-24", {}, 2.001),
        ("a3-highgpu-8g", {"reservationAffinity": RESERVED}, 88.49),
        ("a3-highgpu-8g", {"spot": True}, 52.962),
        ("a4-highgpu-8g", {"flexStart": True}, 64.44),
        ("ct6e-standard-4t", {}, 10.8),
    ],
)
def test_a_node_costs_what_its_source_lists_for_the_whole_machine(machine, config, listed):
    found = after_ten_hours(nodePools=[pool(machine, 1, **config)])
    assert found.estimated_cost / 10 - 0.10 == pytest.approx(listed, abs=0.001)
    assert found.why_no_cost is None


@pytest.mark.parametrize(
    ("fields", "vcpu_hours", "why"),
    [
        ({"nodePools": [pool("c3-highmem-4")]}, 40, "no price for c3-highmem-4"),
        ({"nodePools": [pool("g4-standard-6")]}, 60, "no price for g4-standard-6"),
        ({"nodePools": [pool("g2-standard-4", flexStart=True)]}, 40, "nvidia-l4+flex_start"),
        ({"nodePools": [pool("n1-standard-4", accelerators=cards("x"))]}, 40, "n1-standard-4+x"),
        ({"nodePools": [pool("ct6e-standard-4t", spot=True)]}, None, "ct6e-standard-4t+spot"),
        ({"nodePools": [pool("a4-highgpu-8g", reservationAffinity=RESERVED)]}, None, "a4-highgpu"),
        ({"releaseChannel": {"channel": "EXTENDED"}}, 20, "extended channel"),
        ({"autopilot": {"enabled": True}}, None, "Autopilot"),
        ({"nodePools": [SYSTEM, pool("g2-standard-4")], "currentNodeCount": 7}, None, "each pool"),
    ],
)
def test_a_cost_is_blank_where_any_part_of_it_is_unknown_and_says_why(fields, vcpu_hours, why):
    found = after_ten_hours(**fields)
    assert (found.vcpu_hours, found.estimated_cost) == (vcpu_hours, None)
    assert why in found.why_no_cost


def test_a_cluster_of_unknown_age_has_no_figures():
    found = after_ten_hours(createTime="soon")
    assert (found.vcpu_hours, found.estimated_cost) == (None, None)


@pytest.mark.parametrize(
    ("further", "present", "gpu_nodes"),
    [
        ([pool("a2-highgpu-1g", 1)], 3, 1),
        ([pool("a2-highgpu-1g", 0) | AUTOSCALED], 2, 0),
        ([pool("a2-highgpu-1g", 0) | AUTOSCALED], 6, 4),
        ([pool("a3-highgpu-8g") | {"status": "PROVISIONING"}, pool("a2-highgpu-1g")], 4, 2),
    ],
)
def test_the_nodes_of_now_are_counted_in_the_pools_that_can_have_them(further, present, gpu_nodes):
    found = after_ten_hours(nodePools=[SYSTEM, *further], currentNodeCount=present)
    gpus = {"a2-highgpu-1g+nvidia-tesla-a100": gpu_nodes} if gpu_nodes else {}
    assert found.machines == {"e2-medium": 2} | gpus
    assert found.estimated_cost == pytest.approx(10 * (0.167 + gpu_nodes * 3.6734))


@pytest.mark.slow
def test_a_pool_that_is_created_on_its_own_counts_in_its_cluster_from_its_own_start():
    with pool_sim() as sim:
        sim.cloud.stockout(A, machine_type=L4)
        run = sim.up(with_pools()).wait()
        sim.pass_time(600)
        (found,) = take(sim).clusters
        pool_age = sim.now - run.pools[-1].started_at
    assert found.machines == {"e2-medium": 2, f"{L4}+nvidia-l4": 1}
    assert pool_age < found.age - 300
    dollars = (0.167 * found.age + 0.8536 * pool_age) / 3600
    assert found.estimated_cost == pytest.approx(dollars, abs=0.001)


def test_long_and_foreign_text_fits_80_columns_as_text():
    nasty = labels.ownership("r" * 63, "t", 1) | {labels.OWNER: "\x1b[2J\n::error::" + "o" * 63}
    at = Address(PROJECT, "northamerica-northeast1-a", "n" * 39)
    clusters = [after_ten_hours(at, resourceLabels=nasty, status="PROVISIONING")]
    clusters.append(after_ten_hours(autopilot={"enabled": True}))
    lines = list(inventory_report.lines(Inventory(PROJECT, clusters, ()), everything=True))
    assert max(map(len, lines)) <= 80
    assert not [line for line in lines if "\x1b" in line or line.lstrip().startswith("::")]
    assert (lines[1], lines[2].split()[3]) == ("n" * 39, "expired")
    assert "  no estimate: Autopilot bills by the Pod" in lines
    assert " ".join(lines).endswith("It leaves out 1 cluster with no estimate.")


def test_a_refusal_names_the_role():
    with Sim(forbidden_projects=[PROJECT]) as sim, pytest.raises(ProvisionError) as caught:
        take(sim)
    assert "Cannot list the clusters of ci-project" in str(caught.value)
    assert "roles/container.clusterAdmin" in str(caught.value)
