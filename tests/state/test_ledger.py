from dataclasses import replace
from pathlib import Path

import pytest

from provisioner.state.ledger import Ledger, open_ledgers
from provisioner.state.ledger_format import decode
from provisioner.state.local import LocalStore
from provisioner.state.store import StoreError

RUN = decode((Path(__file__).parent / "samples" / "ledger-v1.json").read_bytes(), "sample")


def setting(**fields):
    return lambda run: replace(run, **fields)


@pytest.fixture
def store():
    return LocalStore(Path())


@pytest.fixture
def ledger(store):
    ledger = Ledger(store, RUN)
    ledger.update(lambda run: run)
    return ledger


def stored(store):
    return Ledger.open(store, RUN.id).run


def test_an_edit_applies_to_what_others_have_written(store, ledger):
    Ledger.open(store, RUN.id).update(setting(state="down"))
    ledger.update(setting(expires_at=None))
    assert ledger.run == stored(store) == replace(RUN, state="down", expires_at=None)


def test_what_is_remembered_is_stored_with_the_next_write(store, ledger):
    ledger.remember(setting(state="down"))
    ledger.retire()
    assert (ledger.unsaved, ledger.stored, store.names("finished")) == (True, RUN, [])
    ledger.update(lambda run: run)
    assert (ledger.unsaved, stored(store).state) == (False, "down")


def test_a_retired_run_is_found_by_its_id_and_returns_to_the_sweep_if_it_changes(store, ledger):
    ledger.retire()
    ledger.update(lambda run: run)
    assert (list(open_ledgers(store)), stored(store)) == ([], RUN)
    ledger.update(setting(state="down"))
    assert [one.run.state for one in open_ledgers(store)] == ["down"]


def test_a_run_that_has_changed_is_not_retired(store, ledger):
    Ledger.open(store, RUN.id).update(setting(state="creating"))
    ledger.retire()
    assert store.names("runs") == ["sample.json"]


def test_a_vanished_ledger_is_written_again_and_not_from_an_earlier_run_of_its_id(store, ledger):
    ledger.retire()
    later = Ledger(store, replace(RUN, started_at=RUN.started_at + 1))
    later.update(lambda run: later.run)
    Path("runs/sample.json").unlink()
    later.update(lambda run: run)
    assert stored(store).started_at == RUN.started_at + 1


def test_a_stale_process_cannot_write_to_a_later_run_of_the_same_id(store, ledger):
    afresh = replace(RUN, started_at=RUN.started_at + 1, state="creating")
    Ledger(store, afresh).update(lambda run: afresh)
    with pytest.raises(StoreError, match="begun afresh"):
        ledger.update(setting(state="failed"))
    assert stored(store) == afresh
