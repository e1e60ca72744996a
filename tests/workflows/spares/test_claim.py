import json
from dataclasses import replace

import pytest

from provisioner.errors import UsageError
from provisioner.health import Kube, KubeError
from provisioner.results import Run
from provisioner.spec import load_spec
from provisioner.state.bucket import Unavailable
from tests.support.spares import HOUR, fill, slots, states
from tests.support.virtual import PROJECT, Sim, spec

# Few polls keep these tests cheap.
QUICK = {"create": 100, "delete": 20, "slow_stockout": 1200, "compute_shows": 40}
# The times that are asserted here are then the claim's own, with none of GKE's.
QUICK["relabel"] = 0
SLOW_POLL = {"timing": {"poll": "20s"}}


def job(*profiles, **keys):
    return spec(*profiles, **{**SLOW_POLL, **keys})


@pytest.fixture
def sim():
    with Sim(durations=QUICK) as sim:
        yield sim


@pytest.fixture
def stock(sim):
    return fill(sim, job(labels={"pool": "ci"}), 2, readiness=True).wait()


def cluster_of(sim, run):
    (name,) = (record.name for record in run.clusters if record.wanted)
    return next(cluster for cluster in sim.cloud.history if cluster.name == name)


def why_none(process):
    process.wait()
    assert process.result.state == "ready"
    assert not process.result.served_by_spare
    return next(line for line in process.said() if line.startswith("no spare: "))


def test_a_job_is_ready_in_seconds_and_orders_the_replacement(sim, stock):
    up = sim.up(job(name="web"), readiness=True)
    run = Run.of(up.wait())
    assert up.ready_at - up.started_at < 5
    assert up.ended_at - up.ready_at <= 5
    assert run.spare in {spare.id for spare in stock.spares}
    assert [(one.profile, one.context) for one in run.clusters] == [("web", "web")]
    assert states(sim) == ["creating", "ready"]


def test_the_oldest_running_spare_goes_first(sim):
    (older,) = fill(sim, job(), 1).wait().spares
    fill(sim, job(), 2).wait()
    assert sim.up(job()).wait().spare.id == older.id


def test_the_jobs_labels_replace_the_stocks_and_the_expiry_is_not_lowered(sim, stock):
    expiry = sim.cloud.clusters()[0].labels["provision-expires"]
    wanted = job(labels={"pr": "7"}).model_copy(update={"leftovers": "delete"})
    run = sim.up(wanted).wait()
    sim.pass_time(10)
    labels = cluster_of(sim, run).labels
    assert labels.pop("provision-token") == run.clusters[0].token
    assert labels == {
        "pr": "7",
        "provision-run": "run",
        "provision-expires": expiry,
        "provision-leftovers": "delete",
    }
    replacement = sim.cloud.history[-1].labels
    assert {key for key in replacement if key[:9] != "provision"} == {"pool"}
    assert "provision-leftovers" not in replacement


def test_several_profiles_are_claimed_together(sim):
    fill(sim, job({"count": 2}, {"name": "db", "location": "us-east1-d"}), 1).wait()
    up = sim.up(job({"name": "a", "count": 2}, {"name": "b", "location": "us-east1-d"}))
    run = Run.of(up.wait())
    assert up.ready_at - up.started_at < 5
    assert [(one.context, one.location) for one in run.clusters] == [
        ("a-0", "us-central1-a"),
        ("a-1", "us-central1-a"),
        ("b", "us-east1-d"),
    ]


def test_a_job_with_another_list_claims_and_orders_by_the_stocks_list(sim, stock):
    run = sim.up(job(location="us-east1-d", retry_locations=["us-central1-*"])).wait()
    assert run.served_by_spare
    assert [cluster.location for cluster in sim.cloud.history] == ["us-central1-a"] * 3


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"machine_type": "n2-standard-8"}, "differs from app in machine_type"),
        ({"count": 2, "spot": True}, "differs from app in count, spot"),
        ({"scopes": [], "tags": []}, "differs from app in scopes"),
        ({"authorized_networks": []}, "differs from app in authorized_networks"),
        ({"project": "other"}, "differs from app in project"),
        ({"location": "us-west1-a", "retry_locations": []}, "differs from app in location"),
        ({"ttl": "11h"}, "has spares that last 10h, which is no longer than this spec's ttl"),
        ({"ttl": "9h59m"}, "2 are due to expire before this run's ttl"),
        ({"location": "us-east1-c", "retry_locations": []}, "2 are in us-central1-a, which"),
    ],
)
def test_a_job_that_gets_no_spare_is_told_why(sim, stock, keys, why):
    assert why in why_none(sim.up(job(**keys)))
    assert states(sim) == ["ready", "ready"]


