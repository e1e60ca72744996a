"""Checks that the quota is enough for a site, the run's other profiles and a failed attempt."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from provisioner.doctor.quota_needs import PROJECT_WIDE, needs_of, network_needs
from provisioner.doctor.reads import Reads
from provisioner.doctor.sites import Site
from provisioner.doctor.verdict import Verdict, failed, passed, unchecked
from provisioner.gke.client import CallError
from provisioner.gke.transport import Json

_CLUSTERS = "cluster slots"
_CLUSTERS_PER_LOCATION = 100
_WAYS_TO_TAKE_LESS = {
    "SSD_TOTAL_GB": "lower `disk_size_gb` or `num_nodes`",
    "DISKS_TOTAL_GB": "lower `disk_size_gb` or `num_nodes`",
    "IN_USE_ADDRESSES": "set `private_nodes: true`",
}


class _Quota(NamedTuple):
    limit: float
    usage: float

    @property
    def free(self) -> float:
        return math.inf if self.limit < 0 else max(self.limit - self.usage, 0)


class FirstSites:
    """The first site of every profile. Sums are cached, since a spec can have 500 profiles."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self._sites = sites
        self._sums: dict[tuple[str, str], Counter[str]] = {}

    def in_project(self, project: str) -> list[Site]:
        return [site for site in self._sites if site.project == project]

    def taken(self, site: Site, limits: dict[str, float]) -> Counter[str]:
        if (key := (site.project, site.location)) not in self._sums:
            self._sums[key] = _taken(self.in_project(site.project), site, limits)
        return self._sums[key]


def check_quota(
    reads: Reads, site: Site, earlier: Sequence[Site], first_sites: FirstSites
) -> Iterator[Verdict]:
    """`earlier` are the sites that the profile tries before this one."""
    region = reads.compute(f"projects/{site.project}/regions/{site.region}") or {}
    quotas = _quotas(region)
    limits = {metric: quota.limit for metric, quota in quotas.items()}
    if not quotas:
        yield unchecked(f"Compute did not report the quota of {site.region}.")
    quotas |= yield from _project_quotas(reads, site)

    # A failed cluster holds its quota until it has been deleted, and so does one that is racing.
    profile = site.profile
    overlap = 1 if profile.hedge_after is None else max(profile.max_parallel - 1, 1)
    before = earlier[-overlap:]
    own = needs_of(site, limits)
    # The other profiles come up at the same time, each in its first location.
    firsts = first_sites.in_project(site.project)
    beside = [one for one in firsts if one.profile is not profile]
    own_first = [one for one in firsts if one.profile is profile]
    others = first_sites.taken(site, limits) - _taken(own_first, site, limits)
    alone, with_failover = (
        others + _taken(sites, site, limits) + network_needs([*beside, *sites])
        for sites in ([site], [site, *before])
    )

    metrics = [*own.amounts, *network_needs([site]), *([_CLUSTERS] if site.is_new else [])]
    known = [metric for metric in metrics if metric in quotas]
    short = [metric for metric in known if with_failover[metric] > quotas[metric].free]
    for metric in short:
        yield _shortage(site, metric, quotas[metric], alone[metric], with_failover[metric])
    # Only some projects have CPUS_ALL_REGIONS, so a project-wide quota may rightly be missing.
    unlisted = [m for m in own.amounts if m not in quotas and m not in PROJECT_WIDE]
    unreadable = [*dict.fromkeys(own.unreadable), *unlisted]
    if limits and known and not short:
        tightest = max(known, key=lambda one: with_failover[one] / (quotas[one].free or 1))
        room = "Enough of what can be read" if unreadable else "Enough"
        room += ", during a failover too" if before else ""
        share = f"{with_failover[tightest]:,} of the {quotas[tightest].free:,.0f} free {tightest}"
        yield passed(f"{room}. It takes {share}.")
    if limits and unreadable:
        yield unchecked(f"Compute's regions do not show the quota for {', '.join(unreadable)}.")


def _quotas(document: Json) -> dict[str, _Quota]:
    return {
        str(row["metric"]): _Quota(float(row.get("limit", 0)), float(row.get("usage", 0)))
        for row in document.get("quotas", ())
    }


def _project_quotas(reads: Reads, site: Site) -> Generator[Verdict, None, dict[str, _Quota]]:
    """Return the limits that a region does not show, and yield those that cannot be read."""
    quotas = {}
    try:
        listed = _quotas(reads.compute(f"projects/{site.project}") or {})
        quotas = {metric: listed[metric] for metric in PROJECT_WIDE if metric in listed}
    except CallError as error:
        yield unchecked(f"The quota of the whole project: {error}")
    try:
        listing = reads.clusters(site.project)
        here = sum(cluster.address.location == site.location for cluster in listing.clusters)
        quotas[_CLUSTERS] = _Quota(_CLUSTERS_PER_LOCATION, here)
        if site.location in listing.missing_zones:
            yield unchecked(f"GKE could not count the clusters in {site.location}.")
    except CallError as error:
        yield unchecked(f"The number of clusters: {error}")
    return quotas


def _taken(sites: Sequence[Site], site: Site, limits: dict[str, float]) -> Counter[str]:
    """Add up what these sites' clusters take from the quotas that bear on `site`."""
    total = Counter[str]()
    for one in sites:
        near = one.region == site.region
        amounts = needs_of(one, limits).amounts.items()
        total.update({metric: n for metric, n in amounts if near or metric in PROJECT_WIDE})
        if one.is_new and one.location == site.location:
            total[_CLUSTERS] += one.profile.count
    return total


def _shortage(site: Site, metric: str, quota: _Quota, alone: int, with_failover: int) -> Verdict:
    narrow = site.location if metric == _CLUSTERS else site.region
    where = site.project if metric in PROJECT_WIDE else narrow
    free = f"{quota.free:,.0f} of {quota.limit:,.0f} free"
    problem = f"{metric} in {where}: {free}, and the run needs"
    less = _WAYS_TO_TAKE_LESS.get(metric, "ask for less")
    if alone > quota.free:
        problem += f" {alone:,}."
        problem += f" A failover needs {with_failover:,}." * (with_failover > alone)
    else:
        problem += f" {with_failover:,} while a failed cluster is still being deleted."
        less += ", or fail over to another region" * (metric not in PROJECT_WIDE)
    if metric == _CLUSTERS:
        return failed(problem, "Run `provision janitor`, or choose another location.")
    return failed(problem, f"Raise the quota to {quota.usage + with_failover:,.0f}, or {less}.")
