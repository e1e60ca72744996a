"""The requests that `up` would send, worked out without calling anything."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Iterator, Mapping

from provisioner.gke.endpoint import COMPUTE, host_for
from provisioner.gke.resources import Address
from provisioner.gke.transport import Json
from provisioner.policy.failover.next_attempt import with_attempt
from provisioner.policy.failover.next_pool_try import pool_record
from provisioner.policy.networks import add_parts
from provisioner.policy.outcomes import expiry_after
from provisioner.policy.routes.entries import pools_at, separate_choices, settings_at
from provisioner.policy.routes.zones import expand
from provisioner.resources.cluster.request import body_for
from provisioner.resources.network.request import collection_of, request_body
from provisioner.resources.pool.request import request_body as pool_request_body
from provisioner.spec import Profile, Release, Spec, known_zones
from provisioner.state.records import (
    AttemptRecord,
    ProfileRecord,
    RunRecord,
    TimingRecord,
)

_TOKEN = "x" * 32


def requests(
    spec: Spec, projects: Mapping[str, str], endpoint: str, run_id: str | None, owner: str | None
) -> Iterator[Json]:
    """Yield each create that `up` might send, once.

    Versions stay unresolved, and each of a region's usual zones is taken to offer every machine.
    """
    run = _try_everywhere(_empty_run(spec, projects, endpoint, run_id or "x" * 8), spec)
    for profile in spec.up:
        shown: set[str] = set()
        for attempt in (one for one in run.attempts if one.profile == profile.name):
            yield from _cluster_requests(spec, profile, run, attempt, owner)
            for request in _pool_requests(profile, run, attempt, owner):
                # A pool's choices are mostly the same beside each choice of the default pool.
                if (text := json.dumps([request["url"], request["body"]])) not in shown:
                    shown.add(text)
                    yield request


def _cluster_requests(
    spec: Spec, profile: Profile, run: RunRecord, attempt: AttemptRecord, owner: str | None
) -> Iterator[Json]:
    head, entry = _head(attempt), run.entry_of(attempt)
    settings = settings_at(profile, entry)
    if settings.existing_cluster:
        return
    for part in (one for one in run.networks if one.attempt == attempt.number):
        url = f"{host_for(COMPUTE, run.endpoint)}/compute/v1/{collection_of(part)}"
        body = request_body(run, part, spec.up, lambda subnet: f"the range of {subnet}", owner)
        yield {**head, "url": url, "body": body}
    if any(place.variant or place.settings.any_zone for place in profile.places):
        choices = (pool.choice.in_words(entry.location) for pool in pools_at(profile, entry))
        head["choice"] = next(choices, None)
    for record in (one for one in run.clusters if one.attempt == attempt.number):
        url = f"{run.endpoint}/v1/{Address(*record.address).parent}/clusters"
        body = body_for(settings, run, record, Release(settings.version), run.started_at, owner)
        yield {**head, "url": url, "body": {"cluster": body}}


def _pool_requests(
    profile: Profile, run: RunRecord, attempt: AttemptRecord, owner: str | None
) -> Iterator[Json]:
    entry = run.entry_of(attempt)
    routes = zip(entry.pools, separate_choices(profile, entry), strict=True)
    for (route, choices), cluster in itertools.product(routes, run.clusters_of(attempt)):
        url = f"{run.endpoint}/v1/{Address(*cluster.address).path}/nodePools"
        for index, pool in enumerate(choices):
            record = pool_record(cluster, route.pool, choices, index, _TOKEN)
            yield _head(attempt) | {
                "fallback": bool(attempt.route_index or index),
                "pool": route.pool,
                "choice": pool.choice.in_words(entry.location),
                "url": url,
                "body": {"nodePool": pool_request_body(profile, run, record, owner)},
            }


def _head(attempt: AttemptRecord) -> Json:
    where = {"profile": attempt.profile, "location": attempt.location, "pool": None, "choice": None}
    return {**where, "fallback": attempt.route_index > 0, "method": "POST"}


def _empty_run(spec: Spec, projects: Mapping[str, str], endpoint: str, run_id: str) -> RunRecord:
    now, timing = time.time(), spec.timing
    profiles = (
        ProfileRecord(
            profile.name,
            projects[profile.name],
            tuple(expand(profile, lambda region, pools: known_zones(region))),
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

    def new_token(_: str) -> str:
        return next(tokens)

    for number, (index, profile) in enumerate(sorted(tries, key=lambda pair: pair[0]), 1):
        own = run.profile(profile.name)
        location = own.route[index].location
        existing = settings_at(profile, own.route[index]).existing_cluster
        attempt = AttemptRecord(number, own.name, profile.contexts, index, location, "first", 0)
        token_of = new_token if existing else lambda _: _TOKEN
        run = with_attempt(run, profile, attempt, token_of)
        run = add_parts(run, attempt, spec.up, new_token)
    return run
