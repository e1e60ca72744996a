"""The read of a cluster's volumes before its delete: when it is made, and what it costs."""

from dataclasses import replace

import pytest

from provisioner.health import KubeError
from provisioner.resources.cluster.commands import ClusterTask, Finished
from provisioner.state.bucket import Unavailable
from provisioner.state.local import LocalStore
from tests.guarantees.harm import cut_off
from tests.resources.leftovers.test_clean import HOUR, POLICY, leaving, left, volumes
from tests.support.leftovers import run_job
from tests.support.virtual import Sim, spec

WITH_TEARDOWN = spec(teardown=[["kubectl"]])


def before_each_request(process, act):
    connect = process.world.connect_kube

    def connect_kube(server, authority):
        kube = connect(server, authority)

        def transport(target, timeout):
            act(target, timeout)
            return kube.transport(target, timeout)

        return replace(kube, transport=transport)

    process.world = replace(process.world, connect_kube=connect_kube)


def delay_requests(process, seconds, containing=""):
    def wait(target, timeout):
        if containing in target:
            process.runtime.sleep(min(seconds, timeout))
            if seconds > timeout:
                raise KubeError("no reply came in time", "slow")

    before_each_request(process, wait)


def teardown_sets(policy, sim, monkeypatch):
    def execute(task, label, command, env):
        task.sleep(2)
        volumes(sim)[0]["spec"][POLICY] = policy
        task.sleep(20)
        return Finished(None, "")

    monkeypatch.setattr(ClusterTask, "execute", execute)


@pytest.mark.parametrize("command", ["run", "down"])
@pytest.mark.parametrize(("policy", "stays"), [("Retain", ["disk"]), ("Delete", [])])
def test_the_policy_that_teardown_leaves_counts(monkeypatch, command, policy, stays):
    with leaving("disk") as sim:
        teardown_sets(policy, sim, monkeypatch)
        (run_job(sim, WITH_TEARDOWN) if command == "run" else sim.up(WITH_TEARDOWN)).wait()
        assert sim.down(spec=WITH_TEARDOWN).wait().ok
        assert (sim.where(), left(sim)) == ([], stays)


@pytest.mark.parametrize("cut_short_by", ["signal", "timeout"])
def test_a_disk_is_kept_if_no_read_follows_teardown(monkeypatch, cut_short_by):
    with leaving("disk") as sim:
        teardown_sets("Retain", sim, monkeypatch)
        sim.up(WITH_TEARDOWN, readiness=True).wait()
        down = sim.down(spec=WITH_TEARDOWN, timeout=6 if cut_short_by == "timeout" else 600)
        if cut_short_by == "signal":
            delay_requests(down, 1.8)
            sim.pass_time(10)
            down.signal()
        down.wait()
        sim.pass_time(HOUR)
        assert sim.down().wait().ok
        assert (sim.where(), left(sim)) == ([], ["disk"])


@pytest.mark.parametrize("command", ["down", "janitor"])
@pytest.mark.parametrize(("seconds", "containing"), [(60, "kube-system"), (1.8, "")])
def test_a_slow_server_does_not_hide_that_a_disk_was_saved(command, seconds, containing):
    with leaving("disk") as sim:
        sim.up(spec(ttl="1h"), readiness=True).wait()
        volumes(sim)[0]["spec"][POLICY] = "Retain"
        sim.pass_time(HOUR)
        delay_requests(process := getattr(sim, command)(), seconds, containing)
        assert (process.wait().ok, sim.where(), left(sim)) == (True, [], ["disk"])


def test_a_jobs_read_of_its_volumes_counts_although_gke_fails_beside_it():
    with leaving("disk") as sim:
        job = run_job(sim, spec(), readiness=True)
        sim.clock.run(lambda: job.ready_at)
        sim.pass_time(30)
        volumes(sim)[0]["spec"][POLICY] = "Retain"
        sim.cloud.fault("clusters.get", status=503, times=1)
        job.wait()
        assert (sim.down().wait().ok, left(sim)) == (True, ["disk"])


