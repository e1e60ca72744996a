"""Builds the create request of a pool that is created on its own."""

from __future__ import annotations

from provisioner.gke import labels
from provisioner.gke.transport import Json
from provisioner.nested import merge
from provisioner.policy.entries import separate_body, settings_at
from provisioner.policy.names import node_tag
from provisioner.spec import Profile
from provisioner.state.records import PoolRecord, RunRecord


def request_body(profile: Profile, run: RunRecord, record: PoolRecord) -> Json:
    entry = run.entry_of(run.attempts[record.attempt - 1])
    route = next(route for route in entry.pools if route.pool == record.pool)
    cluster = run.by_token[record.prerequisites[0]]
    choice = route.entries[record.route_index]
    body = separate_body(profile, entry, record.pool, choice, cluster.version)
    # A pool carries no expiry, since it goes with its cluster.
    ours = {labels.RUN: run.id, labels.TOKEN: record.token}
    config: Json = {"resourceLabels": ours | {labels.CREATED: str(int(record.started_at))}}
    if settings_at(profile, entry).firewall:
        config["tags"] = [*body["config"].get("tags", ()), node_tag(cluster.token)]
    return merge(body, {"name": record.name, "config": config})
