"""Says why a changed spec cannot be reached by changing a run's pools."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.policy.update.layout import with_every_pool
from provisioner.policy.update.plan import leaves_no_pool_for_system_pods, plan
from provisioner.spec import Profile, Spec
from provisioner.spec.digests import POOL_KEYS, locations_digest
from provisioner.state.records import RunRecord

_OF_AN_EARLIER_RELEASE = (
    "An earlier release began it, and recorded too little of its pools."
    " First run `up --update` with the spec that it began with, which records them."
)


def why_not_updatable(run: RunRecord, spec: Spec, changed: Sequence[str]) -> str | None:
    """`changed` names the keys that differ, as `spec.digests.key_digests` does."""
    if run.state != "ready":
        return "It is not ready yet. Finish it first, by `up` with the spec that it began with."
    if not (run.spec_keys and all(run.attempt_of(one).layout for one in run.clusters_in_use)):
        return _OF_AN_EARLIER_RELEASE if changed else None
    if "up" in changed:
        names = ", ".join(profile.name for profile in run.profiles)
        return f"Only pools can change, and not its profiles, which are {names}."
    profiles = {profile.name: profile for profile in spec.up}
    if outside := [key for key in changed if not _is_of_pools(run, profiles, key)]:
        return f"Only pools can change, and the spec also differs in {', '.join(outside)}."
    run = with_every_pool(run, spec)
    for one in plan(run, spec):
        if leaves_no_pool_for_system_pods(run, one):
            return (
                f"That would leave {one.cluster.context} with no pool that system Pods can run on."
                " Keep one with Linux nodes that have no taints, GPUs or TPUs."
            )
    return None


def _is_of_pools(run: RunRecord, profiles: dict[str, Profile], qualified_key: str) -> bool:
    name, _, key = qualified_key.rpartition(".")
    layouts = [one.layout for one in run.attempts if one.profile == name and one.layout]
    if not layouts:
        return False
    profile = profiles[name]
    # Autopilot takes a few keys of pools as its own, and has no pools to change.
    if not profile.existing_cluster and not all(layout.pools for layout in layouts):
        return False
    if key == "retry_locations":
        return layouts[0].locations == locations_digest(profile, run.id)
    return key in POOL_KEYS
