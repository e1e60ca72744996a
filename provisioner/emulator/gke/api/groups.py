"""Serves the calls of Compute that show a pool's instance groups."""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.emulator.access import Access
from provisioner.emulator.gke.machines import Machines
from provisioner.emulator.gke.records import Group
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import LINK, Handler, Json, Request, not_found, timestamp

_NO_ACTIONS = dict.fromkeys(
    (
        *("abandoning", "creating", "creatingWithoutRetries", "deleting", "none", "recreating"),
        *("refreshing", "restarting", "resuming", "starting", "stopping", "suspending"),
        "verifying",
    ),
    0,
)


@dataclass
class GroupsApi:
    """Renders the groups that `Machines` keeps."""

    timeline: Timeline
    access: Access
    machines: Machines

    def handlers(self) -> dict[str, Handler]:
        return {
            "instanceGroupManagers.get": self.get,
            "instanceGroupManagers.listErrors": self.list_errors,
            "instanceGroupManagers.listManagedInstances": self.list_instances,
        }

    def get(self, request: Request) -> Json:
        group = self._find(request)
        zone, _, name = group.path.rsplit("/", 2)
        creating = max(0, group.size - group.machines)
        deleting = max(0, group.machines - group.size)
        actions = {"creating": creating, "deleting": deleting, "none": group.machines - deleting}
        return {
            "kind": "compute#instanceGroupManager",
            "name": name,
            "baseInstanceName": name.removesuffix("-grp"),
            "creationTimestamp": timestamp(group.created_at),
            "zone": LINK + zone,
            "selfLink": LINK + group.path,
            "instanceGroup": f"{LINK}{zone}/instanceGroups/{name}",
            "targetSize": group.size,
            "currentActions": _NO_ACTIONS | actions,
            "status": {
                "isStable": group.machines == group.size,
                "versionTarget": {"isReached": True},
            },
        }

    def list_errors(self, request: Request) -> Json:
        group = self._find(request)
        if group.error is None or not (cause := self._cause(group)):
            return {}
        return {"items": [{"error": cause, "timestamp": timestamp(group.error.at)}]}

    def list_instances(self, request: Request) -> Json:
        group = self._find(request)
        running = {"instanceStatus": "RUNNING", "currentAction": "NONE"}
        missing: Json = {"currentAction": "CREATING"}
        if cause := self._cause(group):
            missing["lastAttempt"] = {"errors": {"errors": [cause]}}
        link = f"{LINK}{group.path.rsplit('/', 2)[0]}/instances"
        items = [
            {"name": name, "instance": f"{link}/{name}"}
            | (running if index < group.machines else missing)
            for index, name in enumerate(group.vm_names(max(group.size, group.machines)))
        ]
        return {"managedInstances": items} if items else {}

    def _cause(self, group: Group) -> Json | None:
        if group.error is None or group.error.at > self.timeline.now:
            return None
        return {"code": group.error.code, "message": group.error.message}

    def _find(self, request: Request) -> Group:
        self.access.compute(request, "instanceGroupManagers.get")
        path = "projects/{project}/zones/{zone}/instanceGroupManagers/{name}"
        path = path.format_map(request.params)
        group = self.machines.groups.get(path)
        if group is None or group.created_at > self.timeline.now:
            raise not_found(path)
        return group
