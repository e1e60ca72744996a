"""Builds a cluster's create request, with the version that its location offers."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.errors import Failure, ProvisionError
from provisioner.gke import labels
from provisioner.gke.client import CallError
from provisioner.gke.transport import Json
from provisioner.policy.names import node_tag
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.routes.entries import entry_in, settings_at
from provisioner.spec import Profile, Release, Settings, choose_release, cluster_body
from provisioner.state.records import ClusterRecord, ResourceRecord, RunRecord


def settings_of(profile: Profile, run: RunRecord, record: ResourceRecord) -> Settings:
    return settings_at(profile, entry_in(run, run.attempt_of(record)))


def request_body(
    world: World, profile: Profile, run: RunRecord, record: ClusterRecord, release: Release
) -> Json:
    settings = settings_of(profile, run, record)
    return body_for(settings, run, record, release, world.runtime.now(), world.owner)


def body_for(
    settings: Settings,
    run: RunRecord,
    record: ClusterRecord,
    release: Release,
    now: float,
    owner: str | None,
) -> Json:
    body = cluster_body(
        settings,
        name=record.name,
        project=record.project,
        location=record.location,
        labels=labels.ownership(run.id, record.token, run.expires_at),
        version=release.version,
        channel=release.channel,
        now=now,
        expires=run.expires_at,
    )
    body = _with_network(body, run, record, settings)
    optional = labels.optional(owner, run.leftovers)
    return {**body, "resourceLabels": labels.within_limit({**body["resourceLabels"], **optional})}


def _with_network(body: Json, run: RunRecord, record: ClusterRecord, settings: Settings) -> Json:
    """Put the cluster in the run's own network, and give its nodes the tag that rules target."""
    fields = {"network": "network", "subnet": "subnetwork"}
    body = body | {fields[part.part]: part.name for part in run.networks_among(record.needs)}
    if planned := record.ranges:
        blocks = {"cluster": planned.pods, "services": planned.services, "node": planned.nodes}
        chosen = {f"{use}Ipv4CidrBlock": block for use, block in blocks.items() if block}
        body["ipAllocationPolicy"] = body["ipAllocationPolicy"] | chosen
    if settings.firewall:
        configs = [pool["config"] for pool in body.get("nodePools", ())]
        if settings.autopilot or settings.passed("autoscaling", "enableNodeAutoprovisioning"):
            configs.append(body.setdefault("nodePoolAutoConfig", {}).setdefault("networkTags", {}))
        for config in configs:
            config["tags"] = [*config.get("tags", ()), node_tag(record.token)]
    return body


class Releases:
    """Asks each location once for its versions, so a group gets one. Any thread may use it."""

    def __init__(self, world: World, poll: float) -> None:
        self._world, self._poll = world, poll
        self._configs: dict[tuple[str, str], Future[Json]] = {}
        self._noticed: dict[str, ClusterRecord] = {}

    def choose(self, profile: Profile, run: RunRecord, record: ClusterRecord) -> Release:
        """Raise a CallError that counts as a refusal, since no create has been sent."""
        settings = settings_of(profile, run, record)
        if not settings.version:
            return Release(None)
        try:
            release = choose_release(settings, self._config(record.project, record.location))
        except CallError as error:
            raise CallError(replace(error.failure, final=error.repeatable), refused=True) from None
        except ProvisionError as error:
            raise CallError(Failure(error.error_class, str(error)), refused=True) from None
        if release.notice and self._noticed.setdefault(release.notice, record) is record:
            self._world.say("notice", f"{record.profile}: {release.notice}", run.id)
        return release

    def _config(self, project: str, location: str) -> Json:
        own: Future[Json] = Future()
        config = self._configs.setdefault((project, location), own)
        if config is own:
            try:
                gke = self._world.gke(self._poll)
                own.set_result(gke.retry(partial(gke.server_config, project, location)))
            except Exception as error:
                own.set_exception(error)
        if not wait_for(self._world, config, after_signal=0):
            raise CallError(INTERRUPTED, refused=True)
        return config.result()
