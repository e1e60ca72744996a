"""Parents, dependencies and open attempts, with a kind of resource that only this file has."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import pytest

from provisioner import resources
from provisioner.engine.kind import Progress
from provisioner.engine.poller import Poller
from provisioner.engine.sender import Sender
from provisioner.policy.outcomes import doom
from provisioner.policy.ownership import Found
from provisioner.policy.sends import record_sends
from provisioner.state.ledger import Ledger
from provisioner.state.records import ResourceRecord
from provisioner.state.records.kinds import RECORD_KINDS
from tests.support.runs import A
from tests.support.virtual import PROJECT, Sim, spec


@dataclass(frozen=True, kw_only=True)
class WidgetRecord(ResourceRecord):
    kind: ClassVar[str] = "widget"

    colour: str


class Widgets:
    """Both the kind's calls and the service that answers them. It holds one widget."""

    def __init__(self, sim):
        self.sim, self.takes = sim, 20
        self.created_at = self.deleted_at = None

    @property
    def done(self):
        return self.sim.now >= self.created_at + self.takes

    def create(self, run, record):
        self.created_at = self.sim.now
        return "create"

    def get(self, record):
        if self.created_at is None or self.deleted_at:
            return None
        status = "RUNNING" if self.done else "PROVISIONING"
        return Found("1", status, record.token, 0, self.created_at)

    def operation(self, record, name, found):
        return Progress(name, self.done)

    def delete(self, run, record, found):
        self.deleted_at = self.sim.now
        return "delete"


@pytest.fixture
def sim():
    with Sim() as sim:
        yield sim


@pytest.fixture
def widgets(sim, monkeypatch):
    widgets, usual = Widgets(sim), resources.kinds
    monkeypatch.setitem(RECORD_KINDS, "widget", WidgetRecord)
    monkeypatch.setattr(resources, "kinds", lambda *args: {**usual(*args), "widget": widgets})
    return widgets


def edit(sim, change):
    sim.start(lambda world: Ledger.open(world.store, "run").update(change)).wait()


def add_widget(sim, **fields):
    where = {"profile": "app", "project": PROJECT, "location": A, "name": "widget", "token": "w"}
    record = WidgetRecord(**where, **{"colour": "red", "attempt": 1, **fields})
    edit(sim, lambda run: run.adding([record]))


def widget(sim):
    return sim.ledger().by_token["w"]


def begin_up(sim, **keys):
    """Return a live Up, and the record of the cluster that it is creating."""
    up = sim.up(spec(**keys))
    sim.pass_time(10)
    return up, sim.ledger().clusters[0]


def up_with_a_child(sim, **keys):
    up, cluster = begin_up(sim, **keys)
    add_widget(sim, parent=cluster.token, needs=cluster.needs)
    return up.wait()


def send_and_poll(sim, after_sends=lambda ledger: None):
    """Run the engine on the stored run, with no decision but that of which creates are due."""

    def work(world):
        loop, end = resources.new_loop(world, 5), sim.now + 60
        loop.add(ledger := Ledger.open(world.store, "run"))
        sender, poller = Sender(loop), Poller(loop)

        def turn():
            loop.write(partial(record_sends, sends=sender.snapshot(), undeletable=(), now=sim.now))
            sender.act()
            after_sends(ledger)
            poller.act()
            loop.wake_at(end)

        loop.run(turn, lambda: sim.now >= end)

    sim.start(work).wait()


def reopen(sim, state):
    """Give the run this state, and a second attempt that is open."""

    def change(run):
        second = replace(run.attempts[0], number=2, outcome=None, ended_at=None)
        return replace(run, state=state, attempts=(*run.attempts, second))

    edit(sim, change)


@pytest.mark.parametrize("link", ["parent", "needs"])
def test_it_is_created_only_once_its_cluster_runs(sim, widgets, link):
    up, cluster = begin_up(sim)
    add_widget(sim, **{link: cluster.token if link == "parent" else (cluster.token,)})
    assert up.wait().state == "ready"
    assert widgets.created_at >= sim.cloud.history[0].ready_at
    assert (widget(sim).colour, widget(sim).sends) == ("red", 1)


@pytest.mark.parametrize("link", [{"parent": "x"}, {"needs": ("x",)}, {"uses": ("x",)}])
def test_a_token_that_names_nothing_fails_the_create(sim, widgets, link):
    up, _ = begin_up(sim)
    add_widget(sim, **link)
    up.wait()
    assert widgets.created_at is None
    assert "depends on a resource that the run's ledger lacks" in widget(sim).failure.message


