"""Decides which checks a spec calls for, and runs them side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from provisioner.doctor import access, existing, network, offers, permissions, quota
from provisioner.doctor.permission_needs import needs_by_project
from provisioner.doctor.reads import Reads
from provisioner.doctor.sites import Site, route_of
from provisioner.doctor.verdict import Verdict, from_error, unchecked
from provisioner.engine.deadlines import side_by_side
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.spec import Profile, Spec
from provisioner.state.local import LocalStore

_THREADS = 32
_LATE = unchecked("No answer came in time.", "Try again, or raise --timeout.")


@dataclass
class Check:
    """One question, about the whole spec, one project, or one location of a profile."""

    name: str
    ask: Callable[[], Iterable[Verdict]]
    project: str | None = None
    profile: str | None = None
    location: str | None = None
    fallback: str | None = None
    # A check that has run has at least one verdict, and one for each problem that it found.
    verdicts: list[Verdict] = field(default_factory=list)


def examine(
    world: World, spec: Spec, find_projects: Callable[[], Mapping[str, str]], timeout: float
) -> list[Check]:
    """Return every check, answered.

    `find_projects` may need credentials, so it is called late. It returns each profile's project,
    or nothing if that is yet to be leased.
    """
    until, reads = world.runtime.now() + timeout, Reads(world, spec.timing.poll)
    credentials = Check("credentials", partial(access.check_credentials, world.identity))
    _run(world, [credentials], until)
    signed_in, checks = credentials.verdicts[0].status == "passed", []
    if signed_in or isinstance(world.store, LocalStore):
        checks.append(Check("state store", partial(access.check_store, world.store)))
    if spec.boskos:
        checks.append(Check("Boskos", partial(access.check_boskos, world, spec.boskos)))
    if not signed_in:
        checks.append(_skipped("Nothing in Google Cloud can be read without credentials."))
    elif not (projects := find_projects()):
        fix = "Name one of the pool's projects with --project."
        checks.append(_skipped("There is no project until a run leases one.", fix))
    elif len(routes := _routes(world, reads, spec, projects, until)) < len(spec.up):
        checks.append(_skipped("Compute did not list the zones in time.", _LATE.fix))
    else:
        checks += [*_of_projects(reads, spec, routes), *_of_locations(reads, routes)]
    _run(world, checks, until)
    return [credentials, *checks]


def _skipped(why: str, fix: str | None = None) -> Check:
    return Check("the rest", lambda: [unchecked(why, fix)])


def _routes(
    world: World, reads: Reads, spec: Spec, projects: Mapping[str, str], until: float
) -> list[list[Site]]:
    found: dict[str, list[Site]] = {}

    def job(profile: Profile) -> tuple[Callable[[], list[Site]], Callable[[list[Site]], None]]:
        route = partial(route_of, reads, profile, projects[profile.name])
        return route, partial(found.__setitem__, profile.name)

    side_by_side(world.runtime, map(job, spec.up), threads=_THREADS, until=until)
    return [found[profile.name] for profile in spec.up if profile.name in found]


def _of_projects(reads: Reads, spec: Spec, routes: Sequence[Sequence[Site]]) -> Iterator[Check]:
    sites = [one for route in routes for site in route for one in _with_fallbacks(site)]
    for project, needs in needs_by_project(spec, sites).items():
        # The host of a Shared VPC has no clusters of its own.
        here = [site for site in sites if site.project == project]
        compute = any(need.required and "roles/compute." in need.role for need in needs)
        check = partial(Check, project=project)
        if here:
            yield check("API", partial(access.check_apis, reads, project, needs_compute=compute))
        yield check("permissions", partial(permissions.check_permissions, reads, project, needs))
        if with_nodes := [site for site in here if site.pools or site.is_new]:
            accounts = partial(permissions.check_node_accounts, reads, project, with_nodes)
            yield check("permissions", accounts)


def _of_locations(reads: Reads, routes: Sequence[Sequence[Site]]) -> Iterator[Check]:
    tried = [[site for site in route if site.has_zone] for route in routes]
    first_sites = quota.FirstSites([route[0] for route in tried if route])
    for route, usable in zip(routes, tried, strict=True):
        for site in route:
            before = usable[: usable.index(site)] if site.has_zone else []
            yield from _of_site(reads, site, before, first_sites)
            # A pool's fallback starts in the same cluster, so no failed cluster overlaps with it.
            for fallback in _with_fallbacks(site)[1:]:
                yield from _of_site(reads, fallback, [], first_sites)


def _of_site(
    reads: Reads, site: Site, tried_before: Sequence[Site], first_sites: quota.FirstSites
) -> Iterator[Check]:
    def check(name: str, ask: Callable[..., Iterable[Verdict]], *more: object) -> Check:
        where = site.project, site.profile.name, site.location, site.fallback
        return Check(name, partial(ask, reads, site, *more), *where)

    cluster = site.settings.existing_cluster
    if cluster and not site.fallback:
        yield check("cluster", existing.check_cluster, cluster)
    if site.without_zone or not site.has_zone:
        yield check("machines", offers.check_machines)
        return
    # A fallback has the version and the network of the site that it belongs to.
    new_cluster = not (cluster or site.fallback)
    has_nodes = not cluster or bool(site.pools)
    if new_cluster:
        yield check("version", offers.check_version)
    if has_nodes:
        yield check("machines", offers.check_machines)
    if new_cluster:
        yield check("network", network.check_network)
    if has_nodes:
        yield check("quota", quota.check_quota, tried_before, first_sites)


def _with_fallbacks(site: Site) -> list[Site]:
    """The default pool's fallbacks have the same further pools, which are checked once."""
    return [site, *(() if site.fallback else site.with_each_fallback())]


def _run(world: World, checks: Sequence[Check], until: float) -> None:
    jobs = ((partial(_answer, check), check.verdicts.extend) for check in checks)
    side_by_side(world.runtime, jobs, threads=_THREADS, until=until)
    for check in (check for check in checks if not check.verdicts):
        check.verdicts.append(_LATE)


def _answer(check: Check) -> list[Verdict]:
    verdicts: list[Verdict] = []
    try:
        verdicts.extend(check.ask())
    except ProvisionError as error:
        verdicts.append(from_error("unchecked", error))
    return verdicts
