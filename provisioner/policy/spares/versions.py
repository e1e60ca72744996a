"""Whether a spare still runs the versions that its spec asks for. GKE upgrades idle ones too."""

from __future__ import annotations

from provisioner.gke.resources import GkeCluster
from provisioner.policy.spares.match import known_places
from provisioner.policy.spares.offers import Shown
from provisioner.spec import Settings, Spec
from provisioner.spec.request.body import pool_bodies
from provisioner.spec.request.versions import version_numbers
from provisioner.state.records import RunRecord
from provisioner.state.spares import StockRecord


def wrong_version(settings: Settings, cluster: GkeCluster) -> str | None:
    """Say, in words that follow "it is", how the control plane or a pool has left its version."""
    pools = {pool.get("name"): pool.get("version") for pool in cluster.json.get("nodePools", ())}
    pairs = [(settings.version or settings.passed("initialClusterVersion"), cluster.version)]
    pairs += [(pool.get("version"), pools.get(pool.get("name"))) for pool in pool_bodies(settings)]
    for wanted, actual in pairs:
        # `latest` has no numbers, so every version suits it.
        prefix = version_numbers(str(wanted))
        if actual and version_numbers(actual)[: len(prefix)] != prefix:
            return f"upgraded to {actual}, where the spec asks for {wanted}"
    return None


def wrong_version_in(spec: Spec, stock: StockRecord, spare: RunRecord, shown: Shown) -> str | None:
    """Return the first wrong version among those of the spare's clusters that GKE has listed."""
    for profile, places in zip(spare.profiles, known_places(stock, spec), strict=True):
        for record in spare.clusters:
            if record.wanted and record.profile == profile.name:
                entry = profile.route[spare.attempts[record.attempt - 1].route_index]
                place, found = places.get(entry.spec_index), shown.get(record.key)
                if place and found and (wrong := wrong_version(place.settings, found.details)):
                    return wrong
    return None
