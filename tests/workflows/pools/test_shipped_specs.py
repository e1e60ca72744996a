"""The GPU and TPU specs in `specs/` come up under stockouts, with their devices verified."""

import pytest

from provisioner.spec import load_spec
from tests.spec.writing import ROOT
from tests.support.pools import L4, pool_sim
from tests.support.virtual import PROJECT


def winner(sim, name):
    wanted = load_spec(ROOT / "specs" / f"{name}.yaml").model_copy(update={"project": PROJECT})
    run = sim.up(wanted, readiness=True).wait()
    assert run.state == "ready", run.failure
    [pool] = [one for one in run.pools if one.in_use]
    clusters = len(sim.cloud.history)
    assert sim.down().wait().ok
    assert sim.cloud.clusters() == []
    return pool.choice.in_words(""), clusters


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stockout", "slow_stockout"])
def test_the_gpu_spec_goes_through_every_l4_to_a_t4_in_one_cluster(kind):
    with pool_sim() as sim:
        sim.cloud.fail("*", kind, machine_type=L4)
        sim.cloud.fail("us-central1-a", kind, machine_type="n1-standard-8")
        assert winner(sim, "gpu") == ("n1-standard-8+nvidia-tesla-t4 in us-central1-b", 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stockout", "slow_stockout", "silent_stockout"])
def test_the_tpu_spec_moves_to_another_region_and_generation(kind):
    with pool_sim() as sim:
        sim.cloud.fail("*", kind, machine_type="ct6e-standard-4t")
        sim.cloud.fail("us-east5-*", kind, machine_type="ct5lp-hightpu-4t")
        assert winner(sim, "tpu") == ("ct5lp-hightpu-4t+spot in us-central1-a", 2)
