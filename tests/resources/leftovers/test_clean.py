"""The default choice: what goes, what stays, which command does the work, and who waits for it."""

from dataclasses import replace

import pytest

from provisioner.runs.workspace import Workspace
from provisioner.state.identity import ClusterIdentity, Contents
from tests.guarantees.harm import cut_off
from tests.support.leftovers import deletable, deleted, run_job
from tests.support.virtual import PROJECT, Sim, spec

HOUR = 3600
POLICY = "persistentVolumeReclaimPolicy"


def leaving(*kinds, lookalikes=(), **scenario):
    return Sim(leftovers=[{"kinds": kinds, "lookalikes": lookalikes}], **scenario)


def left(sim):
    return sorted(one.role for one in sim.cloud.compute_resources() if one.role)


def volumes(sim):
    return sim.cloud.clusters()[0].kubernetes_objects["persistentvolumes"]


def test_load_balancers_and_disposable_disks_go_and_a_retained_disk_is_named():
    with Sim(leftovers=[{}]) as sim:
        sim.up(spec()).wait()
        (kept,) = [one for one in sim.cloud.compute_resources() if one.role == "retained_disk"]
        down = sim.down()
        assert down.wait().ok
        assert sim.ledger().finished(sim.now)
        assert deleted(sim) == deletable(sim) - {kept.path}
        assert down.said("warning")[0].splitlines()[1:] == [
            f"  gcloud compute disks delete {kept.name} --zone us-central1-a --project {PROJECT}"
            "  # it may hold data: no PersistentVolume was last seen to give it the reclaim policy"
            " Delete"
        ]


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda found: found[0]["spec"].update({POLICY: "Retain"}), id="patched"),
        pytest.param(list.clear, id="volume removed"),
        pytest.param(
            lambda found: found.append(found[0] | {"spec": found[0]["spec"] | {POLICY: "Retain"}}),
            id="second volume",
        ),
    ],
)
def test_a_disk_that_was_saved_after_readiness_is_kept(save):
    with leaving("disk") as sim:
        sim.up(spec(), readiness=True).wait()
        assert sim.ledger().clusters[0].identity.contents.disposable_disks
        save(volumes(sim))
        assert [one.state for one in sim.down().wait().leftovers] == ["reported"]
        assert left(sim) == ["disk"]


@pytest.mark.parametrize("store_fails", [False, True])
def test_a_disk_that_another_command_saw_saved_is_kept(store_fails):
    with leaving("disk") as sim:
        sim.up(spec(), readiness=True).wait()
        sim.cloud.fault(call="clusters.delete", status=503, times=1)
        first = sim.down()
        sim.clock.run(lambda: sim.calls("clusters.delete"))
        # It stalls with the policy Delete in memory, until another has deleted the cluster.
        first.step = lambda what: (
            what == "before clusters.get" and sim.cloud.clusters() and first.runtime.sleep(900)
        )
        sim.pass_time(5)
        volumes(sim)[0]["spec"][POLICY] = "Retain"
        sim.down(until="now").wait()
        if store_fails:
            cut_off(first, hanging=False)
        first.wait()
        assert left(sim) == ["disk"]
        assert sim.down().wait().ok
        assert left(sim) == ["disk"]


@pytest.mark.slow
def test_the_second_cluster_of_a_create_does_not_hide_what_the_first_left():
    with leaving("disk") as sim:
        # The first send lands once its successor's cluster has come and gone.
        sim.cloud.fault(call="clusters.create", kind="delay", delay=1200, times=1)
        sim.up(spec(timing={"settle": "30m"}), readiness=True).wait()
        (disk,) = [one for one in sim.cloud.compute_resources() if one.role]
        sim.down(until="now").wait()
        sim.pass_time(HOUR)
        assert (len(sim.cloud.history), len(sim.where())) == (2, 1)
        assert sim.down().wait().ok
        assert disk.gone_at


@pytest.mark.slow
def test_a_kept_disk_is_named_before_the_runs_own_network_is_deleted():
    with leaving("retained_disk") as sim:
        sim.up(spec(create_network=True)).wait()
        down = sim.down()
        sim.clock.run(lambda: sim.calls("networks.delete"))
        assert "gcloud compute disks delete" in down.said("warning")[0]


