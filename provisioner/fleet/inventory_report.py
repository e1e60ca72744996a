"""Lays a project's clusters out as text and as JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from provisioner.durations import format_duration
from provisioner.fleet import prices
from provisioner.fleet.inventory import Inventory, ListedCluster, ListedPool
from provisioner.text import WIDTH, counted, single_line, wrapped

_HEADER = ("CLUSTER", "LOCATION", "STATE", "AGE", "LEFT", "VCPU-H", "EST. $")
_LEFT_ALIGNED = 3


def document(
    projects: Sequence[str], inventories: Sequence[Inventory], *, everything: bool
) -> dict[str, Any]:
    shown = [
        {"project": inventory.project, **_cluster_document(cluster)}
        for inventory in inventories
        for cluster in _shown(inventory, everything)
    ]
    return {
        "project": ",".join(projects),
        "clusters": shown,
        "pools": [
            {"project": inventory.project, **_cluster_document(pool)}
            for inventory in inventories
            for pool in inventory.pools
        ],
        "not_shown": sum(len(inventory.clusters) for inventory in inventories) - len(shown),
        "prices": {"as_of": prices.AS_OF, "region": prices.REGION},
    }


def _cluster_document(cluster: ListedCluster) -> dict[str, Any]:
    fields = {k: round(v, 3) if isinstance(v, float) else v for k, v in vars(cluster).items()}
    never = cluster.time_left == math.inf
    return fields | {"time_left": None if never else fields["time_left"], "never_expires": never}


def lines(inventory: Inventory, *, everything: bool) -> Iterator[str]:
    clusters, project = _shown(inventory, everything), inventory.project
    shown = [*clusters, *inventory.pools]
    if shown:
        header, *rows = _aligned(
            [("NAME", *_HEADER[1:]) if inventory.pools else _HEADER, *map(_cells, shown)]
        )
        yield from header
        for cluster, row in zip(shown, rows, strict=True):
            yield from row
            yield from wrapped(_details(cluster), "  ")
            if cluster.why_no_cost:
                yield from wrapped(f"no estimate: {cluster.why_no_cost}", "  ")
        yield ""
        yield from wrapped(_totals(shown, project))
    elif not inventory.missing_zones:
        yield from wrapped(f"{project} has no clusters{'' if everything else ' of ours'}.")
    if hidden := len(inventory.clusters) - len(clusters):
        yield f"--all also shows {counted(hidden, 'cluster')} that provision did not make."


def _shown(inventory: Inventory, everything: bool) -> list[ListedCluster]:
    return [cluster for cluster in inventory.clusters if everything or cluster.ours]


def _cells(cluster: ListedCluster) -> tuple[str, ...]:
    return (
        *map(single_line, (cluster.name, cluster.location, cluster.state.lower())),
        "" if cluster.age is None else format_duration(cluster.age),
        _time_left(cluster.time_left),
        "" if cluster.vcpu_hours is None else f"{cluster.vcpu_hours:,.1f}",
        "" if cluster.estimated_cost is None else f"{cluster.estimated_cost:,.2f}",
    )


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return (
        "no end" if seconds == math.inf else format_duration(seconds) if seconds > 0 else "expired"
    )


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """Yield each row's lines. A name that would push the row past the margin gets its own."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = WIDTH - sum(width + 2 for width in widths[1:])
    widths[0] = max((len(row[0]) for row in rows if len(row[0]) <= room), default=0)
    for name, *rest in rows:
        fits = len(name) <= widths[0]
        cells = (
            cell.ljust(width) if column < _LEFT_ALIGNED else cell.rjust(width)
            for column, (cell, width) in enumerate(zip([name * fits, *rest], widths, strict=True))
        )
        yield [*[name] * (not fits), "  ".join(cells).rstrip()]


def _details(cluster: ListedCluster) -> str:
    machines = [f"{nodes} x {machine}" for machine, nodes in cluster.machines.items()]
    parts = machines or ["Autopilot" if cluster.autopilot else "no nodes"]
    if isinstance(cluster, ListedPool):
        parts.insert(0, f"pool of {cluster.cluster}")
    parts += ["spare"] * cluster.spare
    parts.append(f"run {cluster.run_id}" if cluster.ours else "not ours")
    return ", ".join(parts + [f"owner {cluster.owner}"] * bool(cluster.owner))


def _totals(clusters: Sequence[ListedCluster], project: str) -> str:
    hours = [one.vcpu_hours for one in clusters if one.vcpu_hours is not None]
    costs = [one.estimated_cost for one in clusters if one.estimated_cost is not None]
    text = f"{_count(clusters)} in {project}."
    if hours:
        part = f" for {len(hours):,} of them" * (len(hours) < len(clusters))
        text += f" {sum(hours):,.1f} vCPU-hours so far{part}."
    if costs:
        text += (
            f" About ${sum(costs):,.2f}: an estimate from {prices.REGION}'s list "
            f"prices of {prices.AS_OF}, without disks, traffic or discounts."
        )
        if left_out := [one for one in clusters if one.estimated_cost is None]:
            text += f" It leaves out {_count(left_out)} with no estimate."
    return text


def _count(listed: Sequence[ListedCluster]) -> str:
    kinds = Counter("pool" if isinstance(one, ListedPool) else "cluster" for one in listed)
    return " and ".join(counted(number, kind) for kind, number in kinds.items())
