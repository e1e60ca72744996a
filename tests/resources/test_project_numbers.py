"""A project may be given by its number, although Compute's and GKE's links have its id."""

import pytest

from provisioner.spec import load_spec
from tests.support.networks import PORTS, left, made
from tests.support.runs import FIXED, A
from tests.support.virtual import PROJECT, Sim

NUMBER = "123456789012"


def cloud(**scenario):
    return Sim(durations=FIXED, project_numbers={PROJECT: int(NUMBER)}, **scenario)


def spec(project, leftovers="delete", **keys):
    profile = {"name": "app", "location": A, "create_network": True, "nat": True} | keys
    top = {"project": project, "ttl": "1h", "leftovers": leftovers, "timing": {"poll": "20s"}}
    return load_spec({**top, "up": [{"firewall": [PORTS]} | profile]})


def test_a_network_is_created_and_deleted():
    with cloud() as sim:
        assert sim.up(spec(NUMBER)).wait().state == "ready"
        assert all(f"/projects/{PROJECT}/" in one.body["selfLink"] for one in made(sim))
        assert (sim.down().wait().ok, left(sim)) == (True, [])


@pytest.mark.parametrize(
    ("created", "scanned"), [(NUMBER,) * 2, (NUMBER, PROJECT), (PROJECT, NUMBER)]
)
def test_the_janitor_finds_a_network_by_either_name(created, scanned):
    with cloud() as sim:
        sim.up(spec(created)).wait()
        sim.objects.clear()
        sim.pass_time(3600)
        assert (sim.janitor(scan=[scanned], poll=20).wait().ok, left(sim)) == (True, [])


@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_leftovers_and_plumbing_are_deleted_in_order(ledger):
    kinds = ["disk", "legacy_l4", "l4", "ingress", "gateway", "firewall"]
    with cloud(leftovers=[{"kinds": kinds, "lookalikes": []}]) as sim:
        sim.up(spec(NUMBER)).wait()
        if ledger == "lost":
            sim.objects.clear()
        assert (sim.down(poll=20).wait().ok, left(sim)) == (True, [])
        assert {r.status for r in sim.cloud.requests if r.call.endswith(".delete")} == {200}


def test_a_description_with_another_projects_number_proves_nothing():
    with cloud() as sim:
        sim.up(spec(NUMBER, create_network=False, nat=False)).wait()
        (rule,) = made(sim)
        copy = sim.cloud.add_compute_resource(
            rule.path.replace(PROJECT, "other"), rule.body | {"network": "default"}
        )
        sim.objects.clear()
        sim.pass_time(3600)
        assert sim.janitor(scan=["other"], poll=20).wait().networks == ()
        assert copy.gone_at is None
