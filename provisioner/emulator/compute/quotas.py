"""Keeps the usage of Compute's quotas, and gives their limits as the scenario sets them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from provisioner.emulator.locations import covers, setting_for
from provisioner.emulator.scenario.compute import PROJECT_METRICS, REGIONAL_METRICS, Quota
from provisioner.emulator.wire import Json

_UNLIMITED = 1_000_000_000  # This stands for no limit, since a reply must give a number.
# Compute lists these although nothing draws on them, or nothing until quota is granted.
_USUALLY_ZERO = ("E2_CPUS", "A2_CPUS", "PREEMPTIBLE_")
_DISK_METRICS = {
    "pd-standard": "DISKS_TOTAL_GB",
    **dict.fromkeys(("pd-balanced", "pd-ssd"), "SSD_TOTAL_GB"),
}

# Amounts by region and metric. The region of a project-wide metric is None.
Demand = Mapping[tuple[str | None, str], int]


class Shortage(NamedTuple):
    region: str | None
    metric: str
    needed: int
    limit: int
    available: int

    @property
    def where(self) -> str:
        return f"in region {self.region}" if self.region else "globally"


class Quotas:
    """Counts what clusters and Compute resources use, by project."""

    def __init__(self, settings: Quota) -> None:
        self._settings = settings
        self._usage: Counter[tuple[str, str | None, str]] = Counter()

    def add(self, project: str, demand: Demand, sign: int = 1) -> None:
        for (region, metric), amount in demand.items():
            self._usage[project, region, metric] += sign * amount

    def shortage(self, project: str, demand: Demand) -> Shortage | None:
        for (region, metric), needed in demand.items():
            limit = self.limit(region, metric)
            available = limit - self._usage[project, region, metric]
            if needed > max(available, 0):
                return Shortage(region, metric, needed, limit, available)
        return None

    def limit(self, region: str | None, metric: str) -> int:
        settings = self._settings
        if region is None:
            limits = settings.project
            cpus = settings.project_cpus if metric == "CPUS_ALL_REGIONS" else None
        else:
            tables = (one for place, one in settings.regional.items() if covers(place, region))
            limits = next((one for one in tables if metric in one), {})
            cpus = setting_for(settings.regional_cpus, region) if metric.endswith("CPUS") else None
        usual = 0 if metric.startswith(_USUALLY_ZERO) else _UNLIMITED if cpus is None else cpus
        return limits.get(metric, usual)

    def report(self, project: str, region: str | None) -> Json:
        """Return the fields in which a region, or the project itself, shows its quotas."""
        if region and any(covers(place, region) for place in self._settings.unreported):
            warning = {"code": "QUOTA_INFO_UNAVAILABLE", "message": "Quota is not available."}
            return {"quotaStatusWarning": warning}
        rows = [
            {
                "metric": metric,
                "limit": self.limit(region, metric),
                "usage": self._usage[project, region, metric],
            }
            for metric in (REGIONAL_METRICS if region else PROJECT_METRICS)
            # Only some projects have this quota at all.
            if metric != "CPUS_ALL_REGIONS" or self.limit(None, metric) != _UNLIMITED
        ]
        return {"quotas": rows}


def disk_metric(disk_type: str) -> str | None:
    """Return the quota that a disk of this type draws on. Hyperdisks have none here."""
    return _DISK_METRICS.get(disk_type.rpartition("/")[2])
