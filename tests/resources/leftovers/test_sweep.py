"""Leftovers among a stranger's look-alikes, through `down`, a session's end and the janitor."""

from pathlib import Path

import pytest

from provisioner.state.ledger_format import decode
from tests.support import discovery
from tests.support.leftovers import deletable, deleted, spec
from tests.support.virtual import PROJECT, Sim

SAMPLE = Path(__file__).parents[2] / "state/samples/ledger-v2-leftovers.json"
HOUR = 3600


def leaving(*kinds, lookalikes=(), **scenario):
    return Sim(leftovers=[{"kinds": kinds, "lookalikes": lookalikes}], **scenario)


def up(sim, choice="delete", readiness=False, **keys):
    assert sim.up(spec(choice, **keys), readiness=readiness).wait().state == "ready"


def only(sim, collection):
    (found,) = [one for one in sim.cloud.compute_resources() if one.collection == collection]
    return found


def finished(sim):
    return sim.ledger().finished(sim.now)


def looks(sim):
    return len(sim.calls("snapshots.list"))


def on_first(process, step, action):
    pending = [action]
    process.step = lambda what: pending.pop()() if what == step and pending else None


@pytest.mark.parametrize("disk_labels", ["cluster_id", "inherited"])
def test_delete_removes_every_proven_leftover_and_nothing_else(disk_labels):
    with Sim(leftovers=[{"disk_labels": disk_labels}], compute={"page_size": 3}) as sim:
        up(sim)
        cleanup = sim.down().wait()
        assert cleanup.ok
        assert finished(sim)
        assert deleted(sim) == deletable(sim)
        assert sum(one.state == "deleted" for one in cleanup.leftovers) == len(deleted(sim)) == 46
        # No delete was sent before its turn, or for something in use.
        assert {one.status for one in sim.cloud.requests if one.call.endswith(".delete")} == {200}
        reported = {one.name for one in cleanup.leftovers if one.state == "reported"}
        roles = {one.role for one in sim.cloud.compute_resources() if one.name in reported}
        assert roles == {"attached_disk", "snapshot", "gateway", "route", "user_rule"}


@pytest.mark.slow
def test_every_request_is_as_googles_documents_describe():
    with Sim(leftovers=[{}], compute={"page_size": 3}) as sim:
        faults = discovery.watch(sim.cloud)
        up(sim)
        sim.down().wait()
        assert faults == []
        assert deleted(sim) == deletable(sim)


def test_report_deletes_nothing_and_gives_the_commands():
    with leaving("regional_disk", lookalikes=["same_name", "old_disk"]) as sim:
        up(sim, "report")
        (leftover,) = (down := sim.down()).wait().leftovers
        assert (down.result.ok, finished(sim), deleted(sim)) == (True, True, set())
        command = f"gcloud compute disks delete {leftover.name} --region us-central1"
        assert down.said("warning") == [
            f"{leftover.left_by} left these behind. `leftovers: delete` in the spec removes such "
            f"things, as does:\n  {command} --project {PROJECT}"
        ]


@pytest.mark.parametrize(("at_up", "at_down"), [("delete", "report"), ("report", "delete")])
def test_a_disk_is_deleted_only_if_the_spec_given_to_down_agrees(at_up, at_down):
    with leaving("regional_disk") as sim:
        up(sim, at_up)
        (leftover,) = (down := sim.down(spec=spec(at_down))).wait().leftovers
        assert (leftover.state, finished(sim), deleted(sim)) == ("reported", True, set())
        assert down.said("warning")[0].endswith(f"says `{at_down}`. Its leftovers are not deleted.")


def test_the_spec_given_to_down_also_keeps_the_disks_of_a_run_without_a_ledger():
    with leaving("regional_disk") as sim:
        up(sim)
        sim.objects.clear()
        (leftover,) = sim.down(spec=spec("report")).wait().leftovers
        assert (leftover.state, deleted(sim)) == ("reported", set())


