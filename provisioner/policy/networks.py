"""Which network, subnet, router and firewall rules an attempt needs, and which are redundant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from provisioner.errors import Failure
from provisioner.policy import ranges
from provisioner.policy.names import network_part_name
from provisioner.policy.outcomes import doom_unneeded
from provisioner.spec import Profile, Settings, region_of
from provisioner.state.records import (
    GLOBAL,
    SHARED,
    AttemptRecord,
    ClusterRecord,
    NetworkPart,
    NetworkRecord,
    PlannedRanges,
    ResourceRecord,
    RunRecord,
)

# Each cluster adds up to two secondary ranges, and a subnet is sure to take 30.
_CLUSTERS_PER_SUBNET = 15
_NO_ROOM = Failure("network", f"No /{ranges.SUBNET_PREFIX} is free in {ranges.SMALL_RANGES}.")


def add_parts(
    run: RunRecord,
    attempt: AttemptRecord,
    profiles: Sequence[Profile],
    new_token: Callable[[str], str],
) -> RunRecord:
    """Record what a new attempt's clusters need. `new_token` turns a unique text into a token."""
    profile = next(one for one in profiles if one.name == attempt.profile)
    entry = run.profile(profile.name).route[attempt.route_index]
    settings = profile.places[entry.spec_index].settings
    if not (settings.create_network or settings.firewall):
        return run
    planner = _Planner(run, attempt, settings, profiles, new_token)
    run = run.with_clusters(lambda c: planner.place(c) if c.attempt == attempt.number else c)
    return run.adding(planner.parts[len(run.networks) :])


def doom_redundant_parts(run: RunRecord, open_locations: Sequence[tuple[str, str]]) -> RunRecord:
    """Doom what no wanted cluster needs, unless one of these projects and locations may need it."""
    reusable = {(project, region_of(location)) for project, location in open_locations}
    reusable |= {(project, GLOBAL) for project, _ in open_locations}
    spared = {
        one.token
        for one in run.networks
        if one.profile == SHARED and (one.project, one.location) in reusable and _is_sound(one)
    }
    return doom_unneeded(run, "redundant", spared)


def own_network(run: RunRecord, record: ResourceRecord) -> NetworkRecord | None:
    """Return the run's own network that the record is or is in, until that has gone."""
    parts = run.networks_among((record.token, *record.needs))
    return next((one for one in parts if one.part == "network" and not one.gone), None)


def is_empty(run: RunRecord, network: ResourceRecord) -> bool:
    """Whether all of the run's clusters in the network have gone."""
    return all(cluster.gone for cluster in run.clusters if network.token in cluster.needs)


def fixed_ranges(run: RunRecord, profiles: Sequence[Profile], project: str) -> list[str]:
    """Return the ranges that the spec itself gives to clusters in a project's own network."""
    everywhere = (
        str(block)
        for _, settings in _in_own_network(run, profiles, project)
        for block in settings.fixed_ranges.values()
    )
    return list(dict.fromkeys(everywhere))


def _in_own_network(
    run: RunRecord, profiles: Sequence[Profile], project: str
) -> Iterator[tuple[Profile, Settings]]:
    """Yield the settings of each entry of a route that would put clusters in the network."""
    for profile in profiles:
        if (record := run.profile(profile.name)).project == project:
            entries = (profile.places[entry.spec_index].settings for entry in record.route)
            yield from ((profile, settings) for settings in entries if settings.create_network)


def _is_sound(part: NetworkRecord) -> bool:
    return part.wanted and not (part.failure or part.deleting or part.disowned)