@pytest.mark.parametrize("keys", [{"exact_name": True}, {}])
def test_some_specs_never_look_and_cannot_be_stocked(sim, stock, keys):
    wanted, calls = job(**keys).model_copy(update={"spares": bool(keys)}), []
    up = sim.up(wanted)
    up.step = calls.append
    assert not up.wait().served_by_spare
    assert [call for call in calls if "spares/" in call] == []
    with pytest.raises(UsageError, match=f"`{next(iter(keys), 'spares: false')}` never uses"):
        fill(sim, wanted, 1).wait()


def test_a_pool_without_tags_gets_no_spare_whose_pool_inherited_some(sim):
    fill(sim, job(tags=["ssh"], node_pools=[{"name": "a"}]), 1).wait()
    closed = job(tags=["ssh"], node_pools=[{"name": "a", "tags": []}])
    assert "differs from app in node_pools" in why_none(sim.up(closed))


def test_an_empty_list_that_changes_no_request_still_gets_a_spare(sim, stock):
    assert sim.up(job(tags=[])).wait().served_by_spare


def test_a_fixed_range_in_a_deprecated_field_cannot_be_stocked(sim):
    with pytest.raises(UsageError, match=r"`pod_range: 10\.0\.0\.0/16` never uses"):
        fill(sim, job(cluster={"clusterIpv4Cidr": "10.0.0.0/16"}), 1).wait()


def test_with_no_stock_a_job_lists_once(sim):
    up, calls = sim.up(job()), []
    up.step = calls.append
    up.wait()
    assert [call for call in calls if "spares/" in call] == ["before list spares/"]
    assert not [line for line in up.said() if "spare" in line]


def test_an_unfinished_spare_is_carried_on_with_the_jobs_failover():
    failures = [{"location": "us-central1-a", "kind": "slow_stockout", "skip": 1}]
    with Sim(durations=QUICK, failures=failures) as sim:
        fill(sim, job(), 1).wait()
        sim.up(job(), "first").wait()
        run = sim.up(job()).wait()
        assert [(a.cause, a.location, a.outcome) for a in run.attempts] == [
            ("spare", "us-central1-a", "abandoned"),
            ("evidence", "us-central1-b", "won"),
        ]


def test_an_unfinished_spare_is_left_after_ten_minutes_or_elsewhere():
    failures = [{"kind": "slow_stockout", "compute_shows": False, "skip": 1, "times": 1}]
    with Sim(durations=QUICK, failures=failures) as sim:
        fill(sim, job(), 1).wait()
        sim.up(job(), "first").wait()
        elsewhere = job(location="us-central1-b", retry_locations=["us-central1-a"])
        assert "not where this run tries first" in why_none(sim.up(elsewhere, "second"))
        sim.pass_time(600)
        assert "1 is unfinished after 10m" in why_none(sim.up(job()))


@pytest.mark.parametrize("kind", ["apiserver_unhealthy", "stockout"])
def test_an_unfinished_spare_that_fails_costs_the_job_none_of_its_own_tries(kind):
    wanted = job(retry_locations=[])
    with Sim(durations=QUICK, failures=[{"kind": kind, "skip": 1, "times": 1}]) as sim:
        fill(sim, wanted, 1).wait()
        sim.up(wanted, "first").wait()
        run = sim.up(wanted).wait()
        assert [(a.cause == "spare", a.outcome) for a in run.attempts] == [
            (True, "failed"),
            (False, "won"),
        ]
        assert run.clusters[0].deleting or run.clusters[0].gone


