"""`fill` succeeds only for spares that are ready, and says what is in their way."""

from dataclasses import replace

import pytest

from provisioner.errors import ProvisionError
from tests.support.spares import HOUR, drain, fill, listing, states
from tests.support.virtual import Sim, spec

QUICK = {"create": 100, "delete": 60}
ONE_ZONE = {"retry_locations": [], "machine_type": "e2-standard-4"}
SPEC = spec(**ONE_ZONE)
EDITED = spec(**ONE_ZONE, disk_size_gb=50)
WAY_OUT = (
    "It differs from app in disk_size_gb. To delete its spares, run `provision spares drain` "
    "with the spec that filled it, or with no spec for every stock."
)


@pytest.fixture
def tight():
    """A project with quota for exactly one cluster."""
    with Sim(durations=QUICK, quota={"regional_cpus": 12}) as sim:
        yield sim


def two_fills(sim, **options):
    first = fill(sim, SPEC, 1, **options)
    sim.pass_time(10)
    return first, fill(sim, SPEC, 1, **options)


def test_a_second_fill_waits_until_the_firsts_spare_is_ready():
    with Sim(durations=QUICK) as sim:
        _, second = two_fills(sim)
        assert [spare.state for spare in second.wait().spares] == ["ready"]
        assert len(sim.cloud.history) == 1


@pytest.mark.slow
def test_a_second_fill_fails_where_spares_fail():
    with Sim(durations=QUICK, failures=[{"kind": "apiserver_unhealthy"}]) as sim:
        for process in two_fills(sim, readiness=True):
            with pytest.raises(ProvisionError, match="is unhealthy"):
                process.wait()


@pytest.mark.slow
def test_a_second_fill_replaces_the_spare_that_failed_the_first():
    with Sim(durations=QUICK, failures=[{"kind": "apiserver_unhealthy", "times": 1}]) as sim:
        first, second = two_fills(sim, readiness=True)
        assert "ready" in [spare.state for spare in second.wait().spares]
        assert first.error


def test_of_two_fills_that_begin_together_neither_passes_for_a_spare_that_fails():
    with Sim(durations=QUICK, failures=[{"kind": "stockout"}]) as sim:
        for process in [fill(sim, SPEC, 1), fill(sim, SPEC, 1)]:
            with pytest.raises(ProvisionError):
                process.wait()


def test_a_second_fill_carries_on_when_the_first_is_killed():
    with Sim(durations=QUICK) as sim:
        first, second = two_fills(sim)
        sim.pass_time(40)
        first.kill()
        assert [spare.state for spare in second.wait().spares] == ["ready"]


def test_a_signal_ends_the_wait_for_another_fill():
    with Sim(durations=QUICK) as sim:
        _, second = two_fills(sim)
        sim.pass_time(40)
        second.signal()
        sim.pass_time(4)
        assert second.error.error_class == "interrupted"


@pytest.mark.parametrize("deleted_by", ["fill", "janitor"])
def test_with_quota_for_just_the_stock_an_old_spare_is_replaced(tight, deleted_by):
    (old,) = fill(tight, SPEC, 1, HOUR).wait().spares
    tight.pass_time(HOUR)
    if deleted_by == "janitor":
        tight.janitor(until="now").wait()
    stock = fill(tight, SPEC, 1, HOUR).wait()
    assert [one.id != old.id for one in stock.spares if one.state == "ready"] == [True]


def test_fill_waits_for_a_drained_stock_to_free_its_quota(tight):
    fill(tight, SPEC, 1).wait()
    drain(tight, SPEC, wait=False).wait()
    fill(tight, EDITED, 1).wait()
    assert "ready" in states(tight)


def test_a_fill_that_fails_on_quota_names_the_stock_that_holds_it(tight):
    old = fill(tight, SPEC, 1).wait()
    process = fill(tight, EDITED, 1)
    with pytest.raises(ProvisionError, match="CPUS"):
        process.wait()
    assert process.said("warning")[-1] == (
        f"Stock {old.id}, filled for app, has 1 cluster in ci-project, which may hold the quota. "
        f"{WAY_OUT}"
    )


@pytest.mark.parametrize("filled", [False, True])
def test_drain_of_an_edited_spec_names_the_stock_that_it_leaves(filled):
    with Sim(durations=QUICK) as sim:
        old = fill(sim, SPEC, 2).wait()
        if filled:
            fill(sim, EDITED, 1).wait()
        process = drain(sim, EDITED)
        assert process.wait().ok
        assert [line for line in process.said() if line.startswith("Stock ")] == [
            f"Stock {old.id}, filled for app, has 2 clusters in ci-project, which this leaves. "
            f"{WAY_OUT}"
        ]
        assert [stock.id for stock in listing(sim).stocks] == [old.id]


def test_a_ready_spare_that_fails_its_check_leaves_diagnostics():
    def without_nodes(server, ca):
        kube, none = connect(server, ca), (200, b'{"items": [], "metadata": {}}')

        def transport(target, limit):
            broken = server == servers.setdefault("first", server) and "/nodes" in target
            return none if broken else kube.transport(target, limit)

        return replace(kube, transport=transport)

    with Sim(durations=QUICK) as sim:
        (old,) = fill(sim, SPEC, 1, readiness=True).wait().spares
        process, servers = fill(sim, SPEC, 1, readiness=True), {}
        connect = process.world.connect_kube
        process.world = replace(process.world, connect_kube=without_nodes)
        assert [one.id != old.id for one in process.wait().spares if one.state == "ready"] == [True]
        (summary,) = sim.folders.glob("fill/artifacts/diagnostics/*/summary.md")
        assert summary.parent.name == old.clusters[0]
        assert any(line.endswith(f"diagnostics are in {summary}") for line in process.said())
