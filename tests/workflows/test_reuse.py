"""`keep="reuse"`: this folder's kept run of the same spec."""

from pathlib import Path

import pytest
import yaml

from provisioner.errors import ProvisionError, UsageError
from provisioner.runs.session import Session, UpOptions
from tests.support.spares import fill
from tests.support.virtual import PROJECT, Sim, spec


@pytest.fixture
def sim():
    with Sim() as sim:
        yield sim


def job(sim, source=None, keep="reuse", tests=10, folder="here"):
    def work(world):
        workspace = process.workspace(folder)
        workspace.artifacts = None
        session = Session(workspace, source or spec(), UpOptions(readiness=False), keep=keep)
        try:
            run = session.up()
            world.runtime.sleep(tests)
        finally:
            session.close()
        return run

    process = sim.start(work)
    return process


def write(file, **keys):
    profile = {"name": "app", "location": "us-central1-a", **keys}
    Path(file).write_text(yaml.safe_dump({"project": PROJECT, "up": [profile]}))
    return file


@pytest.mark.parametrize("first", ["reuse", "always", None])
def test_a_kept_run_is_used_again_within_seconds_and_stays(sim, first):
    run, again = job(sim, keep=first).wait(), job(sim)
    assert (again.wait().id, again.result.clusters) == (run.id, run.clusters)
    assert again.ready_at - again.started_at < 5
    assert (len(sim.calls("clusters.create")), len(sim.where())) == (1, 1)


@pytest.mark.slow
def test_another_folder_or_another_spec_gets_its_own_run(sim):
    sources = write("a.yaml"), write("b.yaml", num_nodes=2), spec(name="other")
    ids = [job(sim, source).wait().id for source in sources]
    assert len({*ids, job(sim, "a.yaml", folder="there").wait().id}) == 4
    assert [job(sim, source).wait().id for source in sources] == ids


@pytest.mark.slow
@pytest.mark.parametrize("as_file", [True, False])
def test_a_changed_spec_is_refused_with_the_command_that_ends_the_old_run(sim, as_file):
    old = job(sim, write("a.yaml") if as_file else spec()).wait()
    changed = write("a.yaml", num_nodes=2) if as_file else spec(num_nodes=2)
    with pytest.raises(UsageError, match=f"in app.num_nodes. .* down --run-id {old.id}`"):
        job(sim, changed).wait()
    assert len(sim.where()) == 1
    sim.down(old.id, folder="here").wait()
    assert job(sim, changed).wait().id != old.id


@pytest.mark.parametrize("key", ["authorized_networks", "scopes"])
def test_a_repeated_up_sees_a_list_that_has_become_empty(sim, key):
    sim.up(spec()).wait()
    with pytest.raises(UsageError, match=f"has changed since run .* began, in app.{key}. End it"):
        sim.up(spec(**{key: []})).wait()


def test_a_repeated_up_with_other_profiles_names_the_runs(sim):
    sim.up(spec()).wait()
    with pytest.raises(UsageError, match=r"when its profiles were app\. End it"):
        sim.up({"project": PROJECT, "up": [{"name": "other", "location": "us-east1-b"}]}).wait()


def test_a_change_of_ttl_alone_is_accepted_and_never_shortens_the_run(sim):
    first, longer, shorter = (
        job(sim, spec().model_copy(update={"ttl": hours * 3600.0})).wait() for hours in (1, 8, 2)
    )
    assert first.id == longer.id == shorter.id
    assert first.expires_at < longer.expires_at == shorter.expires_at
    assert len(sim.cloud.history) == 1


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["expired", "vanished"])
def test_an_expired_or_vanished_run_is_replaced(sim, fate):
    (old,) = job(sim).wait().clusters
    if fate == "expired":
        sim.pass_time(7 * 3600)
    else:
        sim.cloud.remove_cluster(PROJECT, old.location, old.name)
    (new,) = job(sim).wait().clusters
    assert new.name != old.name
    assert [one.name for one in sim.cloud.clusters() if one.status != "STOPPING"] == [new.name]
    assert job(sim).wait().clusters == (new,)


@pytest.mark.slow
def test_an_expired_run_that_came_from_a_spare_is_replaced(sim):
    fill(sim, spec(), 1).wait()
    first = job(sim).wait()
    sim.pass_time(7 * 3600)
    assert first.spare
    assert job(sim).wait().clusters[0].name != first.clusters[0].name


@pytest.mark.slow
def test_a_run_that_is_passed_over_is_named(sim, monkeypatch):
    monkeypatch.setenv("PROW_JOB_ID", "one")
    monkeypatch.setenv("BUILD_ID", "1")
    first = job(sim, write("a.yaml")).wait()
    monkeypatch.setenv("PROW_JOB_ID", "two")
    monkeypatch.setenv("BUILD_ID", "2")
    (second := job(sim, "a.yaml")).wait()
    assert f"Run {first.id} of this spec is not reused: another CI job made it." in second.said()


def test_the_ttl_is_extended_once_half_of_it_has_gone(sim):
    first = job(sim).wait()
    sim.pass_time(3600)
    assert job(sim).wait().expires_at == first.expires_at
    assert not sim.calls("clusters.setResourceLabels")
    sim.pass_time(3 * 3600)
    late = job(sim)
    assert late.wait().expires_at == pytest.approx(late.started_at + 6 * 3600, abs=2)
    assert sim.cloud.clusters()[0].labels["provision-expires"] == str(late.result.expires_at)


@pytest.mark.parametrize("after", [0, 100, 1000])
def test_a_second_process_is_refused_and_makes_no_second_cluster(sim, after):
    first = job(sim, tests=1200)
    sim.pass_time(after)
    with pytest.raises(UsageError, match="Another process is reusing"):
        job(sim).wait()
    assert first.wait().id == job(sim).wait().id
    assert len(sim.calls("clusters.create")) == 1


@pytest.mark.slow
def test_a_run_that_a_live_process_will_delete_is_not_taken(sim):
    other = job(sim, keep="never", tests=600)
    sim.pass_time(500)
    assert job(sim).wait().id != other.wait().id


def test_a_killed_create_is_carried_on(sim):
    first = job(sim)
    sim.pass_time(100)
    first.kill()
    sim.pass_time(60)
    job(sim).wait()
    assert len(sim.calls("clusters.create")) == 1


def test_a_failed_create_is_not_kept(sim):
    sim.cloud.fail("*", "permission", refused=False)
    with pytest.raises(ProvisionError):
        job(sim).wait()
    assert sim.where() == []


@pytest.mark.slow
def test_no_ctrl_c_during_the_recheck_deletes_the_run(sim):
    run, interrupted = job(sim).wait(), 0
    for step in range(1, 40):
        again, steps = job(sim), iter(range(1, 10_000))
        again.step = lambda what, again=again, steps=steps, step=step: (
            next(steps) == step and again.signal()
        )
        try:
            again.wait()
        except ProvisionError:
            interrupted += 1
        sim.pass_time(60)
    assert interrupted > 5
    assert not sim.calls("clusters.delete")
    assert job(sim).wait().clusters == run.clusters


def test_a_run_that_fails_its_recheck_is_left_with_the_way_out(sim):
    run = job(sim, spec(count=2)).wait()
    sim.cloud.remove_cluster(PROJECT, "us-central1-a", run.clusters[0].name)
    with pytest.raises(ProvisionError, match=f"provision down --run-id {run.id}"):
        job(sim, spec(count=2)).wait()
    assert not sim.calls("clusters.delete")