def test_a_vanished_spare_is_reported_and_replaced_and_the_job_takes_the_next(sim, stock):
    (name,) = stock.spares[0].clusters
    sim.cloud.handle("DELETE", f"/v1/projects/{PROJECT}/locations/us-central1-a/clusters/{name}")
    sim.pass_time(30)
    up = sim.up(job())
    assert up.wait().spare.id == stock.spares[1].id
    assert f"{stock.spares[0].id} has failed, and is deleted and replaced" in up.said("warning")[0]
    assert states(sim) == ["creating", "creating"]


def test_an_unhealthy_spare_is_deleted_and_the_job_takes_the_next(sim, stock):
    def connect_kube(server, authority):
        servers.append(server)
        kube = connect(server, authority)
        return kube if server != servers[0] else replace(kube, transport=without_nodes(kube))

    def without_nodes(kube):
        none = 200, b'{"items": [], "metadata": {}}'
        return lambda target, limit: none if "/nodes" in target else kube.transport(target, limit)

    up, servers = sim.up(job(), readiness=True), []
    connect, up.world = up.world.connect_kube, replace(up.world, connect_kube=connect_kube)
    run = up.wait()
    assert [(a.cause, a.outcome) for a in run.attempts] == [("spare", "failed"), ("spare", "won")]
    assert "is unhealthy" in up.said("warning")[-1]
    assert run.clusters[0].deleting


def test_a_machine_that_cannot_reach_clusters_uses_up_one_spare_only(sim, stock):
    def refuse(target, timeout):
        raise KubeError("Connection refused", "unreachable")

    up = sim.up(job(), readiness=True)
    up.world = replace(up.world, connect_kube=lambda at, ca: Kube(at, refuse, clock=up.runtime.now))
    run = up.wait()
    assert run.failure.error_class == "network"
    assert [attempt.cause for attempt in run.attempts] == ["spare", "first"]


@pytest.mark.parametrize(("idle", "quick"), [(30, False), (70, True)])
def test_a_spare_that_nobody_has_checked_needs_one_pass_after_a_minute(sim, idle, quick):
    fill(sim, job(), 1).wait()
    sim.up(job(), "first").wait()
    sim.pass_time(100 + idle)
    up = sim.up(job(), readiness=True)
    assert up.wait().served_by_spare
    assert (up.ready_at - up.started_at < 20) == quick


def test_a_claim_whose_reply_is_lost_is_settled_by_reading(sim, stock):
    def lose_one_reply(what):
        if what.startswith("after write spares/") and not lost:
            lost.append(what)
            raise Unavailable("The reply was lost.", "transient")

    up, lost = sim.up(job()), []
    up.step = lose_one_reply
    assert up.wait().served_by_spare
    assert lost
    assert states(sim) == ["creating", "ready"]


@pytest.mark.parametrize("call", ["list spares/", "read spares/", "write spares/"])
def test_a_store_that_hangs_costs_two_seconds(sim, stock, call):
    up = sim.up(job())
    up.step = lambda what: what.startswith(f"before {call}") and up.runtime.sleep(30)
    up.wait()
    # The rest is the run's own first two writes of its ledger, which are a second apart.
    assert sim.calls("clusters.create")[2].at - up.started_at < 2 + 1.6


def test_a_claim_that_lands_after_the_job_has_moved_on_is_deleted(sim, stock):
    up = sim.up(job())
    up.step = lambda what: what.startswith("before write spares/") and up.runtime.sleep(3)
    assert "did not take a claim in time" in why_none(up)
    assert sorted(record.state for record in up.result.clusters) == ["gone", "ready"]
    assert states(sim) == ["creating", "ready"]


def test_a_late_claim_does_not_take_the_orderers_unanswered_create_for_unsent(sim):
    orderer = fill(sim, job(), 1)
    orderer.step = lambda what: what.startswith("after clusters.create") and orderer.kill()
    sim.pass_time(10)
    [ordered] = sim.cloud.clusters()
    up = sim.up(job())
    up.step = lambda what: what.startswith("before write spares/") and up.runtime.sleep(3)
    assert "did not take a claim in time" in why_none(up)
    assert f"{ordered.name}: was never created" not in up.said()
    assert ordered.delete_accepted_at


