"""Today's commands on a job that release cbcb851 recorded.

It has the runs `plain`, `network` and `claimed`, all ready, and a stock of two spares.
"""

import json
import re
from pathlib import Path

import pytest

from provisioner.spec import load_spec
from provisioner.state.ledger_format import decode, encode
from tests.compatibility.record_state import FOLDER
from tests.state.test_formats import holds_all_of, with_one_list
from tests.support.spares import drain, states
from tests.support.virtual import PROJECT, Sim

SAMPLES = Path(__file__).with_name("cbcb851") / "job"
RUNS = {"plain": "plain", "network": "network", "claimed": "stock"}


@pytest.fixture
def sim():
    """The job's files, clusters and network, as if the release had made them minutes ago."""
    with Sim() as sim:
        shift = int(sim.now) - json.loads((SAMPLES / "cloud.json").read_text())["at"]
        changes = {f'"{FOLDER}/.provision"': '"gs://state"', FOLDER: "job"}

        def read(path):
            text = re.sub(r'(?<=[ "])\d{10}\b', lambda t: str(int(t[0]) + shift), path.read_text())
            for old, new in changes.items():
                text = text.replace(old, new)
            return text

        changes |= dict(restore_cloud(sim, json.loads(read(SAMPLES / "cloud.json"))))
        for sample in (SAMPLES / "state").rglob("*.json"):
            name = str(sample.relative_to(SAMPLES / "state"))
            if name.startswith("pointers/"):
                (sim.folders / "job/pointers").mkdir(parents=True, exist_ok=True)
                (sim.folders / "job" / name).write_text(read(sample))
            else:
                sim.objects[name] = read(sample).encode(), next(sim.generations)
        yield sim


def restore_cloud(sim, recorded):
    """Create what was recorded, and yield each resource's old and new id."""
    for path, body in recorded["compute"].items():
        sent = {key: body[key] for key in body.keys() - {"secondaryIpRanges", "subnetworks"}}
        assert (
            sim.cloud.handle("POST", f"/compute/v1/{path.rpartition('/')[0]}", sent).status == 200
        )
        sim.pass_time(30)
        [part] = [one for one in sim.cloud.compute_resources() if one.path == path]
        yield body["id"], part.body["id"]
    for one in recorded["clusters"]:
        body = {key: one[key] for key in ("name", "network", "subnetwork", "resourceLabels")}
        path = f"/v1/projects/{PROJECT}/locations/{one['location']}/clusters"
        sim.cloud.handle("POST", path, {"cluster": body | {"initialNodeCount": 3}})
        yield one["id"], sim.cloud.history[-1].id
    sim.pass_time(600)


def spec(name):
    return load_spec(SAMPLES / f"{name}.yaml")


def left(sim):
    return [one.name for one in (*sim.cloud.clusters(), *sim.cloud.compute_resources())]


@pytest.mark.parametrize("run_id", RUNS)
def test_a_ledger_opens_whole_and_keeps_its_choice_of_leftovers(run_id):
    data = (SAMPLES / f"state/runs/{run_id}.json").read_bytes()
    run = decode(data, "sample")
    assert holds_all_of(json.loads(encode(run)), with_one_list(json.loads(data)))
    assert run.leftovers == "report"


@pytest.mark.parametrize("run_id", RUNS)
def test_up_resumes_with_the_same_spec_and_creates_nothing(sim, run_id):
    before = left(sim)
    run = sim.up(spec(RUNS[run_id]), run_id, folder="job").wait()
    assert (run.state, run.leftovers, left(sim)) == ("ready", "report", before)


def test_a_new_job_claims_from_the_stock(sim):
    assert states(sim) == ["ready", "ready"]
    assert sim.up(spec("stock"), "new").wait().served_by_spare


@pytest.mark.slow
def test_down_follows_the_pointers_and_drain_takes_the_rest(sim):
    cleanup = sim.down(None, folder="job").wait()
    assert (cleanup.remaining, cleanup.problems) == ((), ())
    assert len(sim.cloud.clusters()) == 2
    assert drain(sim).wait().ok
    assert left(sim) == []


@pytest.mark.slow
@pytest.mark.parametrize("store_lost", [False, True])
def test_the_janitor_deletes_it_all_once_it_has_expired(sim, store_lost):
    if store_lost:
        sim.objects.clear()
    before = left(sim)
    assert (sim.janitor(scan=[PROJECT]).wait().ok, left(sim)) == (True, before)
    sim.pass_time(86400)
    assert (sim.janitor(scan=[PROJECT]).wait().ok, left(sim)) == (True, [])
