"""Each sample was written by the first code that had its format. Never change one: add the next."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from provisioner.gke import labels
from provisioner.resources.by_label import rebuild_run
from provisioner.state.board import read_board, update_board
from provisioner.state.ledger import Ledger, open_ledgers
from provisioner.state.ledger_format import UnusableLedger, decode, encode
from provisioner.state.local import LocalStore
from provisioner.state.pointers import Pointers, current_build
from provisioner.state.store import StoreError
from tests.support.virtual import PROJECT, Sim, spec

SAMPLES = Path(__file__).parent / "samples"


def sample(name, version=1):
    return json.loads((SAMPLES / f"{name}-v{version}.json").read_bytes())


def with_one_list(ledger):
    """Return a ledger's JSON with its records where format 3 has them."""
    if "resources" in ledger:
        return ledger
    ledger, kinds = dict(ledger), ("cluster", "network")
    records = [{**one, "kind": kind} for kind in kinds for one in ledger.pop(f"{kind}s", ())]
    return {**ledger, "resources": records}


def holds_all_of(new, old):
    """Later releases may add fields and raise the format's number, but change nothing else."""
    if isinstance(old, dict):
        keys = [key for key in old if key != "version" or not isinstance(old[key], int)]
        return all(key in new and holds_all_of(new[key], old[key]) for key in keys)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def place(name, document):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(document if isinstance(document, str) else json.dumps(document))
    return LocalStore(Path())


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("ledger-*")), ids=lambda path: path.stem)
def test_each_ledger_opens_whole(path):
    run = decode(path.read_bytes(), "sample")
    assert holds_all_of(json.loads(encode(run)), with_one_list(json.loads(path.read_bytes())))
    assert decode(encode(run), "sample") == run


def test_the_first_ledger_keeps_its_meaning():
    run = decode((SAMPLES / "ledger-v1.json").read_bytes(), "sample")
    assert [record.state for record in run.clusters] == ["delete_pending", "ready"]
    assert (run.leftovers, run.keep_on_failure) == ("report", True)


@pytest.mark.parametrize("version", [1, 2])
def test_each_board_opens_whole(version):
    shutil.copy(SAMPLES / f"board-v{version}.json", "stockouts.json")
    notes = [asdict(note) for note in read_board(LocalStore(Path()))]
    assert holds_all_of(notes, sample("board", version)["stockouts"])


def test_the_first_hold_lasts_until_its_time():
    with Sim() as sim:
        until = sample("hold")["until"]
        sim.objects["holds/held.json"] = (SAMPLES / "hold-v1.json").read_bytes(), 1
        sim.pass_time(until - sim.now - 20)
        sim.start(lambda world: world.store.hold("held", 30)).wait()
        assert until <= sim.now < until + 10


def test_the_first_pointer_opens_whole():
    place("pointers/sample.json", sample("pointer"))
    (pointer,) = Pointers(Path()).read()
    assert holds_all_of({**asdict(pointer), "version": 1}, sample("pointer"))
    assert pointer.build == current_build({"CI_JOB_ID": "42"})


@pytest.mark.parametrize("version", [1, 2])
def test_a_cluster_with_each_versions_labels_is_swept_once_it_expires(version):
    with Sim() as sim:
        sim.cloud.add_cluster(PROJECT, "us-central1-a", "app", sample("labels", version))
        sim.pass_time(labels.expiry(sample("labels", version)) - sim.now - 5)
        assert sim.janitor(scan=[PROJECT]).wait().clusters == ()
        sim.pass_time(5)
        (removal,) = sim.janitor(scan=[PROJECT], poll=60).wait().clusters
        assert (removal.run_id, removal.state) == ("sample", "gone")


def test_a_pool_with_the_first_marks_of_a_visit_is_swept_once_it_expires():
    with Sim() as sim:
        sim.cloud.add_cluster(PROJECT, "us-central1-a", "shared")
        pool = sim.cloud.add_pool(PROJECT, "us-central1-a", "shared", sample("pool"))
        sim.pass_time(labels.expiry(pool.config["labels"]) - sim.now)
        (removal,) = sim.janitor(scan=[PROJECT], poll=60).wait().pools
        assert (removal.run_id, removal.state) == ("sample", "gone")


def test_the_second_labels_also_give_the_owner_and_the_choice_of_leftovers():
    with Sim() as sim:
        sim.cloud.add_cluster(PROJECT, "us-central1-a", "app", sample("labels", 2))
        (cluster,) = sim.start(lambda world: world.gke(5).clusters(PROJECT)).wait().clusters
        run = sim.start(lambda world: rebuild_run(world, "sample", [cluster], 5)).wait().run
    assert (run.clusters[0].leftovers, cluster.labels[labels.OWNER]) == ("clean", "nightly")


def cluster_with(**fields):
    return {"clusters": [{**sample("ledger")["clusters"][0], **fields}]}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("[]", "is corrupt: it is not a ledger's JSON"),
        ("[" * 100_000, "is corrupt: it is not a ledger's JSON"),
        ({"clusters": None}, "is corrupt: clusters"),
        (cluster_with(token=""), r"is corrupt: clusters\.0\.token"),
        (cluster_with(name="../../other"), r"is corrupt: clusters\.0\.name"),
        ({"version": 3}, "is corrupt: resources"),
        (
            {"version": 3, "resources": [{"kind": "boat"}]},
            r"resources\.0: .*its kind is not one of",
        ),
        ({"version": 3, "resources": [{"kind": "network"}]}, r"corrupt: resources\.0\.profile"),
        ({"version": 99}, "has format 99, and this release reads formats 1 to "),
        ({"id": "other"}, r"holds run other\. Name it other\.json"),
    ],
    ids=[
        "list",
        "deep",
        "field",
        "token",
        "path",
        "no-list",
        "kind",
        "record",
        "newer",
        "misnamed",
    ],
)
def test_a_ledger_that_cannot_be_trusted_is_neither_used_nor_overwritten(change, words):
    store = place("runs/sample.json", sample("ledger"))
    ledger = Ledger.open(store, "sample")
    place("runs/sample.json", change if isinstance(change, str) else sample("ledger") | change)
    before = store.read("runs/sample.json")
    with pytest.raises(StoreError, match=words):
        Ledger.open(store, "sample")
    with pytest.raises(StoreError, match=words):
        ledger.update(lambda run: run)
    assert [type(entry) for entry in open_ledgers(store)] == [UnusableLedger]
    assert store.read("runs/sample.json") == before


def test_a_corrupt_board_is_begun_again_and_a_newer_one_is_left():
    assert read_board(place("stockouts.json", "{")) == []
    with pytest.raises(StoreError, match="newer release"):
        update_board(place("stockouts.json", {"version": 99}), lambda notes: notes)


@pytest.mark.parametrize(
    ("content", "build"), [({"version": 2, "build": "CI_JOB_ID=41"}, "CI_JOB_ID=41"), ("{", None)]
)
def test_an_unreadable_pointer_names_its_run_but_is_not_adopted(monkeypatch, content, build):
    monkeypatch.setenv("CI_JOB_ID", "42")
    place("pointers/theirs.json", content)
    assert [(one.run_id, one.build) for one in Pointers(Path()).read()] == [("theirs", build)]


def test_nothing_stored_holds_the_specs_values():
    with Sim() as sim:
        wanted = spec(
            labels={"key": "hunter2"}, teardown=[["echo", "hunter2"]], timing={"poll": "1m"}
        )
        assert sim.up(wanted).wait().state == "ready"
        assert [name for name, (data, _) in sim.objects.items() if b"hunter2" in data] == []