def test_a_disk_with_no_label_of_the_cluster_is_only_reported():
    with Sim(leftovers=[{"kinds": ["disk"], "lookalikes": [], "disk_labels": "none"}]) as sim:
        up(sim)
        assert [one.state for one in sim.down().wait().leftovers] == ["reported"]
        assert deleted(sim) == set()


def test_a_new_disk_that_a_static_volume_named_is_left():
    with leaving(lookalikes=["old_disk"]) as sim:
        up(sim)
        disk = only(sim, "disks")
        sim.cloud.remove_compute_resource(disk.path)
        body = {key: disk.body[key] for key in ("labels", "description")}
        sim.cloud.add_compute_resource(disk.path, body)
        assert sim.down().wait().ok
        assert deleted(sim) == set()


@pytest.mark.parametrize(
    ("choice", "until"), [("ignore", "gone"), ("report", "accepted"), ("report", "now")]
)
def test_nothing_is_asked_where_nothing_will_be_reported(choice, until):
    with leaving("disk") as sim:
        up(sim, choice)
        assert sim.down(until=until).wait().leftovers == ()
        assert (looks(sim), sim.ledger().clusters[0].identity) == (0, None)


def test_noting_at_readiness_takes_no_time(monkeypatch):
    def ready_after():
        with leaving("l4") as sim:
            (process := sim.up(spec("report"), readiness=True)).wait()
            return process.ended_at - process.started_at, sim.ledger().clusters[0].identity

    took, identity = ready_after()
    assert identity.kube_system_uid
    monkeypatch.setattr("provisioner.resources.readiness.clusters.note_meanwhile", lambda *_: list)
    assert ready_after() == (took, None)


def test_a_silent_cluster_holds_its_delete_back_for_five_seconds_at_most(monkeypatch):
    with leaving("disk") as sim:
        up(sim)
        sim.pass_time(5)
        monkeypatch.setattr("tests.support.virtual_kube.LATENCY", HOUR)
        (down := sim.down()).wait()
        assert 3 < sim.calls("clusters.delete")[0].at - down.started_at < 5
        assert deleted(sim) == deletable(sim)


def test_a_cluster_that_cannot_be_connected_to_is_still_deleted():
    with leaving("disk") as sim:
        up(sim)
        sim.rewrite_replies("clusters.get", lambda reply: {**reply, "endpoint": "no such host"})
        assert sim.down().wait().ok
        assert deleted(sim) == deletable(sim)


def test_a_signal_sends_the_delete_at_once_and_the_janitor_does_the_rest(monkeypatch):
    with leaving("neg", "disk") as sim:
        up(sim, readiness=True)
        monkeypatch.setattr("tests.support.virtual_kube.LATENCY", HOUR)
        down = sim.down(until="accepted")
        sim.pass_time(1)
        down.signal()
        assert down.wait().ok
        assert sim.calls("clusters.delete")[0].at - down.started_at < 1.5
        sim.pass_time(HOUR)
        assert (finished(sim), deleted(sim)) == (False, set())
        would_go = sim.janitor(dry_run=True).wait().leftovers
        assert ([one.state for one in would_go], deleted(sim)) == (["delete_pending"] * 3, set())
        assert sim.janitor().wait().ok
        assert deleted(sim) == deletable(sim)
        assert "runs/run.json" not in sim.objects


def test_the_end_of_a_session_waits_for_the_leftovers():
    with leaving("disk") as sim:
        up(sim)
        assert sim.down(until="accepted").wait().ok
        assert finished(sim)
        assert deleted(sim) == deletable(sim)


def test_janitors_that_never_wait_finish_between_them():
    with leaving("legacy_l4") as sim:
        up(sim)
        assert sim.down(until="now").wait().ok
        for _ in range(5):
            sim.pass_time(HOUR)
            assert sim.janitor(until="now").wait().ok
        assert finished(sim)
        assert deleted(sim) == deletable(sim)


@pytest.mark.slow
def test_a_failed_up_takes_its_leftovers_with_it():
    broken = {"locations": {"*": {"crash_loop": True}}}
    with leaving("disk", "neg", kubernetes=broken) as sim:
        wanted = spec(readiness={"timeout": "1m"})
        assert sim.up(wanted, readiness=True).wait().state == "failed"
        assert finished(sim)
        assert deleted(sim) == deletable(sim) != set()


