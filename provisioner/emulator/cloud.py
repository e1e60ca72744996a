"""Holds the whole emulated cloud in memory, and lets tests inspect and change it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from provisioner.emulator.boskos import BoskosProject
from provisioner.emulator.compute.resource import ComputeResource
from provisioner.emulator.dispatch import Dispatcher
from provisioner.emulator.gke.control_planes import ControlPlanes
from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.gke.validation import parse_cluster, parse_pool
from provisioner.emulator.scenario.compute import ExistingResource, Leftovers, OperationFailure
from provisioner.emulator.scenario.loading import ScenarioSource, load_scenario, validated
from provisioner.emulator.scenario.model import (
    CreateFailure,
    DeleteFailure,
    FailureKind,
    Fault,
    Maintenance,
    MaintenanceKind,
)
from provisioner.emulator.scenario.pools import MachineRule
from provisioner.emulator.scenario.rules import R, Rules
from provisioner.emulator.services import Services
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError, Json, Reply, Response, date_header
from provisioner.errors import UsageError


class Cloud:
    """GKE and the services around it, on the clock that it is given.

    It owns all of the emulator's state behind one lock, so any thread may call it.
    It starts no thread of its own.
    """

    def __init__(
        self,
        scenario: ScenarioSource = None,
        clock: Callable[[], float] = time.time,
        *,
        control_planes: ControlPlanes | None = None,
    ) -> None:
        self.scenario = scenario = load_scenario(scenario)
        self._clock = clock
        self._lock = threading.Lock()
        self._timeline = timeline = Timeline(clock(), scenario.speed or 1)
        control_planes = control_planes or ControlPlanes(scenario.kubernetes)
        self._services = services = Services(scenario, timeline, control_planes)
        self._clusters = services.clusters
        self._dispatcher = Dispatcher(scenario, timeline, services.handlers, self._locked)
        self.requests = self._dispatcher.log
        for resource in scenario.compute.resources:
            self.add_compute_resource(resource.path, resource.body)
        for one in scenario.clusters:
            self.add_cluster(one.project, one.location, one.name, one.labels)
            for pool in one.pools:
                self.add_pool(one.project, one.location, one.name, pool)

    def handle(
        self,
        method: str,
        path: str,
        body: bytes | Json | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Take one HTTP request, whose path may have a query."""
        with self._lock:
            self._timeline.advance(self._clock())
            if (method, path) == ("GET", "/"):
                # Google's front end answers this itself, so it is no call to log or to fail.
                reply = Reply(Response(404, b"Not Found", {"Content-Type": "text/html"}))
            else:
                reply = self._dispatcher.handle(method, path, body, headers or {})
            sent_at = self._timeline.now + (0 if reply.drips else reply.delay)
            reply.date = date_header(int(sent_at))
            return reply

    def advance(self) -> None:
        """Bring the records that a caller holds up to the clock. Every other method does too."""
        with self._lock:
            self._timeline.advance(self._clock())

    def clusters(self) -> list[Cluster]:
        """Return the clusters that exist now, whether or not the API shows them yet."""
        with self._locked():
            return [one for place in self._clusters.by_location.values() for one in place.values()]

    @property
    def history(self) -> list[Cluster]:
        """Every cluster ever made, oldest first."""
        with self._locked():
            return list(self._clusters.history)

    def add_cluster(
        self,
        project: str,
        location: str,
        name: str,
        labels: Mapping[str, str] | None = None,
        body: Json | None = None,
    ) -> Cluster:
        """Make a running cluster appear. Without the API's `body`, it has three nodes per zone."""
        given = {"name": name, "resourceLabels": dict(labels or {})}
        body = (body or {"initialNodeCount": 3}) | given
        with self._locked():
            cluster = parse_cluster(project, location, body, self.scenario)
            self._clusters.add_running(cluster)
            return cluster

    def remove_cluster(self, project: str, location: str, name: str) -> None:
        """Make a cluster vanish at once, as if someone else had deleted it."""
        with self._locked():
            self._clusters.remove(self._cluster(project, location, name))

    def add_pool(self, project: str, location: str, name: str, body: Json) -> Pool:
        """Make a running pool appear in the cluster `name`. `body` is the API's NodePool."""
        with self._locked():
            cluster = self._cluster(project, location, name)
            pool = parse_pool(cluster, body, self.scenario)
            self._services.pools.add_running(cluster, pool)
            return pool

    def remove_pool(self, project: str, location: str, name: str, pool: str) -> None:
        """Make a pool of the cluster `name` vanish at once."""
        with self._locked():
            cluster = self._cluster(project, location, name)
            if (found := cluster.pool(pool)) is None:
                raise UsageError(f"The emulator's cluster {name} has no pool {pool}.")
            self._services.pools.remove(cluster, found)

    def set_labels(self, project: str, location: str, name: str, labels: Mapping[str, str]) -> None:
        """Replace all of a cluster's labels at once."""
        with self._locked():
            cluster = self._cluster(project, location, name)
            cluster.labels, cluster.rendered = dict(labels), None

    def start_maintenance(
        self,
        project: str,
        location: str,
        name: str,
        duration: float | str,
        kind: MaintenanceKind = "repair",
    ) -> None:
        """Keep an idle cluster busy for `duration` of emulated time."""
        rule = validated(Maintenance, {"duration": duration, "kind": kind})
        with self._locked():
            self._clusters.maintain(self._cluster(project, location, name), rule)

    def compute_resources(self, *, gone: bool = False) -> list[ComputeResource]:
        """Return the Compute resources that exist, or with `gone` all that ever did, oldest first.

        What a project comes with, such as `default`, is left out unless a client deleted it.
        """
        with self._locked():
            return [
                one
                for one in self._services.inventory.history
                if (gone or one.gone_at is None)
                and (one.made_by != "project" or one.deleted_by_client)
            ]

    def add_compute_resource(
        self, path: str, body: Json | None = None, *, age: float = 0
    ) -> ComputeResource:
        """Make a stranger's resource appear, as if it were made `age` clock seconds ago."""
        given = validated(ExistingResource, {"path": path, "body": body or {}})
        with self._locked():
            return self._services.networks.plant(given.path, given.body, age)

    def remove_compute_resource(self, path: str) -> None:
        """Make a resource vanish at once, whatever uses it."""
        with self._locked():
            self._services.inventory.remove(self._services.inventory.get(path))

    def boskos_projects(self) -> list[BoskosProject]:
        with self._locked():
            return list(self._services.boskos.projects.values())

    def set_boskos_project(self, name: str, state: str, owner: str = "") -> None:
        """Change a project's state and owner, as the reaper or another job would."""
        boskos = self._services.boskos
        with self._locked():
            if name not in boskos.projects:
                raise UsageError(f"The emulator's Boskos has no project {name}.")
            boskos.move(boskos.projects[name], state, owner)

    def leave_behind(self, location: str = "*", **options: Any) -> None:
        """Add an entry to the scenario's `leftovers`, for clusters that become ready from now."""
        self._add_rule(
            self._services.controllers.rules, Leftovers, {"location": location, **options}
        )

    def fail_operation(self, call: str, **options: Any) -> None:
        """Add an entry to the scenario's `compute.failures`."""
        self._add_rule(
            self._services.operations.failures, OperationFailure, {"call": call, **options}
        )

    def deny(self, *permissions: str) -> None:
        """Add to the scenario's `missing_permissions`."""
        with self._locked():
            self._services.access.missing_permissions.extend(permissions)

    def fail(self, location: str, kind: FailureKind, **options: Any) -> None:
        """Add an entry to the scenario's `failures`."""
        self._add_rule(
            self._services.failures, CreateFailure, {"location": location, "kind": kind, **options}
        )

    def stockout(self, location: str, *, slow: bool = False, **options: Any) -> None:
        """Make creates that need machines in this location fail."""
        self.fail(location, options.pop("kind", "slow_stockout" if slow else "stockout"), **options)

    def withhold_devices(self, location: str = "*", **options: Any) -> None:
        """Add an entry to the scenario's `missing_devices`."""
        self._add_rule(
            self._services.machines.missing_devices, MachineRule, {"location": location, **options}
        )

    def fail_delete(self, location: str = "*", **options: Any) -> None:
        """Add an entry to the scenario's `delete_failures`."""
        self._add_rule(
            self._clusters.delete_failures, DeleteFailure, {"location": location, **options}
        )

    def fault(self, call: str, **options: Any) -> None:
        """Add an entry to the scenario's `faults`."""
        self._add_rule(self._dispatcher.faults, Fault, {"call": call, **options})

    def recover(self) -> None:
        """Drop every failure, fault, maintenance rule and denial. What is under way goes on.

        Pools that have failed for lack of machines now get them.
        """
        clusters = self._clusters
        with self._locked():
            for rules in (
                self._dispatcher.faults,
                self._services.failures,
                self._services.machines.missing_devices,
                clusters.delete_failures,
                clusters.maintenance,
                self._services.operations.failures,
                self._services.access.missing_permissions,
            ):
                rules.clear()
            self._services.machines.restock(one for one in clusters.history if one.gone_at is None)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock, with time brought up to date and API errors raised as UsageError."""
        with self._lock:
            self._timeline.advance(self._clock())
            try:
                yield
            except ApiError as error:
                raise UsageError(str(error)) from None

    def _add_rule(self, rules: Rules[R], model: type[R], keys: Json) -> None:
        rule = validated(model, keys)
        with self._locked():
            rules.add(rule)

    def _cluster(self, project: str, location: str, name: str) -> Cluster:
        if cluster := self._clusters.by_location[project, location].get(name):
            return cluster
        raise UsageError(f"The emulator has no cluster {name} in {location} of {project}.")