def test_the_latest_read_counts_in_whatever_order_reads_are_stored():
    early = ClusterIdentity(contents=Contents(1, disposable_disks=("pvc-a",)))
    late = ClusterIdentity(contents=Contents(2))
    assert early.merged(late) == late.merged(early) == late


def test_a_disk_whose_volume_was_never_seen_is_kept_and_named():
    silent = {"locations": {"*": {"refuse_connections": True}}}
    with leaving("disk", "dual_stack_l4", kubernetes=silent) as sim:
        sim.up(spec()).wait()
        cleanup = sim.down().wait()
        assert (cleanup.ok, sim.ledger().finished(sim.now)) == (True, True)
        states = {one.kind: one.state for one in cleanup.leftovers}
        assert (states["disks"], states["forwardingRules"]) == ("reported", "deleted")


@pytest.mark.slow
@pytest.mark.parametrize("run_ids", [[None] * 3, ["same"] * 3], ids=["own ids", "one id"])
@pytest.mark.parametrize("folders", ["aaa", "abc"])
def test_each_of_three_runs_removes_the_disk_of_the_one_before(run_ids, folders):
    with leaving("disk") as sim:
        for run_id, folder in zip(run_ids, folders, strict=True):
            job = run_job(sim, spec(), run_id, folder=folder)
            job.wait()
            assert (left(sim), job.ended_at - job.tests_ended_at < 5) == (["disk"], True)
        assert sim.down(run_ids[-1], folder=folders[-1]).wait().ok
        assert (left(sim), len(deleted(sim))) == ([], 3)


@pytest.mark.slow
def test_a_later_run_names_what_a_run_under_report_left():
    with leaving("disk") as sim:
        run_job(sim, spec().model_copy(update={"leftovers": "report"}), None).wait()
        (disk,) = [one.name for one in sim.cloud.compute_resources() if one.role]
        sim.pass_time(HOUR)
        (later := run_job(sim, spec(), None)).wait()
        assert f"gcloud compute disks delete {disk}" in "\n".join(later.said())
        assert deleted(sim) == set()


@pytest.mark.parametrize(
    ("kinds", "state_ends", "waits"),
    [
        (["disk"], True, True),
        (["legacy_l4"], True, True),
        (["neg"], True, True),
        ([], True, False),
        (["disk", "legacy_l4"], False, False),
    ],
)
def test_a_job_waits_only_where_its_leftovers_would_be_lost(kinds, state_ends, waits):
    with leaving(*kinds) as sim:
        job = run_job(sim, spec())
        job.world = replace(job.world, state_ends_with_job=state_ends)
        job.wait()
        assert (sim.cloud.clusters() == [], sim.ledger().finished(sim.now)) == (waits, waits)
        assert (left(sim) == []) == (waits or not kinds)
        sim.pass_time(HOUR)
        assert sim.janitor().wait().ok
        assert left(sim) == []


def test_an_ingress_counts_as_a_load_balancer():
    def with_an_ingress(server, authority):
        kube = connect(server, authority)

        def transport(target, timeout):
            listed = 200, b'{"items": [{"metadata": {"name": "site"}}]}'
            return listed if "/ingresses" in target else kube.transport(target, timeout)

        return replace(kube, transport=transport)

    with Sim() as sim:
        job = run_job(sim, spec())
        connect = job.world.connect_kube
        job.world = replace(job.world, state_ends_with_job=True, connect_kube=with_an_ingress)
        job.wait()
        assert sim.cloud.clusters() == []


def test_a_job_that_has_removed_its_own_load_balancer_does_not_wait():
    with leaving("legacy_l4") as sim:
        job = run_job(sim, spec(), readiness=True)
        job.world = replace(job.world, state_ends_with_job=True)
        sim.clock.run(lambda: job.ready_at)
        sim.cloud.clusters()[0].kubernetes_objects["services"].clear()
        job.wait()
        assert job.ended_at - job.tests_ended_at < 5


@pytest.mark.parametrize(
    ("variables", "state", "expected"),
    [
        ({"CI": "true"}, None, True),
        ({"PROW_JOB_ID": "1"}, "state", True),
        ({"CI": "true"}, "gs://bucket/ci", False),
        ({"CI": "false"}, None, False),
        ({}, None, False),
    ],
)
def test_only_a_ci_jobs_folder_is_taken_to_end_with_it(monkeypatch, variables, state, expected):
    monkeypatch.setattr("os.environ", variables)
    assert Workspace(state=state).world.state_ends_with_job == expected


