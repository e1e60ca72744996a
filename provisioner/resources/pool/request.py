"""Builds the create request of a pool that is created on its own."""

from __future__ import annotations

from provisioner.gke import labels
from provisioner.gke.transport import Json
from provisioner.nested import merge
from provisioner.policy.names import node_tag
from provisioner.policy.routes.entries import entry_in, nodes_of, separate_body, settings_at
from provisioner.spec import NodePool, Profile
from provisioner.state.records import PoolRecord, RunRecord


def request_body(
    profile: Profile, run: RunRecord, record: PoolRecord, owner: str | None = None
) -> Json:
    entry, choice = entry_in(run, run.attempt_of(record)), run.choice_of(record)
    cluster = run.by_token[record.prerequisites[0]]
    body = separate_body(profile, entry, record.pool, choice, cluster.version)
    ours = {labels.RUN: run.id, labels.TOKEN: record.token}
    config: Json = {"resourceLabels": ours | {labels.CREATED: str(int(record.started_at))}}
    if settings_at(profile, entry).firewall:
        config["tags"] = [*body["config"].get("tags", ()), node_tag(cluster.token)]
    body = merge(body, {"name": record.name, "config": config})
    if not record.visiting:
        # It carries no expiry, since it goes with its cluster.
        return body
    return _as_visitor(body, nodes_of(profile, entry, record.pool, choice), run, owner)


def _as_visitor(body: Json, nodes: NodePool, run: RunRecord, owner: str | None) -> Json:
    """The expiry is a node label, since a change of `resourceLabels` recreates the nodes."""
    config, value = dict(body["config"]), labels.run_on_nodes(run.id)
    config["resourceLabels"] = labels.within_limit(config["resourceLabels"] | {labels.OWNER: owner})
    ours = {labels.RUN: value, labels.EXPIRES: labels.expiry_text(run.expires_at)}
    config["labels"] = config["labels"] | ours
    if not nodes.mentions("taints"):
        config.setdefault("taints", [{"key": labels.RUN, "value": value, "effect": "NO_SCHEDULE"}])
    return {**body, "config": config}