@pytest.mark.slow
def test_one_look_serves_the_winners_and_a_redundant_cluster_once_the_run_is_down():
    with leaving("disk") as sim:
        wanted = spec(count=2, retry_locations=["us-east1-c"], hedge_after="20s")
        sim.up(wanted, wait_cleanup=True).wait()
        sim.janitor().wait()
        assert looks(sim) == 0
        assert sim.down().wait().ok
        assert (looks(sim), len(deleted(sim))) == (1, 4)


def test_the_janitor_needs_only_the_expired_clusters_labels():
    with Sim(leftovers=[{}], kubernetes={"locations": {"*": {"refuse_connections": True}}}) as sim:
        up(sim, ttl="1h")
        sim.objects.clear()
        sim.pass_time(HOUR)
        assert sim.janitor(scan=[PROJECT], poll=20).wait().ok
        assert deleted(sim) == deletable(sim)


def test_an_ingress_that_nothing_proves_is_still_named_whole():
    silent = {"locations": {"*": {"refuse_connections": True}}}
    with leaving("ingress", lookalikes=["same_name"], kubernetes=silent) as sim:
        up(sim)
        named = {(one.kind, one.name) for one in sim.down().wait().leftovers}
        made = [one for one in sim.cloud.compute_resources(gone=True) if one.path in deletable(sim)]
        assert named == {(one.collection, one.name) for one in made}
        assert [path.split("/")[-2] for path in deleted(sim)] == ["firewalls"]


def test_a_cluster_with_no_room_for_the_label_is_only_reported_without_its_ledger():
    with leaving("disk") as sim:
        up(sim, ttl="1h", labels={f"label-{n}": "x" for n in range(61)})
        sim.objects.clear()
        sim.pass_time(HOUR)
        (leftover,) = sim.janitor(scan=[PROJECT], poll=20).wait().leftovers
        assert (leftover.state, deleted(sim)) == ("reported", set())


@pytest.mark.parametrize(("first", "then"), [("delete", "report"), ("report", "delete")])
@pytest.mark.slow
def test_a_cluster_keeps_its_choice_when_the_runs_id_is_used_again(first, then):
    with leaving("disk") as sim:
        up(sim, first)
        sim.down(until="now").wait()
        earlier = deletable(sim)
        up(sim, then)
        assert sim.down().wait().ok
        assert deleted(sim) == (earlier if first == "delete" else deletable(sim) - earlier)


@pytest.mark.parametrize(
    ("permission", "role"),
    [
        ("disks.list", "viewer"),
        ("disks.delete", "storageAdmin"),
        ("firewalls.delete", "securityAdmin"),
        ("networkEndpointGroups.delete", "loadBalancerAdmin"),
    ],
)
@pytest.mark.slow
def test_a_missing_role_is_named_each_time_and_keeps_the_run_open(permission, role):
    with leaving("disk", "firewall", "neg") as sim:
        up(sim)
        sim.cloud.deny(f"compute.{permission}")
        for command in (sim.down, sim.janitor):
            assert f"`roles/compute.{role}`" in command().wait().problems[0]
            assert not finished(sim)
        sim.cloud.recover()
        assert sim.down().wait().ok
        assert deleted(sim) == deletable(sim)


@pytest.mark.slow
def test_a_report_that_is_not_permitted_is_one_warning():
    with leaving("disk", compute_forbidden=True) as sim:
        up(sim, "report", count=2)
        down = sim.down()
        assert down.wait().ok
        (warning,) = down.said("warning")
        assert warning.startswith(f"Cannot look for leftovers in {PROJECT}: ")
        assert "`roles/compute.viewer`" in warning


def test_without_the_list_of_rules_no_name_is_trusted():
    with leaving("disk", "ingress", missing_permissions=["compute.firewalls.list"]) as sim:
        up(sim)
        assert not sim.down().wait().ok
        assert [path.split("/")[-2] for path in deleted(sim)] == ["disks"]


