"""The doctor checks each machine that a pool may ask for, and not only the first."""

import pytest

from provisioner.doctor import report
from tests.doctor.test_examination import T4, checks_of, regional
from tests.support.pools import GPU, A, B, C, F, pool_sim, tries, with_pools

T4_FALLBACK = "pool gpu as n1-standard-4+nvidia-tesla-t4"
NO_T4 = {"zones": {zone: {"accelerators": ["nvidia-l4"]} for zone in (A, B, C, F)}}


def rows(sim, wanted, status="failed"):
    found = report.document(checks_of(sim, wanted))["checks"]
    return [(r["check"], r["fallback"], r["message"]) for r in found if r["status"] == status]


def test_each_choice_is_checked_and_a_sound_spec_passes():
    pool = {**GPU, "fallbacks": [T4, {"flex_start": True}]}
    wanted = with_pools(pool, node_locations="any", fallbacks=["n2-standard-4"])
    with pool_sim() as sim:
        assert rows(sim, wanted) == []
        checked = [one for check, one, _ in rows(sim, wanted, "passed") if check == "machines"]
        assert checked == [
            *(None, T4_FALLBACK, "pool gpu as g2-standard-8+nvidia-l4+flex_start"),
            "n2-standard-4",
        ]
        assert f"app in {A}, with {T4_FALLBACK}" in report.lines(checks_of(sim, wanted))


@pytest.mark.slow
def test_any_passes_where_only_another_zone_offers_the_machine():
    with pool_sim(zones={A: {"accelerators": []}}) as sim:
        wanted = with_pools({**GPU, **T4})
        assert rows(sim, wanted) == []
        assert tries(sim.up(wanted).wait()) == [(B, "won")]


def test_a_pool_that_no_zone_of_the_region_can_hold_fails():
    with pool_sim(**NO_T4) as sim:
        problem = "No zone of us-central1 is up and offers n1-standard-4+nvidia-tesla-t4."
        assert rows(sim, with_pools({**GPU, **T4})) == [("machines", None, problem)]


def test_a_fallback_that_only_other_regions_offer_is_said_to_be_passed_over():
    with pool_sim(**NO_T4) as sim:
        wanted = with_pools({**GPU, "fallbacks": [T4]})
        assert rows(sim, wanted) == []
        [said] = [text for _, one, text in rows(sim, wanted, "passed") if one == T4_FALLBACK]
        assert said.endswith("so this fallback is passed over.")


@pytest.mark.parametrize("zones", ["any", [A]])
def test_a_misspelt_fallback_fails(zones):
    pool = {**GPU, "node_locations": zones, "fallbacks": ["n2-standrad-4"]}
    with pool_sim() as sim:
        [(check, fallback, _)] = rows(sim, with_pools(pool))
        assert (check, fallback) == ("machines", "pool gpu as n2-standrad-4")


def test_the_quota_of_each_choice_is_checked():
    with pool_sim(**regional(NVIDIA_L4_GPUS=1, NVIDIA_T4_GPUS=0)) as sim:
        shortage = "NVIDIA_T4_GPUS in us-central1: 0 of 0 free, and the run needs 1."
        assert rows(sim, with_pools({**GPU, "fallbacks": [T4]})) == [
            ("quota", T4_FALLBACK, shortage)
        ]


@pytest.mark.slow
def test_a_regional_cluster_with_any_counts_the_nodes_of_one_zone():
    wanted = with_pools(location="us-central1", node_locations="any")
    with pool_sim(**regional(NVIDIA_L4_GPUS=1, INSTANCES=3)) as sim:
        assert rows(sim, wanted) == []
        assert sim.up(wanted).wait().state == "ready"


def test_pools_need_the_permission_to_change_the_cluster():
    with pool_sim(missing_permissions=["container.clusters.update"]) as sim:
        [(_, _, message)] = rows(sim, with_pools())
        assert "for creating and deleting node pools" in message