class _Planner:
    """Places one attempt's clusters. It reuses the run's parts, and appends any new ones."""

    def __init__(
        self,
        run: RunRecord,
        attempt: AttemptRecord,
        settings: Settings,
        profiles: Sequence[Profile],
        new_token: Callable[[str], str],
    ) -> None:
        self.parts = list(run.networks)
        self._attempt, self._settings, self._new_token = attempt, settings, new_token
        self._project = project = run.profile(attempt.profile).project
        self._region = region_of(attempt.location)
        self._clusters_in = Counter(token for cluster in run.clusters for token in cluster.needs)
        entries = [profile for profile, _ in _in_own_network(run, profiles, project)]
        self._most_clusters = sum(profile.count for profile in entries)
        self._alone = sum({profile.name: profile.count for profile in entries}.values()) == 1
        # A range is never used twice, since a cluster that lost may hold it for a long time.
        taken = [one.cidr for one in run.networks if one.project == project]
        for cluster in run.clusters:
            if cluster.ranges and cluster.project == project:
                taken += [cluster.ranges.pods, cluster.ranges.services, cluster.ranges.nodes]
        self._free = ranges.FreeRanges(
            [*filter(None, taken), *fixed_ranges(run, profiles, project)]
        )

    def place(self, cluster: ClusterRecord) -> ClusterRecord:
        settings = self._settings
        if settings.create_network:
            cluster = self._in_network(cluster)
        # With Shared VPC, a rule belongs to the project that has the network.
        host = (settings.network_path(self._project)).split("/")[1]
        rules = [
            self._add("firewall", GLOBAL, cluster.needs, project=host, rule=index)
            for index in range(len(settings.firewall))
        ]
        return replace(cluster, uses=(*cluster.uses, *rules))

    def _in_network(self, cluster: ClusterRecord) -> ClusterRecord:
        network = self._shared("network", GLOBAL, ())
        needs = (network,) if self._settings.create_subnetwork else (network, self._subnet(network))
        uses = []
        if self._settings.nat:
            # Compute refuses a router while a subnet is being created.
            uses.append(self._shared("router", self._region, needs))
        if not self._alone:
            uses.append(self._shared("firewall", GLOBAL, (network,)))
        return replace(cluster, needs=needs, uses=tuple(uses), ranges=self._ranges())

    def _subnet(self, network: str) -> str:
        shared = self._reusable("subnet", self._region, (network,))
        token = next((t for t in shared if self._clusters_in[t] < _CLUSTERS_PER_SUBNET), None)
        if token is None:
            token = self._add("subnet", self._region, (network,))
            cidr = self._free.take(ranges.SMALL_RANGES, ranges.SUBNET_PREFIX)
            self.parts[-1] = replace(self.parts[-1], cidr=cidr, failure=None if cidr else _NO_ROOM)
        self._clusters_in[token] += 1
        return token

    def _ranges(self) -> PlannedRanges:
        """Pick a range for each size. Where a pool is full, GKE picks one elsewhere."""
        settings = self._settings
        usual = ranges.default_pod_prefix(self._most_clusters, autopilot=settings.autopilot)
        nodes = settings.create_subnetwork
        sizes = (
            (ranges.POD_RANGES, settings.pod_range or f"/{usual}"),
            (ranges.SMALL_RANGES, settings.service_range or ""),
            (ranges.SMALL_RANGES, f"/{ranges.SUBNET_PREFIX}" if nodes is True else nodes or ""),
        )
        return PlannedRanges(
            *(
                self._free.take(pool, int(size[1:])) if size.startswith("/") else None
                for pool, size in sizes
            )
        )

    def _shared(self, part: NetworkPart, location: str, needs: tuple[str, ...]) -> str:
        return next(self._reusable(part, location, needs), None) or self._add(part, location, needs)

    def _reusable(self, part: NetworkPart, location: str, needs: tuple[str, ...]) -> Iterator[str]:
        wanted = part, SHARED, self._project, location, needs[:1]
        sound = {one.token for one in self.parts if _is_sound(one)}
        for one in self.parts:
            alike = (one.part, one.profile, one.project, one.location, one.needs[:1]) == wanted
            if alike and sound.issuperset((one.token, *one.needs)):
                yield one.token

    def _add(
        self,
        part: NetworkPart,
        location: str,
        needs: tuple[str, ...],
        *,
        project: str | None = None,
        rule: int | None = None,
    ) -> str:
        token = self._new_token(f"{part} {len(self.parts)}")
        self.parts.append(
            NetworkRecord(
                part=part,
                profile=SHARED if rule is None else self._attempt.profile,
                project=project or self._project,
                location=location,
                name=network_part_name(part, token),
                token=token,
                attempt=self._attempt.number,
                needs=needs,
                rule=rule,
            )
        )
        return token
