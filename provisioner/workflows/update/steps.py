"""The steps of an update, in order. Each looks at the ledger, and does what is left of its part.

The run is in use, so nothing here rolls back: it stays `ready` however the update ends.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import partial

from provisioner.engine.world import World
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.classification import advice
from provisioner.policy.call_state import Reading
from provisioner.policy.update.layout import with_every_pool
from provisioner.policy.update.progress import finish, is_whole
from provisioner.results import ExhaustedError, Run, UpError
from provisioner.spec import Spec
from provisioner.spec.digests import key_digests
from provisioner.state.records import Key
from provisioner.workflows.start import Started, UpOptions
from provisioner.workflows.update.adding import add_pools
from provisioner.workflows.update.context import Update
from provisioner.workflows.update.deleting import delete_doomed_pools
from provisioner.workflows.update.draining import empty_and_retire, put_back, put_back_in_haste
from provisioner.workflows.update.reading import catch_up, read_cluster
from provisioner.workflows.update.resizing import resize


def update_pools(world: World, spec: Spec, started: Started, options: UpOptions) -> None:
    """Return once the run has the spec's pools and no others, or raise UpError."""
    update, clusters = Update(world, spec, started, options), dict[Key, Reading]()
    try:
        clusters = _read_what_is_there(update)
        _say_the_plan(update)
        _uncordon_pools_that_stay(update)
        add_pools(update, clusters)
        _resize_pools(update, growing=True)
        _drain_old_pools(update)
        _resize_pools(update, growing=False)
        _store_the_spec(update)
    except ProvisionError as error:
        problems = _put_old_pools_back(update, clusters)
        # A pool that has failed goes on seeking machines, and one that is drained is still billed.
        with contextlib.suppress(ProvisionError):
            delete_doomed_pools(update)
        raise _failure(update, error, problems) from error
    try:
        delete_doomed_pools(update)
    except ProvisionError as error:
        raise _failure(update, error, []) from error


def _read_what_is_there(update: Update) -> dict[Key, Reading]:
    clusters = {one.key: read_cluster(update, one) for one in update.run.clusters_in_use}
    update.store(partial(with_every_pool, spec=update.spec))
    for cluster in update.run.clusters_in_use:
        if cluster.failure:
            raise ProvisionError(cluster.failure.message, cluster.failure.error_class)
        catch_up(update, cluster)
    return clusters


def _say_the_plan(update: Update) -> None:
    lines = [f"{s.context}: {s.description}" for plan in update.plan() for s in plan.steps]
    for line in lines or ["the pools are as the spec says"]:
        update.world.say("notice", f"update: {line}", update.run.id)


def _uncordon_pools_that_stay(update: Update) -> None:
    for plan in update.plan():
        for pool in (pool for pool in plan.keep if pool.draining):
            put_back(update, plan.cluster, pool)


def _resize_pools(update: Update, *, growing: bool) -> None:
    """Pools grow before the drain and shrink after it, so that its Pods have the most room."""
    for plan in update.plan():
        for step in (step for step in plan.resize if step.grows == growing):
            resize(update, plan.cluster, step)


def _drain_old_pools(update: Update) -> None:
    """Clusters take turns, so that a workload which does not survive the move stops the rest."""
    for plan in update.plan():
        if plan.add:
            raise ProvisionError(f"{plan.cluster.name} has lost pool {min(plan.add)}.", "not_found")
        if plan.remove:
            empty_and_retire(update, plan.cluster, plan.remove)


def _store_the_spec(update: Update) -> None:
    projects = {profile.name: profile.project for profile in update.run.profiles}
    update.store(partial(finish, spec_keys=key_digests(update.spec, projects, update.run.id)))


def _put_old_pools_back(update: Update, clusters: Mapping[Key, Reading]) -> list[str]:
    """Return what could not be undone. A pool that `down` has marked is left to that."""
    problems = []
    for cluster in (one for one in update.run.clusters_in_use if one.key in clusters):
        for pool in (one for one in update.run.pools_of(cluster) if one.wanted and one.draining):
            try:
                if not update.taken_over:
                    put_back_in_haste(update, cluster, clusters[cluster.key].details, pool)
            except ProvisionError as error:
                problems.append(f"Pool {pool.name} may be cordoned, or not autoscale: {error}")
    return problems


def _failure(update: Update, error: ProvisionError, problems: list[str]) -> UpError:
    run, later = update.run, error.error_class in ("stockout", "timeout")
    lines = [str(error), "" if later else advice(Failure(error.error_class, str(error))), *problems]
    if is_whole(run):
        passing = later or error.error_class == "interrupted"
        when = "The" if passing else "Once the cause is removed, the"
        lines.append(f"Run {run.id} is still ready. {when} same command finishes the update.")
    kind = ExhaustedError if later else UpError
    return kind("\n".join(filter(None, lines)), error.error_class, Run.of(run))