def test_an_orderer_neither_fails_over_nor_deletes_once_a_job_has_claimed_its_spare():
    failures = [{"location": "us-central1-a", "kind": "slow_stockout"}]
    with Sim(durations=QUICK, failures=failures) as sim:
        orderer = fill(sim, job(), 1)
        sim.pass_time(10)
        # Killed there, the job leaves the spare in its slot with the claim on it.
        up = sim.up(job())
        up.step = lambda what: what.startswith("after write spares/") and up.kill()
        sim.pass_time(10)
        [claimed] = sim.cloud.clusters()
        sim.pass_time(300)
        assert any("has left the stock" in line for line in orderer.said())
        (slot,) = (data for name, (data, _) in sim.objects.items() if b'"claim": {' in data)
        (spare,) = (one for one in json.loads(slot)["spares"] if one["claim"])
        assert [(c["name"], c["doom"]) for c in spare["run"]["resources"]] == [(claimed.name, None)]


@pytest.mark.slow
def test_a_burst_does_not_queue_behind_the_buckets_write_limit(sim):
    fill(sim, job(), 6).wait()
    ups = [sim.up(job(), f"job{number}") for number in range(6)]
    assert len({up.wait().spare.id for up in ups}) == 6
    assert max(up.ready_at - up.started_at for up in ups) < 4


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda slot: "{", "is corrupt"),
        (lambda slot: slot.replace('"version": 1', '"version": 9', 1), "has format 9"),
        (lambda slot: slot.replace('"stop": 0', '"stop": 7'), "is corrupt"),
        (lambda slot: slot.replace('"token": "', '"token": 1, "x": "'), "resources.0.token"),
    ],
)
def test_a_record_that_cannot_be_used_is_reported_and_passed_over(sim, stock, damage, words):
    name = next(iter(slots(sim)))
    damaged = sim.objects[name] = damage(sim.objects[name][0].decode()).encode(), 1
    up = sim.up(job(), folder="job")
    assert up.wait().served_by_spare
    assert name in up.said("warning")[0]
    assert words in up.said("warning")[0]
    assert words in sim.janitor().wait().problems[0]
    down = sim.down(folder="job")
    assert down.wait().ok
    assert words in down.said("warning")[0]
    assert sim.objects[name] == damaged


def test_down_fails_if_it_cannot_see_what_a_killed_run_has_claimed(sim, stock):
    up = sim.up(job(), folder="job")
    while not any(spare["claim"] for slot in slots(sim).values() for spare in slot):
        sim.pass_time(0.01)
    up.kill()
    sim.objects.update(dict.fromkeys(slots(sim), (b"{", 1)))
    assert "is corrupt" in sim.down(folder="job").wait().problems[0]


def test_the_janitor_goes_by_the_jobs_expiry_and_by_extend(sim, stock):
    run = sim.up(job(ttl="1h")).wait()
    sim.extend(HOUR).wait()
    cluster = cluster_of(sim, run)
    assert cluster.labels["provision-run"] == "run"
    sim.pass_time(2 * HOUR - 60)
    assert sim.janitor().wait().clusters == ()
    sim.pass_time(120)
    assert [one.name for one in sim.janitor().wait().clusters] == [cluster.name]


def test_a_janitor_that_read_the_ledger_before_an_extend_leaves_the_cluster(sim, stock):
    run = sim.up(job(ttl="10m")).wait()
    sim.pass_time(601)
    janitor = sim.janitor()
    janitor.step = lambda what: what == "before clusters.get" and janitor.runtime.sleep(40)
    sim.pass_time(1)
    sim.extend(600).wait()
    janitor.wait()
    assert cluster_of(sim, run).status == "RUNNING"


def test_without_the_ledger_a_pointer_leads_to_the_claimed_cluster(sim, stock):
    run = sim.up(job()).wait()
    sim.pass_time(10)
    del sim.objects["runs/run.json"]
    assert [one.name for one in sim.down(None, folder="run").wait().clusters] == [
        run.clusters[0].name
    ]


def test_no_command_takes_a_spares_id(sim, stock):
    with pytest.raises(UsageError, match="is a spare, not a run"):
        sim.down(stock.spares[0].id).wait()


def test_the_key_changes_the_digest_only_when_it_is_off():
    plain = {"up": [{"name": "app", "location": "us-central1-a"}]}
    digests = [load_spec(plain | more).digest for more in ({}, {"spares": True}, {"spares": False})]
    assert digests[0] == digests[1] != digests[2]