def test_a_cancelled_job_reads_its_volumes_once_the_delete_is_sent():
    with leaving("disk") as sim:
        job = run_job(sim, spec())
        sim.clock.run(lambda: job.ready_at)
        sim.pass_time(10)
        job.signal()
        signalled_at = sim.now
        job.wait()
        assert sim.calls("clusters.delete")[0].at - signalled_at < 0.5
        assert sim.down().wait().ok
        assert left(sim) == []


@pytest.mark.parametrize(
    ("denied", "role", "stays"),
    [
        ("compute.disks.delete", "storageAdmin", {"disks"}),
        ("compute.disks.list", "viewer", {"disks"}),
        ("compute.targetPools.delete", "loadBalancerAdmin", {"targetPools", "httpHealthChecks"}),
        ("compute.firewalls.delete", "securityAdmin", {"firewalls"}),
    ],
)
def test_without_a_role_what_stays_is_named_once_and_the_run_ends(denied, role, stays):
    with leaving("disk", "legacy_l4", missing_permissions=[denied]) as sim:
        sim.up(spec()).wait()
        down = sim.down()
        assert down.wait().ok
        assert sim.ledger().finished(sim.now)
        staying = [one for one in sim.cloud.compute_resources() if one.role]
        assert {one.collection for one in staying} == stays
        warnings = "\n".join(down.said("warning"))
        assert f"`roles/compute.{role}`" in warnings
        assert all(f" delete {one.name} " in warnings for one in staying)
        (janitor := sim.janitor()).wait()
        assert janitor.said("warning") == []


@pytest.mark.parametrize("kinds", [["disk", "legacy_l4"], []])
def test_without_any_role_in_compute_the_clusters_own_account_is_given(kinds):
    with leaving(*kinds, compute_forbidden=True) as sim:
        sim.up(spec()).wait()
        down = sim.down()
        assert (down.wait().ok, sim.ledger().finished(sim.now)) == (True, True)
        warnings = "\n".join(down.said("warning"))
        wanted = ("roles/compute.viewer", "disks delete pvc-", "forwarding-rules list")
        assert [words in warnings for words in wanted] == [bool(kinds)] * 3


@pytest.mark.parametrize("status", [401, 503])
@pytest.mark.parametrize("call", ["disks.aggregatedList", "disks.delete"])
def test_a_fault_that_may_pass_fails_down_and_keeps_the_run_open(call, status):
    with leaving("disk") as sim:
        sim.up(spec()).wait()
        sim.cloud.fault(call, status=status)
        assert not sim.down().wait().ok
        sim.cloud.recover()
        assert sim.janitor().wait().ok
        assert left(sim) == []


@pytest.mark.parametrize(("labelled", "stays"), [(True, []), (False, ["disk"])])
def test_a_cluster_found_by_its_labels_is_cleaned_only_if_they_say_so(labelled, stays):
    with leaving("disk", "retained_disk") as sim:
        sim.up(spec(ttl="2h")).wait()
        (cluster,) = sim.cloud.clusters()
        if not labelled:  # As an earlier release made it.
            labels = {k: v for k, v in cluster.labels.items() if k != "provision-leftovers"}
            sim.cloud.set_labels(PROJECT, cluster.location, cluster.name, labels)
        sim.objects.clear()
        sim.pass_time(2 * HOUR)
        assert sim.janitor(scan=[PROJECT], poll=20).wait().ok
        assert left(sim) == [*stays, "retained_disk"]


@pytest.mark.parametrize(
    ("at_up", "at_down", "stays"),
    [
        ("report", "clean", ["disk", "retained_disk"]),
        ("clean", "report", ["disk", "retained_disk"]),
        ("clean", "delete", ["retained_disk"]),
        ("delete", "clean", ["retained_disk"]),
    ],
)
def test_the_choice_that_deletes_less_wins(at_up, at_down, stays):
    with leaving("disk", "retained_disk") as sim:
        sim.up(spec().model_copy(update={"leftovers": at_up})).wait()
        assert sim.down(spec=spec().model_copy(update={"leftovers": at_down})).wait().ok
        assert left(sim) == stays
