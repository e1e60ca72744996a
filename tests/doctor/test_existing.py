"""The doctor checks an existing cluster, and only what a run needs in order to add pools."""

import pytest

from provisioner.doctor import report
from tests.doctor.test_examination import checks_of, found
from tests.support.existing import SHARED, shared_sim, visit, writes
from tests.support.pools import GPU, A
from tests.support.virtual import PROJECT


@pytest.fixture
def sim():
    with shared_sim() as sim:
        yield sim


def checked(sim, wanted):
    rows = report.document(checks_of(sim, wanted))["checks"]
    return [(row["check"], row["status"]) for row in rows if row["location"]]


def test_the_cluster_and_the_pools_are_checked_and_no_network_or_version(sim):
    assert checked(sim, visit()) == [(one, "passed") for one in ("cluster", "machines", "quota")]
    assert checked(sim, visit(node_pools=[])) == [("cluster", "passed")]
    assert found(sim, visit({**GPU, "fallbacks": [{"flex_start": True}]})) == []
    assert writes(sim) == []


def test_each_cluster_of_the_route_that_could_not_be_used_is_named(sim):
    sim.cloud.add_cluster(PROJECT, "us-east1-c", "broken").status = "ERROR"
    sim.cloud.add_cluster(PROJECT, "us-east1", "auto", body={"autopilot": {"enabled": True}})
    route = {"us-central1": SHARED, "us-east1-c": "broken", "us-east1": "auto"}
    others = [{"location": at, "existing_cluster": name} for at, name in route.items()]
    missing, broken, autopilot = found(sim, visit(retry_locations=others))
    assert missing[2].startswith(f"There is no cluster {SHARED} in us-central1 of project")
    assert broken[2].startswith("broken has the status ERROR")
    assert autopilot[2].startswith("auto is an Autopilot cluster")


def test_adding_pools_needs_update_and_no_right_to_create_or_delete_clusters(sim):
    sim.cloud.deny("container.clusters.create", "container.clusters.delete")
    assert found(sim, visit()) == []
    sim.cloud.deny("container.clusters.update")
    [(check, _, said)] = found(sim, visit())
    assert check == "permissions"
    assert "container.clusters.update, for adding node pools to an existing cluster" in said
    assert found(sim, visit(node_pools=[])) == []


def test_what_the_doctor_passes_is_enough_for_a_run(sim):
    sim.cloud.deny(*(f"container.clusters.{verb}" for verb in ("create", "delete", "list")))
    wanted = visit(*({"name": name, "num_nodes": 1} for name in "abc"))
    assert found(sim, wanted) == []
    assert sim.up(wanted, readiness=True).wait().state == "ready"
    assert sim.down().wait().ok


def test_a_machine_that_the_clusters_zone_lacks_fails():
    with shared_sim(zones={A: {"accelerators": []}}) as sim:
        wanted = visit({**GPU, "node_locations": [A]})
        assert {check for check, *_ in found(sim, wanted)} == {"machines"}
