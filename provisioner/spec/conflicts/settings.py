"""Runs the checks that hold in any location, on a cluster, its pools and their fallbacks."""

from functools import partial

from provisioner.spec.conflicts.choices import any_zone_faults, choice_faults, in_every_variant
from provisioner.spec.conflicts.hardware import hardware_faults
from provisioner.spec.conflicts.machines import machine_faults
from provisioner.spec.conflicts.network import network_faults
from provisioner.spec.conflicts.passed import given_both_ways, pool_given_both_ways
from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import DEFAULT_POOL, pool_bodies
from provisioner.spec.request.versions import version_numbers
from provisioner.spec.settings.cluster import (
    NOT_FOR_AUTOPILOT,
    NOT_FOR_EXISTING,
    SHARED_BY_POOLS,
    Settings,
)
from provisioner.spec.settings.nodes import NodeSettings
from provisioner.spec.values.names import MAX_LABELS

_FIRST_WITH_FLEX_START = "1.32.2"


def settings_faults(settings: Settings) -> Faults:
    """Yield the faults that hold in any location."""
    if settings.existing_cluster:
        yield from _existing_cluster(settings)
    elif settings.autopilot or settings.passed("nodePools"):
        # Fallbacks and further pools are refused as a whole here, so each needs no check.
        yield from _cluster(settings)
        return
    else:
        yield from in_every_variant(settings, _cluster)
        yield from choice_faults(settings)
    names = [] if settings.existing_cluster else [settings.node_pool.get("name", DEFAULT_POOL)]
    for pool in settings.node_pools:
        if pool.name in names:
            yield pool.where("name"), f"there is already a pool called {pool.name}. Rename it."
        names.append(pool.name)
        yield from in_every_variant(pool, partial(_pool, settings))
        yield from choice_faults(pool)
    # GKE itself refuses a plain create at once. It would refuse these only in a stockout, or after
    # it had created their cluster.
    if settings.needs_separate_pools:
        default_pool = [] if settings.existing_cluster else [settings]
        for nodes in (*default_pool, *settings.node_pools):
            yield from in_every_variant(nodes, hardware_faults)


def _cluster(settings: Settings) -> Faults:
    """Yield the faults of the cluster's own keys and of its default pool's."""
    yield from given_both_ways(settings)
    if settings.autopilot:
        yield from _autopilot(settings)
    else:
        yield from _pool(settings, settings)
        yield from _no_linux_pool(settings)
    yield from network_faults(settings)
    labels = len({*settings.labels, *(settings.passed("resourceLabels") or ())})
    if labels > MAX_LABELS:
        problem = f"{labels} labels. The most is {MAX_LABELS}: GKE takes 64, and 3 are reserved."
        yield settings.where("labels" if settings.labels else "cluster"), problem


def _existing_cluster(settings: Settings) -> Faults:
    for key in sorted(settings.declared().keys() & NOT_FOR_EXISTING):
        where = settings.where(key)
        # `defaults` may hold what further pools inherit, such as their service account.
        if key in (*SHARED_BY_POOLS, "labels") and where.path.startswith("defaults."):
            continue
        if key in NodeSettings.model_fields:
            problem = "is for the default pool, which existing_cluster leaves as it is."
            yield where, f"{problem} Set it in a pool under node_pools."
        else:
            yield where, "is for a new cluster, and existing_cluster creates none. Remove it."


def _autopilot(settings: Settings) -> Faults:
    for key in sorted(settings.declared().keys() & NOT_FOR_AUTOPILOT):
        yield settings.where(key), "Autopilot manages this itself. Remove it, or autopilot."
    yield from any_zone_faults(settings)
    if settings.workload_identity is False:
        yield settings.where("workload_identity"), "cannot be turned off on Autopilot. Remove it."
    if settings.release_channel == "none":
        yield settings.where("release_channel"), "Autopilot needs a channel. Use regular."
    for key in ("logging", "monitoring"):
        if getattr(settings, key) == ():
            yield settings.where(key), "cannot be turned off on Autopilot. The least is system."


def _pool(settings: Settings, nodes: NodeSettings) -> Faults:
    yield from machine_faults(nodes)
    yield from any_zone_faults(nodes)
    yield from pool_given_both_ways(nodes)
    if nodes.autoscaling:
        yield from nodes.autoscaling.faults()
    if nodes.node_version == "oldest":
        yield nodes.where("node_version"), "cannot be oldest. Give a version, such as 1.35."
    elif _newer(nodes.node_version or "", settings.version or ""):
        yield nodes.where("node_version"), "cannot be newer than version, the control plane's."
    version = nodes.node_version or settings.version or ""
    if nodes.flex_start and _newer(_FIRST_WITH_FLEX_START, version):
        yield nodes.where("flex_start"), f"needs {_FIRST_WITH_FLEX_START} or later, not {version}."
    if nodes.auto_upgrade is False and settings.release_channel not in (None, "none"):
        problem = "must stay on in a release channel. no_upgrades: true holds upgrades off."
        yield nodes.where("auto_upgrade"), problem


def _no_linux_pool(settings: Settings) -> Faults:
    images = [pool["config"].get("imageType", "") for pool in pool_bodies(settings)]
    if all(image.upper().startswith("WINDOWS") for image in images):
        problem = "system pods need a Linux pool. Put the Windows nodes under node_pools."
        yield settings.where("image_type"), problem


def _newer(version: str, other: str) -> bool:
    ours, theirs = version_numbers(version), version_numbers(other)
    return ours[: len(theirs)] > theirs[: len(ours)]
