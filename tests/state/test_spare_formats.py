"""Never change a sample: add the next version's."""

import json
from dataclasses import replace

from provisioner.policy.spares import match
from provisioner.state.ledger_format import decode
from provisioner.state.spares import (
    SlotId,
    list_slots,
    read_slot,
    read_stock,
    update_slot,
    update_stock,
)
from tests.state.test_formats import SAMPLES, holds_all_of, place, sample, with_one_list
from tests.support.virtual import PROJECT, spec

STOCK = sample("stock")["id"]


def stored():
    place(f"spares/{STOCK}.0.json", sample("slot"))
    return place(f"spares/{STOCK}.json", sample("stock"))


def test_the_first_stock_opens_whole():
    store = stored()
    update_stock(store, STOCK, lambda stock: replace(stock, count=7))
    written = json.loads(store.read(f"spares/{STOCK}.json"))
    assert holds_all_of(written, sample("stock") | {"count": 7})


def test_the_first_stock_still_suits_the_spec_that_it_was_filled_with():
    stock, wanted = read_stock(stored(), STOCK), spec(machine_type="e2-standard-4")
    assert match.stock_id(wanted, {"app": PROJECT}, stock.endpoint) == STOCK
    assert match.difference(stock, wanted, {"app": PROJECT}, stock.endpoint) is None


def test_the_first_slot_opens_whole():
    store = stored()
    [at] = list_slots(store)[STOCK]
    slot = read_slot(store, at, read_stock(store, STOCK))
    assert [spare.claim.run_id for spare in slot.spares if not spare.in_stock] == ["sample"]
    copy = SlotId(STOCK, 1)
    update_slot(store, copy, lambda empty: slot)
    spares = [{**one, "run": with_one_list(one["run"])} for one in sample("slot")["spares"]]
    written = json.loads(store.read(f"spares/{copy.file}"))
    assert holds_all_of(written, sample("slot") | {"spares": spares})


def test_a_ledger_with_a_spare_still_names_its_stock():
    data = (SAMPLES / "ledger-v2-spare.json").read_bytes()
    run = decode(data, "sample")
    assert (run.stocks, run.served_by_spare) == ((STOCK,), True)