def test_a_job_sends_its_delete_as_soon_as_one_that_reads_no_volumes():
    def delay(choice):
        with Sim() as sim:
            job = run_job(sim, spec().model_copy(update={"leftovers": choice}))
            job.world = replace(job.world, store=LocalStore(sim.folders / "state"))
            job.wait()
            return sim.calls("clusters.delete")[0].at - job.tests_ended_at

    assert delay("clean") == pytest.approx(delay("ignore"))


@pytest.mark.parametrize(("volumes_take", "reads"), [(0, 1), (2, 2)])
def test_gke_is_asked_again_before_the_delete_if_the_volumes_took_long(volumes_take, reads):
    with Sim() as sim:
        sim.up(spec()).wait()
        before = len(sim.calls("clusters.get"))
        delay_requests(sim.down(until="accepted"), volumes_take)
        sim.clock.run(lambda: sim.calls("clusters.delete"))
        assert len(sim.calls("clusters.get")) - before == reads


def test_a_read_that_a_signal_did_not_wait_for_serves_no_later_try_to_delete():
    def slowly(server, authority):
        down.signal()
        down.runtime.sleep(0.2)
        return connect(server, authority)

    with Sim() as sim:
        sim.up(spec()).wait()
        sim.cloud.fault("clusters.delete", status=503, times=1)
        before, down = len(sim.cloud.requests), sim.down()
        connect = down.world.connect_kube
        down.world = replace(down.world, connect_kube=slowly)
        sim.clock.run(lambda: len(sim.calls("clusters.delete")) == 2)
        calls = [one.call for one in sim.cloud.requests[before:] if one.call.startswith("clusters")]
        assert calls[-3:] == ["clusters.delete", "clusters.get", "clusters.delete"]


def test_a_janitor_tries_an_unreachable_cluster_only_once():
    def refuse(target, timeout):
        tried.append(target)
        raise KubeError("connecting timed out", "unreachable")

    with Sim() as sim:
        sim.up(spec(ttl="1h")).wait()
        sim.pass_time(HOUR)
        janitor, tried = sim.janitor(), []
        before_each_request(janitor, refuse)
        assert (janitor.wait().ok, sim.where(), len(tried)) == (True, [], 1)


@pytest.mark.parametrize("kind", ["legacy_l4", "l4"])
def test_a_down_that_could_not_store_its_read_leaves_the_rules_as_proof_until_last(kind):
    with leaving(kind) as sim:
        sim.up(spec()).wait()
        cut_off(down := sim.down(), hanging=False)
        sim.clock.run(lambda: sim.calls("forwardingRules.delete"))
        sim.pass_time(0.5)
        down.kill()
        sim.pass_time(HOUR)
        assert (sim.down().wait().ok, left(sim)) == (True, [])


def test_a_down_that_could_not_see_anothers_read_leaves_the_disk_to_the_next():
    def unreachable(target, timeout):
        raise KubeError("connecting timed out", "unreachable")

    def bucket_fails_until_the_leftovers_are_named(what):
        at_the_bucket = "." not in what.split()[1] and what != "before authenticate"
        if at_the_bucket and "gcloud compute disks" not in str(first.said("warning")):
            raise Unavailable("The bucket cannot be reached.", "transient")

    with leaving("disk") as sim:
        sim.up(spec()).wait()
        sim.cloud.fault(call="clusters.delete", status=503, times=1)
        first = sim.down()
        before_each_request(first, unreachable)
        sim.clock.run(lambda: sim.calls("clusters.delete"))
        first.step = bucket_fails_until_the_leftovers_are_named
        sim.down(until="now").wait()
        first.wait()
        assert (sim.where(), left(sim)) == ([], ["disk"])
        assert (sim.down().wait().ok, left(sim)) == (True, [])
