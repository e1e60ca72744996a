"""Finds the runs that a call without `--up` means: those that fit all that it names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container
from functools import cached_property

from provisioner.importing.kubetest2.flags import Flags
from provisioner.kubetest2.naming import Names
from provisioner.runs.find_runs import Listed, list_clusters
from provisioner.runs.which_run import Whereabouts, own_run_ids, whereabouts
from provisioner.runs.workspace import Workspace


class EarlierRuns:
    """What the ledgers show, or else the labels, when it is made."""

    def __init__(self, workspace: Workspace, names: Names, flags: Flags) -> None:
        self._workspace, self._flags = workspace, flags
        self._project, self._locations = flags.project[0], {*flags.zone, *flags.region}
        # The ids that are meant, oldest first. One with no ledger has the endings of its tokens.
        self.meant: dict[str, tuple[str, ...]] = {}
        # Why the call cannot do all that it asks.
        self.problems: list[str] = []
        self.warnings: list[str] = []

        ids = own_run_ids(workspace, in_use=False)
        named = self._with_prefix(names.prefix, ids) if names.prefix else [names.own_id]
        for run_id in named:
            known = whereabouts(workspace, run_id)
            if known.projects and self._project not in known.projects:
                ids.append(run_id)
            elif not known.locations:
                self._match_labels(run_id, known)
            elif self._names_any_of(known.locations):
                self.meant[run_id] = ()
            else:
                ids.append(run_id)
        if ids and not self.meant:
            self.warnings.append(
                "These runs began with other flags, and are left as they are: "
                + ", ".join(dict.fromkeys(ids))
            )

    def still_running(self, deleted: Container[str]) -> list[str]:
        """Say why each cluster that the call names is left, once its runs have been taken down."""
        if not (names := [name for name in self._flags.cluster_name if name not in deleted]):
            return []
        clusters, problems = list_clusters(self._workspace, self._project)
        for one in clusters:
            if one.name in names and self._names_any_of([one.location]) and not one.deleting:
                problems.append(f"{one.name} in {one.location} is not deleted: {self._why(one)}")
        return problems

    def _with_prefix(self, prefix: str, ids: list[str]) -> list[str]:
        """With no run id, only `--cluster-name` can lead to an `--up` in another folder."""
        here = [run_id for run_id in ids if run_id.startswith(prefix)]
        if here or not self._flags.cluster_name:
            return here
        found = [
            one
            for one in self._clusters
            if one.run_id.startswith(prefix)
            and one.name in self._flags.cluster_name
            and one.owner == self._workspace.world.owner
            and not self._workspace.pointers.owned(one.run_id)
        ]
        running = [one for one in found if self._names_any_of([one.location]) and not one.deleting]
        if len({one.run_id for one in running}) > 1:
            self.problems.append(
                "Several runs fit these flags, and no ledger says which is meant, so none is "
                f"touched: {_named(running)}. Give the --zone or --region of one."
            )
            return []
        return list(dict.fromkeys(one.run_id for one in found))

    def _match_labels(self, run_id: str, known: Whereabouts) -> None:
        """Jobs may share an id, so the clusters are grouped by the run whose tokens they have."""
        self.problems += known.problems
        runs: defaultdict[str, list[Listed]] = defaultdict(list)
        for one in self._clusters:
            if one.run_id == run_id:
                runs[one.token_ending].append(one)
        candidates = known.token_endings or runs
        fitting = [ending for ending in candidates if self._fits(runs.get(ending, []))]
        way_out = f"`{self._down_command(run_id)}` deletes all that has this id."
        if len(fitting) > 1 and not known.token_endings:
            which = _named([one for ending in fitting for one in runs[ending]])
            self.problems.append(
                f"Several runs have the id {run_id} and fit these flags, and no ledger says which "
                f"is meant, so none is touched: {which}. {way_out}"
            )
        elif fitting:
            self.meant[run_id] = tuple(fitting)
        elif runs:
            which = _named([one for clusters in runs.values() for one in clusters])
            self.warnings.append(f"These do not fit this call, and are left: {which}. {way_out}")
        elif self._locations:
            self.warnings.append(f"A network may be left, since it has no location. {way_out}")
        elif not self.problems:
            self.meant[run_id] = ()

    def _fits(self, clusters: list[Listed]) -> bool:
        """A cluster that is being deleted may be in a location that its run has left."""
        names = self._flags.cluster_name
        return all(
            self._names_any_of([one.location]) and (not names or one.name in names)
            for one in [one for one in clusters if not one.deleting] or clusters
        )

    def _names_any_of(self, locations: Collection[str]) -> bool:
        """A later call may name only the location that the run ended up in, or none."""
        return not self._locations or not self._locations.isdisjoint(locations)

    @cached_property
    def _clusters(self) -> list[Listed]:
        clusters, problems = list_clusters(self._workspace, self._project)
        self.problems += problems
        return clusters

    def _why(self, cluster: Listed) -> str:
        if not cluster.run_id:
            return "no run of provision made it, and nothing is deleted by its name alone."
        return (
            f"run {cluster.run_id} made it, which nothing shows to be this job's. "
            f"If it is, use `{self._down_command(cluster.run_id)}`."
        )

    def _down_command(self, run_id: str) -> str:
        return f"provision down --run-id {run_id} --project {self._project}"


def _named(clusters: list[Listed]) -> str:
    return ", ".join(f"{one.name} ({one.location})" for one in clusters)
