"""Two runs may have one id if their stores differ. Ending one must leave the other alone."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import provisioner
from provisioner.emulator import Emulator
from provisioner.errors import UsageError
from provisioner.runs import operations
from provisioner.runs.reused import ReusedRun
from provisioner.runs.session import Session, UpOptions
from provisioner.runs.workspace import Workspace
from provisioner.state.bucket import BucketStore
from provisioner.state.ledger import Ledger
from tests.support.runs import FIXED, A, B
from tests.support.virtual import PROJECT, Objects, Sim, spec


class OtherBucket(Objects):
    def get(self, name):
        return super().get(f"other/{name}")

    def put(self, name, data, generation):
        super().put(f"other/{name}", data, generation)

    def delete(self, name, generation):
        super().delete(f"other/{name}", generation)


@pytest.fixture
def sim():
    """Our run `ci` is in A, and has lost its ledger. Another job's run `ci` is in B."""
    with Sim(durations=FIXED) as sim:
        sim.up(spec(), "ci", folder="ours").wait()
        theirs = sim.up(spec(location=B, retry_locations=[]), "ci", folder="theirs")
        store = BucketStore("gs://other", OtherBucket(theirs), theirs.runtime)
        theirs.world = replace(theirs.world, store=store)
        theirs.wait()
        del sim.objects["runs/ci.json"]
        assert sim.where() == [A, B]
        yield sim


@pytest.mark.parametrize("run_id", [None, "ci"])
def test_down_by_a_pointer_and_labels_deletes_only_the_pointer_s_run(sim, run_id):
    down = sim.down(run_id, folder="ours")
    assert (down.wait().ok, sim.where()) == (True, [B])
    assert down.said("warning") == [
        f"{sim.cloud.clusters()[0].name} is left alone: another run with this id made it. "
        f"--run-id ci --project {PROJECT} reaches it."
    ]


def test_naming_both_the_id_and_the_project_means_every_cluster_with_that_id(sim):
    def work(world):
        workspace = process.workspace("ours")
        workspace.project = PROJECT
        return operations.down_runs(workspace, "ci", timeout=600)

    process = sim.start(work)
    assert (process.wait().ok, sim.where()) == (True, [])


def test_naming_another_project_does_not_widen_the_search_in_the_pointers(sim):
    def work(world):
        workspace = process.workspace("ours")
        workspace.project = "another"
        return operations.down_runs(workspace, "ci", timeout=600)

    process = sim.start(work)
    assert (process.wait().ok, sim.where()) == (True, [B])


def one_in(zone):
    profile = {"name": "app", "zone": zone, "readiness": False}
    return {"project": PROJECT, "timing": {"poll": "0.05s"}, "up": [profile]}


@pytest.fixture
def standing(monkeypatch):
    """Serve an emulator, and return what lists the zones of its undeleted clusters."""
    with Emulator({"speed": 6000}) as emulator:
        monkeypatch.setenv("PROVISION_ENDPOINT", emulator.endpoint)
        clusters = emulator.cloud.clusters
        yield lambda: [one.location for one in clusters() if not one.delete_accepted_at]


@pytest.mark.slow
def test_down_in_one_store_leaves_an_open_block_of_another_to_close_itself(standing):
    provisioner.up(one_in(B), run_id="ci", state="b")
    with provisioner.clusters(one_in(A), run_id="ci", state="a"):
        provisioner.down("ci", state="b")
        assert standing() == [A]
    assert standing() == []


def test_down_in_a_store_that_never_had_the_run_leaves_that_of_another(standing):
    with provisioner.clusters(one_in(A), run_id="ci", state="a"):
        with pytest.raises(UsageError, match=f"has its state in {Path('a').absolute()}"):
            provisioner.down("ci", state="b")
        assert standing() == [A]


@pytest.mark.slow
def test_down_takes_the_run_in_its_own_artifacts_folder(standing):
    provisioner.up(one_in(A), run_id="ci", artifacts="a")
    provisioner.up(one_in(B), run_id="ci", artifacts="b")
    for _ in range(2):
        assert operations.down_runs(Workspace(artifacts="a"), "ci", timeout=60).ok
        assert standing() == [B]


def test_a_reused_run_is_spared_until_its_last_user_has_ended(standing):
    Session(Workspace(), one_in(A), UpOptions(), run_id="ci").up()
    first, second = (ReusedRun(Workspace(), "ci") for _ in range(2))
    first.up(), second.up()
    for user, left in ((first, [A]), (second, [])):
        user.close()
        operations.down_runs(Workspace(), None, timeout=60)
        assert standing() == left


@pytest.mark.slow
def test_a_spec_given_to_down_counts_only_for_its_own_run(standing):
    for name, zone in (("a", A), ("b", B)):
        wanted = one_in(zone) | {"leftovers": "delete" if name == "a" else "report"}
        wanted["up"][0]["teardown"] = [["sh", "-c", f"echo {name} >> ran"]]
        Path(f"{name}.yaml").write_text(json.dumps(wanted))
        Session(Workspace(), f"{name}.yaml", UpOptions(), run_id=name).up()
    workspace, given = Workspace(), provisioner.load_spec("b.yaml")
    operations.down_runs(workspace, None, spec=given, spec_file="b.yaml", timeout=60)
    assert (standing(), Path("ran").read_text()) == ([], "b\n")
    assert Ledger.open(workspace.world.store, "a").run.leftovers == "delete"
