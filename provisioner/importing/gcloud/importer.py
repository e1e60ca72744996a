"""Turns gcloud's creates into a spec, in which each pool has joined its cluster."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from provisioner.importing import Imported
from provisioner.importing.gcloud.lines import STAND_IN_REGION, Line
from provisioner.importing.gcloud.recorder import Create
from provisioner.importing.gcloud.translation import Translation
from provisioner.importing.writing import STAND_IN_PROJECT, read_back, spec_text
from provisioner.nested import dig
from provisioner.spec import is_zone, region_of
from provisioner.spec.request.fields import Json

_USUAL_ZONE = "us-central1-a"


def import_gcloud(lines: Sequence[Line]) -> Imported:
    """Return the spec for these lines. A cluster's own create must come before its pools'."""
    not_carried = [text for line in lines for text in line.withheld]
    notices = [text for line in lines for text in line.notices]
    clusters: dict[str, Create] = {}
    for create in (line.create for line in lines):
        if not (cluster := clusters.get(name := create.cluster["name"])):
            clusters[name] = create
        elif problem := _why_it_cannot_join(cluster, create):
            not_carried.append(f"node-pools create {_pools(create)[0]['name']}: {problem}")
        else:
            clusters[name] = _joined(cluster, create)

    for name, create in clusters.items():
        if create.location.startswith(STAND_IN_REGION):
            create = _located(create, _likely_location(create))
            not_carried.append(
                "The location: the line leaves it to gcloud's configuration, which is not read. "
                f"The spec has {create.location}. Change that, or add --zone or --region."
            )
        if create.existing:
            notices.append(
                f"Nothing here creates {name}, so the spec adds pools to that cluster. "
                "They are deleted by `down`, or after `ttl`."
            )
        clusters[name] = _with_implied_project(create)

    translations = [Translation(create) for create in clusters.values()]
    document = _document(list(clusters.values()), [one.profile() for one in translations])
    for translation, profile in zip(translations, read_back(spec_text(document)).up, strict=True):
        not_carried += [*translation.refused, *translation.mismatches(profile)]
    return Imported(document, tuple(dict.fromkeys(not_carried)), tuple(dict.fromkeys(notices)))


def _document(creates: Sequence[Create], profiles: Sequence[Json]) -> Json:
    if len({create.project for create in creates}) > 1:
        pairs = zip(creates, profiles, strict=True)
        return {"up": [{"project": create.project} | profile for create, profile in pairs]}
    project = creates[0].project
    return ({} if project == STAND_IN_PROJECT else {"project": project}) | {"up": list(profiles)}


def _pools(create: Create) -> list[Json]:
    return list(create.cluster.get("nodePools", ()))


def _why_it_cannot_join(cluster: Create, pool: Create) -> str | None:
    """A project or location that one line leaves to gcloud's configuration is the other's."""
    for ours, theirs in ((cluster.project, pool.project), (cluster.location, pool.location)):
        if ours != theirs and _is_stated(ours) and _is_stated(theirs):
            return f"its cluster is in {theirs}, and the spec's {pool.cluster['name']} in {ours}."
    if dig(cluster.cluster, "autopilot", "enabled"):
        return "Autopilot takes no pools."
    if _pools(pool)[0]["name"] in (one["name"] for one in _pools(cluster)):
        return "an earlier pool has that name. To try one machine after another, use fallbacks."
    return None


def _is_stated(place: str) -> bool:
    return not place.startswith((STAND_IN_PROJECT, STAND_IN_REGION))


def _joined(cluster: Create, pool: Create) -> Create:
    pools = {"nodePools": _pools(cluster) + _pools(pool)}
    both = replace(cluster, cluster=cluster.cluster | pools)
    both = _in_project(both, cluster.project if _is_stated(cluster.project) else pool.project)
    return _located(both, cluster.location if _is_stated(cluster.location) else pool.location)


def _likely_location(create: Create) -> str:
    zones = (zone for one in (create.cluster, *_pools(create)) for zone in one.get("locations", ()))
    zone = next(filter(_is_stated, zones), _USUAL_ZONE)
    return zone if is_zone(create.location) else region_of(zone)


def _with_implied_project(create: Create) -> Create:
    """GKE takes no workload pool but that of the cluster's project, so the pool names it."""
    pool = dig(create.cluster, "workloadIdentityConfig", "workloadPool") or ""
    named = re.fullmatch(r"([a-z][-a-z0-9]+)\.svc\.id\.goog", pool)
    return _in_project(create, named[1]) if named and not _is_stated(create.project) else create


def _located(create: Create, location: str) -> Create:
    if not _is_stated(location):
        return create
    cluster = _replaced(create.cluster, f"{STAND_IN_REGION}-a", location)
    cluster = _replaced(cluster, STAND_IN_REGION, region_of(location))
    return replace(create, location=location, cluster=cluster)


def _in_project(create: Create, project: str) -> Create:
    cluster = _replaced(create.cluster, STAND_IN_PROJECT, project)
    return replace(create, project=project, cluster=cluster)


def _replaced(cluster: Json, old: str, new: str) -> Json:
    """gcloud writes the project and the region into some fields."""
    return dict(json.loads(json.dumps(cluster).replace(old, new)))
