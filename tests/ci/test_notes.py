"""What a job says at its end of the things that it could not delete."""

from provisioner.ci.github import summary
from provisioner.ci.notes import remaining_notes
from provisioner.results import Run
from tests.support.networks import made
from tests.support.runs import FIXED, A
from tests.support.virtual import ENDPOINT, PROJECT, Sim, spec


def said(sim):
    run, workspace = Run.of(sim.ledger()), sim.new_process().workspace("run")
    return *remaining_notes(workspace, run, kept=False), summary(run, None, ENDPOINT)


def test_the_janitor_is_not_promised_for_a_network_that_a_vm_is_in():
    with Sim(durations=FIXED) as sim:
        sim.up(spec(create_network=True, timing={"poll": "30s"})).wait()
        interfaces = [{"network": made(sim, "networks")[0].body["selfLink"]}]
        path = f"projects/{PROJECT}/zones/{A}/instances/bastion"
        sim.cloud.add_compute_resource(path, {"networkInterfaces": interfaces})
        sim.down(until="accepted").wait()
        assert [("bastion" in text, "janitor" in text) for text in said(sim)] == [(True, False)] * 2


def test_the_janitor_is_promised_for_a_network_that_only_waits_for_its_cluster():
    with Sim(durations=FIXED) as sim:
        sim.up(spec(create_network=True, timing={"poll": "30s"})).wait()
        sim.down(until="now").wait()
        assert ["janitor" in text for text in said(sim)] == [True, True]
