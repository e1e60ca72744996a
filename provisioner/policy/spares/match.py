"""Describes a spec as a stock, and says whether a stock suits a spec or which setting differs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from provisioner.durations import format_duration
from provisioner.spec import Place, Profile, Settings, Spec, region_of
from provisioner.spec.reading.section import fingerprint
from provisioner.spec.settings.cluster import RANGE_FIELDS
from provisioner.spec.values.locations import is_wildcard, is_zone
from provisioner.state.spares import StockPlace, StockProfile, StockRecord

# These settings tie a cluster to the run that asks for it.
_OF_ONE_RUN = ("create_network", "firewall")


def why_never(spec: Spec) -> str | None:
    """Return the key that keeps a spec from using spares at all."""
    if not spec.spares:
        return "spares: false"
    if spec.boskos:
        return "boskos"
    if any(profile.exact_name for profile in spec.up):
        return "exact_name"
    if any(profile.existing_cluster for profile in spec.up):
        return "existing_cluster"
    settings = [place.settings for profile in spec.up for place in profile.places]
    # A spare would hold a fixed range, so that no other cluster of the spec could be made.
    for one, key in product(settings, RANGE_FIELDS):
        if "." in (given := one.range_of(key)):
            return f"{key}: {given}"
    return next((key for key in _OF_ONE_RUN if any(getattr(one, key) for one in settings)), None)


def stock_id(spec: Spec, projects: Mapping[str, str], endpoint: str) -> str:
    """Specs share a stock if only names, labels, commands, timing or separate pools differ."""
    profiles = [
        (projects[p.name], p.count, [(one.location, _content(one.settings)) for one in p.places])
        for p in spec.up
    ]
    return fingerprint([endpoint, profiles])[:12]


def stock_profiles(spec: Spec, projects: Mapping[str, str], stock: str) -> tuple[StockProfile, ...]:
    def described(place: Place) -> StockPlace:
        return StockPlace(place.location, digests(place.settings, stock), place.settings.labels)

    return tuple(
        StockProfile(one.name, projects[one.name], one.count, tuple(map(described, one.places)))
        for one in spec.up
    )


def digests(settings: Settings, stock: str) -> dict[str, str]:
    # Salted with the stock's id, so that the store is no lookup table for a spec's secrets.
    return {key: fingerprint([stock, value])[:16] for key, value in _content(settings).items()}


def difference(
    stock: StockRecord, spec: Spec, projects: Mapping[str, str], endpoint: str
) -> str | None:
    """Return why no spare of the stock can suit the spec. Profiles are paired in their order."""
    if stock.endpoint != endpoint:
        return "is at another endpoint"
    if len(stock.profiles) != len(spec.up):
        return f"has {len(stock.profiles)} profile(s), and this spec has {len(spec.up)}"
    for theirs, ours in zip(stock.profiles, spec.up, strict=True):
        if theirs.project != projects[ours.name]:
            return f"differs from {ours.name} in project"
        keys = ["count"] if theirs.count != ours.count else []
        keys += _differing_keys(theirs, ours, stock.id)
        if keys:
            return f"differs from {ours.name} in {', '.join(keys)}"
    if stock.ttl is not None and (spec.ttl or math.inf) >= stock.ttl + stock.max_age:
        longest = format_duration(stock.ttl + stock.max_age)
        return f"has spares that last {longest}, which is no longer than this spec's ttl"
    return None


def known_places(stock: StockRecord, spec: Spec) -> list[dict[int, Place]]:
    """For each profile, return the stock's places whose settings the spec has, by their index.

    The store holds only digests, so a process can order a spare only at these places.
    """
    known: list[dict[int, Place]] = []
    for theirs, ours in zip(stock.profiles, spec.up, strict=True):
        own = [(digests(place.settings, stock.id), place) for place in ours.places]
        known.append({})
        for index, stocked in enumerate(theirs.places):
            if alike := [place for found, place in own if found == stocked.settings]:
                # The further pools may differ by location, and they narrow the zones to try.
                there = (place for place in alike if _overlap(place.location, stocked.location))
                known[-1][index] = _as_stocked(next(there, alike[0]), stocked)
    return known


def spec_for_spare(stock: StockRecord, spec: Spec, names: Sequence[str]) -> Spec:
    """Return the spec with these names, the stock's places and labels, and nothing of one job's."""
    profiles = []
    rows = zip(stock.profiles, spec.up, names, known_places(stock, spec), strict=True)
    for theirs, ours, name, known in rows:
        places = [
            known.get(index) or _unknown(ours, stocked)
            for index, stocked in enumerate(theirs.places)
        ]
        plain = ours.model_copy(update={"name": name, "setup": (), "teardown": ()})
        profiles.append(plain.with_places(places))
    return spec.model_copy(update={"up": tuple(profiles)})


def _content(settings: Settings) -> dict[str, object]:
    return {key: value for key, value in settings.content().items() if key != "labels"}


def _as_stocked(place: Place, stocked: StockPlace) -> Place:
    settings = place.settings.model_copy(update={"labels": dict(stocked.labels)})
    return replace(place, location=stocked.location, settings=settings)


def _unknown(profile: Profile, stocked: StockPlace) -> Place:
    """Return a place whose settings the spec lacks. No route has it, but it keeps its index.

    The store's digests stand for its overrides, so a wildcard at a known place keeps its zone.
    """
    return replace(_as_stocked(profile.places[0], stocked), overrides=fingerprint(stocked.settings))


def _differing_keys(theirs: StockProfile, ours: Profile, stock: str) -> list[str]:
    """Return the keys that differ in the shared location where the fewest do."""
    own = [(place.location, digests(place.settings, stock)) for place in ours.places]
    differing = [
        sorted({key for key, _ in settings.items() ^ stocked.settings.items()})
        for location, settings in own
        for stocked in theirs.places
        if _overlap(location, stocked.location)
    ]
    return min(differing, key=len, default=["location"])


def _overlap(one: str, other: str) -> bool:
    """Whether two entries may stand for the same location. A wildcard stands for zones."""
    zonal = all(is_wildcard(entry) or is_zone(entry) for entry in (one, other))
    wild = is_wildcard(one) or is_wildcard(other)
    return one == other or (zonal and wild and region_of(one) == region_of(other))
