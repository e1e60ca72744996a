"""Checks that a location offers the version, the machines and the accelerators of a request.

What a zone offers says nothing of what it has in stock.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from provisioner.doctor.reads import Reads
from provisioner.doctor.sites import Site
from provisioner.doctor.verdict import Verdict, failed, from_error, passed, unchecked
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError
from provisioner.gke.zones import is_ai_zone
from provisioner.policy.pools import choices_of
from provisioner.spec import choose_release
from provisioner.spec.request.body import ZONES_OF_A_REGION

_NAMED_ZONES = 4
_CHECK_THE_NAME = "Check the location's name. `gcloud compute zones list` shows the zones."


def check_version(reads: Reads, site: Site) -> Iterator[Verdict]:
    try:
        config = reads.server_config(site.project, site.location)
    except CallError as error:
        if error.error_class not in ("invalid", "unsupported_location"):
            raise
        yield failed(str(error), _CHECK_THE_NAME)
        return
    try:
        release = choose_release(site.settings, config)
    except ProvisionError as error:
        yield from_error("failed", error)
        return
    if release.notice and not release.channel:
        yield unchecked(release.notice)
        return
    if given := not release.version and site.settings.passed("initialClusterVersion"):
        yield unchecked(f"{given} is sent as it is.", "Write it as `version`, which is checked.")
        return
    version = release.version or "GKE's default"
    channels = {None: "", "UNSPECIFIED": ", in no channel"}
    channel = channels.get(release.channel, f", in the {str(release.channel).lower()} channel")
    yield passed(release.notice or version + channel)


def check_machines(reads: Reads, site: Site) -> Iterator[Verdict]:
    if site.without_zone or not site.has_zone:
        yield _no_zone(reads, site)
        return
    region = reads.compute(f"projects/{site.project}/regions/{site.region}")
    if region is None:
        yield failed(f"Compute has no region {site.region}.", _CHECK_THE_NAME)
        return
    if not site.pools:
        yield unchecked("Autopilot chooses the machines.")
        return
    existing = [str(link).rpartition("/")[2] for link in region.get("zones", ())]
    named = sorted({zone for pool in site.pools for zone in pool.choice.zones})
    if unknown := [zone for zone in named if zone not in existing]:
        fix = f"Choose from {', '.join(existing)}."
        yield failed(f"{site.region} has no zone {', '.join(unknown)}.", fix)
        return
    listed = reads.compute_list(site.project, "zones").items
    all_down = {zone.get("name") for zone in listed if zone.get("status") == "DOWN"}
    if down := [zone for zone in named if zone in all_down]:
        yield failed(f"{', '.join(down)} is down.", "Choose another zone.")
        return

    choices = choices_of(site.pools)
    wanted = {("machineTypes", one.machine_type, one.zones): None for one in choices}
    for one in choices:
        wanted |= {("acceleratorTypes", card, one.zones): None for card in one.accelerators}
    ordinary = [zone for zone in existing if not is_ai_zone(zone)]
    found = (_check_offer(reads, site, *one, ordinary) for one in wanted)
    faults = list(dict.fromkeys(filter(None, found)))
    down = [zone for zone in ordinary if zone in all_down]
    if down and not all(pool.choice.zones for pool in site.pools):
        problem = f"{', '.join(down)} is down, and which zones GKE will choose cannot be read."
        faults.append(unchecked(problem, "Set `node_locations` to zones that are up."))
    names = ", ".join(dict.fromkeys(name for _, name, _ in wanted))
    yield from faults or [passed(f"{names} on offer")]


def _no_zone(reads: Reads, site: Site) -> Verdict:
    """Up passes over a fallback that this region lacks, but one that all regions lack is a typo."""
    choices = choices_of(site.without_zone)
    machines = ", ".join(sorted({choice.machine for choice in choices}))
    problem = f"No zone of {site.region} is up and offers {machines}"
    names = [("machineTypes", one.machine_type) for one in choices]
    names += [("acceleratorTypes", card) for one in choices for card in one.accelerators]
    lists = (reads.compute_list(site.project, f"aggregated/{kind}", name) for kind, name in names)
    if site.fallback and all(one.items for one in lists):
        return passed(f"{problem}, so this fallback is passed over.")
    return failed(f"{problem}.", "Choose another region, or other machines.")


def _check_offer(
    reads: Reads, site: Site, kind: str, name: str, zones: Sequence[str], in_region: Sequence[str]
) -> Verdict | None:
    """With no `zones`, GKE chooses three of those `in_region`."""
    if kind == "machineTypes" and "custom" in name.split("-"):
        return unchecked(f"Compute does not list custom types such as {name}.")
    listing = reads.compute_list(site.project, f"aggregated/{kind}", name)
    offering = {str(item.get("zone")).rpartition("/")[2] for item in listing.items}
    lacking = [zone for zone in zones or in_region if zone not in offering]
    if not lacking:
        return None
    silent = {scope.rpartition("/")[2] for scope in listing.missing}
    if site.region in silent or silent.issuperset(lacking):
        return unchecked(f"Compute's list of {name} had no answer from {', '.join(lacking)}.")
    if not offering and not silent:
        listed = "machine-types" if kind == "machineTypes" else "accelerator-types"
        fix = f"Check its name with `gcloud compute {listed} list`."
        return failed(f"No zone offers {name}.", fix)

    problem = f"{name} is not on offer in {', '.join(z for z in lacking if z not in silent)}."
    near = sorted(offering.intersection(in_region))
    others = near or sorted(zone for zone in offering if not is_ai_zone(zone)) or sorted(offering)
    some = ", ".join(others[:_NAMED_ZONES])
    if zones or not near:
        return failed(problem, f"Choose a zone that has it{f', such as {some}' if some else ''}.")
    fix = f"Set `node_locations` to zones that have it: {some}."
    if len(in_region) - len(set(lacking) - silent) < min(ZONES_OF_A_REGION, len(in_region)):
        return failed(problem, fix)
    return unchecked(f"{problem} Which zones GKE will choose cannot be read.", fix)
