"""Runs every check that a spec does not silence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.spec.reading.tree import Faults
from provisioner.spec.root import Spec, WarningId
from provisioner.spec.warnings import addresses, entries, nodes
from provisioner.spec.warnings.request import Request, requests_of


@dataclass(frozen=True)
class Finding:
    """A warning. Listing its id in `ignore_warnings` silences it."""

    id: WarningId
    message: str


def lint(spec: Spec) -> tuple[Finding, ...]:
    """Return the warnings that the spec does not silence."""
    requests = [request for profile in spec.up for request in requests_of(spec, profile)]
    findings = (
        Finding(warning, where.say(message))
        for warning, check in _CHECKS.items()
        if warning not in spec.ignore_warnings
        for where, message in check(spec, requests)
    )
    return tuple(dict.fromkeys(findings))


_Check = Callable[[Spec, Sequence[Request]], Faults]


def _each(check: Callable[[Request], Faults]) -> _Check:
    return lambda _, requests: (
        fault
        for one in requests
        for request in one.with_each_fallback()
        for fault in check(request)
    )


_CHECKS: dict[WarningId, _Check] = {
    "low-disk-iops": _each(nodes.low_disk_iops),
    "small-pod-range": _each(addresses.small_pod_range),
    "default-pod-range": addresses.default_pod_range,
    "regional-node-count": _each(nodes.regional_node_count),
    "single-region": nodes.single_region,
    "shared-subnetwork": addresses.shared_subnetwork,
    "fixed-range": addresses.fixed_range,
    "one-small-node": _each(nodes.one_small_node),
    "no-channel": _each(nodes.no_channel),
    "auto-upgrade-off": _each(partial(nodes.turned_off, "auto_upgrade")),
    "auto-repair-off": _each(partial(nodes.turned_off, "auto_repair")),
    "dropped-pool": entries.dropped_pool,
    "pool-still-spot": entries.pool_still_spot,
    "retry-cut-short": nodes.retry_cut_short,
}