def test_the_child_of_a_cluster_that_lost_is_never_created(sim, widgets):
    sim.cloud.stockout(A)
    assert up_with_a_child(sim).state == "ready"
    assert (widgets.created_at, widget(sim).state, widget(sim).doom) == (None, "gone", "redundant")


@pytest.mark.slow
@pytest.mark.parametrize("takes", [20, math.inf])
@pytest.mark.parametrize("command", ["down", "janitor"])
def test_a_child_goes_with_its_parent_whose_delete_does_not_wait(sim, widgets, command, takes):
    widgets.takes = takes
    up_with_a_child(sim, ttl="1h")
    sim.pass_time(3600)
    began, cleanup = sim.now, getattr(sim, command)().wait()
    assert sim.cloud.history[0].delete_accepted_at < began + 5
    assert widgets.created_at
    assert (widgets.deleted_at, cleanup.remaining) == (None, ())
    assert widget(sim).gone_at == sim.ledger().clusters[0].gone_at
    assert sim.ledger().finished(sim.now)


def test_a_child_is_not_called_gone_before_its_parent_is(sim, widgets):
    up_with_a_child(sim)
    assert sim.down(until="now").wait().remaining == ()
    assert (sim.ledger().clusters[0].state, widget(sim).state) == ("deleting", "delete_pending")


def test_a_child_stays_while_its_parents_label_has_not_expired(sim, widgets):
    up_with_a_child(sim)
    edit(sim, lambda run: replace(run, expires_at=int(sim.now)))
    sim.pass_time(60)
    sim.janitor().wait()
    assert (sim.where(), widgets.deleted_at, widget(sim).gone) == ([A], None, False)


@pytest.mark.slow
def test_a_child_alone_is_deleted_by_its_own_call(sim, widgets):
    up_with_a_child(sim)
    edit(sim, lambda run: doom(run, "redundant", lambda record: record.token == "w"))
    sim.janitor().wait()
    assert widgets.deleted_at
    assert (widget(sim).state, sim.where()) == ("gone", [A])


@pytest.mark.slow
def test_what_a_child_needs_is_deleted_after_its_parent(sim, widgets):
    up_with_a_child(sim, create_network=True)
    assert widget(sim).needs
    assert sim.down().wait().remaining == ()
    assert (sim.ledger().finished(sim.now), widgets.deleted_at) == (True, None)


def test_an_open_attempt_of_a_ready_run_is_sent_and_polled(sim, widgets):
    (cluster,) = sim.up(spec()).wait().clusters
    reopen(sim, "ready")
    add_widget(sim, parent=cluster.token, attempt=2)
    send_and_poll(sim)
    assert (sim.ledger().state, widget(sim).state) == ("ready", "running")


@pytest.mark.parametrize(
    ("state", "attempt"),
    [("failed", 2), ("interrupted", 2), ("down", 2), ("ready", 1), ("creating", 0)],
)
def test_nothing_is_sent_for_a_run_that_has_ended_or_a_closed_attempt(sim, widgets, state, attempt):
    sim.up(spec()).wait()
    reopen(sim, state)
    add_widget(sim, attempt=attempt)
    send_and_poll(sim)
    assert (widgets.created_at, widget(sim).sends) == (None, 0)


@pytest.mark.slow
def test_a_send_that_waits_for_a_thread_is_dropped_once_the_run_has_failed(sim, widgets):
    sim.up(spec()).wait()
    reopen(sim, "creating")
    add_widget(sim, attempt=2)
    send_and_poll(sim, lambda ledger: ledger.remember(lambda run: replace(run, state="failed")))
    assert (widgets.created_at, widget(sim).sends, widget(sim).may_exist) == (None, 1, False)


def test_what_a_failed_attempt_recorded_is_sent_once_an_open_one_needs_it(sim, widgets):
    sim.up(spec()).wait()
    reopen(sim, "creating")
    edit(sim, lambda run: run.with_attempt(replace(run.attempts[0], outcome="failed")))
    add_widget(sim, attempt=1)
    send_and_poll(sim)
    assert widgets.created_at is None
    edit(sim, lambda run: run.with_clusters(lambda one: replace(one, attempt=2, uses=("w",))))
    send_and_poll(sim)
    assert widget(sim).state == "running"
