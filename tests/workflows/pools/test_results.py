"""A job learns which machines it got, and the reports name the zone and machine of each try."""

import json

import pytest

from provisioner.ci.documents import run_document
from provisioner.ci.github import outputs, summary
from provisioner.ci.junit import junit
from provisioner.results import Pool, Run
from tests.support.pools import GPU, L4, A, B, C, pool_sim, with_pools
from tests.support.virtual import spec

T4 = {"machine_type": "n1-standard-8", "accelerators": "nvidia-tesla-t4", "spot": True}
CPU = {"name": "cpu", "machine_type": "n2-standard-4"}


@pytest.fixture(scope="module")
def moved():
    with pool_sim() as sim:
        sim.cloud.stockout("*", machine_type=L4)
        sim.cloud.stockout(A, machine_type="n1-standard-8", slow=True)
        return Run.of(sim.up(with_pools({**GPU, "fallbacks": [T4]})).wait())


def result_of(wanted, *empty):
    with pool_sim() as sim:
        for machine_type in empty:
            sim.cloud.stockout("*", machine_type=machine_type)
        return Run.of(sim.up(wanted).wait())


def test_the_result_lists_only_the_pools_that_won(moved):
    default, gpu = moved.clusters[0].pools
    assert default == Pool("default-pool", "default-pool", (A,), "e2-medium", (), "on_demand")
    assert gpu == Pool("gpu", gpu.gke_name, (B,), "n1-standard-8", ("nvidia-tesla-t4",), "spot")
    assert gpu.gke_name.startswith("gpu-")


def test_the_json_the_environment_and_the_actions_output_agree(moved):
    [cluster] = json.loads(json.dumps(run_document(moved)))["clusters"]
    expected = [{"cluster": cluster["name"], **pool} for pool in cluster["pools"]]
    assert [pool["zones"] for pool in expected] == [[A], [B]]
    assert json.loads(moved.env["GKE_POOLS"]) == json.loads(outputs(moved)["pools"]) == expected


def test_the_reports_name_each_try_of_a_pool(moved):
    *_, starved, won = moved.attempts
    assert (starved.pool, starved.zones, starved.outcome, starved.error_class) == (
        *("gpu", (A,)),
        *("abandoned", "stockout"),
    )
    assert (won.outcome, won.machines) == ("won", "n1-standard-8+nvidia-tesla-t4+spot")
    assert f"| app, pool gpu | {C} with {L4}+nvidia-l4 |" in summary(moved, None, "")
    cases = junit(b"", "provision", [], moved.attempts).decode()
    assert f"Up attempt 2: app, pool gpu in {A} with {L4}+nvidia-l4" in cases


def test_pools_in_the_clusters_own_create_are_listed_with_the_zones_that_gke_chose():
    [cluster] = result_of(with_pools(CPU, location="us-central1")).clusters
    assert [(pool.gke_name, len(pool.zones)) for pool in cluster.pools] == [
        ("default-pool", 3),
        ("cpu", 3),
    ]


@pytest.mark.slow
def test_a_further_pool_that_names_no_zones_has_its_clusters():
    wanted = with_pools({**CPU, "fallbacks": ["e2-standard-4"]}, location="us-central1")
    default, cpu = result_of(wanted).clusters[0].pools
    assert (cpu.zones, len(cpu.zones)) == (default.zones, 3)


def test_an_attempt_names_the_default_pools_machine_where_that_has_fallbacks():
    run = result_of(spec(retry_locations=[], fallbacks=["n2-standard-4"]), "e2-medium")
    assert [one.where for one in run.attempts] == [f"{A} with e2-medium", f"{A} with n2-standard-4"]
    assert run.clusters[0].pools[0].machine_type == "n2-standard-4"


def test_autopilot_has_no_pools():
    run = result_of(spec(location="us-central1", retry_locations=[], autopilot=True))
    assert (run.env["GKE_POOLS"], run.attempts[0].where) == ("[]", "us-central1")