def test_the_rules_of_a_cluster_that_was_deleted_by_hand_are_still_proven():
    with leaving("l4") as sim:
        up(sim)
        (cluster,) = sim.cloud.clusters()
        where = f"projects/{PROJECT}/locations/{cluster.location}/clusters/{cluster.name}"
        sim.cloud.handle("DELETE", f"/v1/{where}")
        sim.pass_time(HOUR)
        assert sim.down().wait().ok
        assert sim.cloud.compute_resources() == []


def test_a_janitor_with_no_ledger_that_does_not_wait_fails_since_nobody_can_finish():
    with leaving("disk") as sim:
        up(sim, ttl="1h")
        sim.objects.clear()
        sim.pass_time(HOUR)
        (problem,) = sim.janitor(scan=[PROJECT], until="now").wait().problems
        assert problem.endswith("With no ledger, nothing will prove them once it has gone.")


def test_a_partial_list_keeps_the_run_open():
    with leaving("disk", compute={"unreachable": ["us-east1-b"]}) as sim:
        up(sim)
        assert "zones/us-east1-b did not answer" in sim.down().wait().problems[0]
        assert not finished(sim)


@pytest.mark.parametrize("call", ["targetPools.aggregatedList", "targetPools.delete"])
def test_the_rule_that_proves_a_load_balancer_outlasts_it(call):
    with leaving("legacy_l4", kubernetes={"locations": {"*": {"refuse_connections": True}}}) as sim:
        up(sim)
        sim.cloud.fault(call, status=403)
        assert not sim.down().wait().ok
        sim.cloud.recover()
        assert sim.down().wait().ok
        assert deleted(sim) == deletable(sim)


def test_passing_faults_are_outlasted():
    with leaving("disk", "neg") as sim:
        up(sim)
        sim.cloud.fault("disks.aggregatedList", times=2)
        sim.cloud.fault("disks.delete", kind="drop", when="after", times=1)
        sim.cloud.fail_operation("networkEndpointGroups.delete", code="INTERNAL_ERROR", times=1)
        assert sim.down().wait().ok
        assert deleted(sim) == deletable(sim)


def test_what_a_stranger_uses_is_reported_and_the_run_ends():
    with leaving("l4") as sim:
        up(sim)
        backends = [{"group": only(sim, "networkEndpointGroups").body["selfLink"]}]
        theirs = f"projects/{PROJECT}/global/backendServices/shop"
        sim.cloud.add_compute_resource(theirs, {"backends": backends})
        (kept,) = [one for one in sim.down().wait().leftovers if one.state != "deleted"]
        assert (kept.state, kept.reason) == (
            "reported",
            f"the cluster made it, but {theirs} uses it",
        )
        assert finished(sim)


@pytest.mark.parametrize("change", ["relabelled", "replaced"])
def test_each_delete_follows_a_fresh_read(change):
    with leaving("disk") as sim:
        up(sim)
        disk, down = only(sim, "disks"), sim.down()

        def meddle():
            if change == "relabelled":
                disk.body = {**disk.body, "labels": {}}
            else:
                sim.cloud.remove_compute_resource(disk.path)
                body = {key: disk.body[key] for key in ("labels", "description")}
                sim.cloud.add_compute_resource(disk.path, body)

        sim.clock.run(lambda: looks(sim))
        on_first(down, "before clusters.get", meddle)
        assert down.wait().ok
        assert sim.calls("disks.delete") == []


def test_a_ledger_alone_does_not_show_that_a_cluster_has_gone():
    with leaving("neg") as sim:
        up(sim, readiness=True)
        data, generation = sim.objects["runs/run.json"]
        sim.objects["runs/run.json"] = data.replace(b'"gone_at": null', b'"gone_at": 1'), generation
        assert "GKE may still have a cluster that uses it" in sim.down().wait().problems[0]
        assert deleted(sim) == set()


def test_a_stored_run_that_awaits_its_sweep_opens_whole():
    run = decode(SAMPLE.read_bytes(), "sample")
    (cluster,) = run.clusters
    assert cluster.gone
    assert cluster.identity.service_uids
    assert not run.finished(cluster.gone_at)
