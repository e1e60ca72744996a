"""The requests that `up` would send, worked out without calling anything."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from provisioner.gke.endpoint import COMPUTE, host_for
from provisioner.gke.resources import Address
from provisioner.gke.transport import Json
from provisioner.policy.names import unique_name
from provisioner.policy.networks import add_parts
from provisioner.policy.outcomes import expiry_after
from provisioner.resources.cluster.request import body_for, settings_of
from provisioner.resources.network.request import collection_of, request_body
from provisioner.spec import Release, Spec, expand_places
from provisioner.state.records import (
    AttemptRecord,
    ClusterRecord,
    ProfileRecord,
    RouteEntry,
    RunRecord,
    TimingRecord,
)

_TOKEN = "x" * 32


def requests(
    spec: Spec, projects: Mapping[str, str], endpoint: str, run_id: str | None, owner: str | None
) -> Iterator[Json]:
    """Yield the creates for each of each profile's locations. Versions stay unresolved."""
    run = _try_everywhere(_empty_run(spec, projects, endpoint, run_id or "x" * 8), spec)
    for profile in spec.up:
        for attempt in (one for one in run.attempts if one.profile == profile.name):
            where = {"profile": profile.name, "location": attempt.location}
            head = {**where, "fallback": attempt.route_index > 0, "method": "POST"}
            for part in (one for one in run.networks if one.attempt == attempt.number):
                url = f"{host_for(COMPUTE, endpoint)}/compute/v1/{collection_of(part)}"
                body = request_body(
                    run, part, spec.up, lambda subnet: f"the range of {subnet}", owner
                )
                yield {**head, "url": url, "body": body}
            for record in run.clusters_of(attempt):
                url = f"{endpoint}/v1/{Address(*record.address).parent}/clusters"
                settings = settings_of(profile, run, record)
                release = Release(settings.version)
                body = body_for(settings, run, record, release, run.started_at, owner)
                yield {**head, "url": url, "body": {"cluster": body}}


def _empty_run(spec: Spec, projects: Mapping[str, str], endpoint: str, run_id: str) -> RunRecord:
    now, timing = time.time(), spec.timing
    profiles = (
        ProfileRecord(
            profile.name,
            projects[profile.name],
            tuple(itertools.starmap(RouteEntry, expand_places(profile.places))),
        )
        for profile in spec.up
    )
    return RunRecord(
        id=run_id,
        endpoint=endpoint,
        spec_digest="",
        started_at=now,
        expires_at=expiry_after(spec.ttl, now),
        timing=TimingRecord(timing.poll, timing.settle, timing.cleanup_grace),
        state="creating",
        profiles=tuple(profiles),
        attempts=(),
        resources=(),
        leftovers=spec.leftovers,
    )


def _try_everywhere(run: RunRecord, spec: Spec) -> RunRecord:
    """Plan every first choice before any fallback, since the first to need a part creates it."""
    tries = [(index, p) for p in spec.up for index in range(len(run.profile(p.name).route))]
    tokens = (str(number).rjust(len(_TOKEN), "x") for number in itertools.count())
    for number, (index, profile) in enumerate(sorted(tries, key=lambda pair: pair[0]), 1):
        own = run.profile(profile.name)
        location = own.route[index].location
        attempt = AttemptRecord(number, own.name, profile.contexts, index, location, "first", 0)
        clusters = (
            ClusterRecord(
                profile=own.name,
                context=context,
                project=own.project,
                location=location,
                name=context if profile.exact_name else unique_name(context, _TOKEN),
                token=_TOKEN,
                attempt=number,
            )
            for context in profile.contexts
        )
        run = replace(run, attempts=(*run.attempts, attempt)).adding(clusters)
        run = add_parts(run, attempt, spec.up, lambda _: next(tokens))
    return run
