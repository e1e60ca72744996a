"""Defines the spec as a whole, and loads one from a file or a mapping."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import WithJsonSchema

from provisioner.errors import SpecError
from provisioner.spec.boskos import Boskos
from provisioner.spec.conflicts.network import shared_range_faults
from provisioner.spec.places import expand_places
from provisioner.spec.profile import MAX_CLUSTERS, Defaults, Profile
from provisioner.spec.reading.document import TreeBuilder
from provisioner.spec.reading.keys import drop_misplaced
from provisioner.spec.reading.section import CommaList, Item, Section, listed
from provisioner.spec.reading.source import read_text
from provisioner.spec.reading.tree import Faults, Node, Where
from provisioner.spec.settings.layers import overlay
from provisioner.spec.values.scalars import (
    DURATION_OR_OFF,
    DURATION_SCHEMA,
    OFF,
    Duration,
    Flag,
    Project,
    Timeout,
    duration,
    one_of,
)
from provisioner.spec.whole_digest import layered_in_format_2, whole_digest

WarningId = Literal[
    "low-disk-iops",
    "small-pod-range",
    "default-pod-range",
    "regional-node-count",
    "single-region",
    "shared-subnetwork",
    "fixed-range",
    "one-small-node",
    "no-channel",
    "auto-upgrade-off",
    "auto-repair-off",
    "dropped-pool",
    "pool-still-spot",
    "retry-cut-short",
]
LeftoverChoice = Literal["clean", "report", "delete", "ignore"]
# The default timeout leaves this much after `retry_for`, for the last try to become ready.
_LAST_ROUND = 1800.0


class Timing(Section):
    """How often a run polls, and how long it waits for lost replies and for cleanup."""

    example: ClassVar[str] = "keys such as {poll: 5s}"

    poll: Timeout = 5.0
    """The time between polls, with which backoff scales. The default is 5s."""
    settle: Duration = 120.0
    """How long a create whose reply was lost may take to show. The default is 2m."""
    cleanup_grace: Duration = 600.0
    """The age up to which a redundant cluster is awaited for deletion. The default is 10m."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            poll: float | str = ...,
            settle: float | str = ...,
            cleanup_grace: float | str = ...,
        ) -> None: ...


class Spec(Section):
    """The clusters that one `provision up` creates."""

    example: ClassVar[str] = "`up:` with a list of profiles, as `provision init` writes"
    none_means: ClassVar[Mapping[str, object]] = {"ttl": "never"}

    project: Project | None = None
    """Otherwise it comes from --project, GOOGLE_CLOUD_PROJECT or the credentials."""
    boskos: Boskos | None = None
    """Lease a project from Boskos, in place of `project`."""
    ttl: Annotated[
        float | None,
        duration(0.001, ["never"]),
        WithJsonSchema({"anyOf": [DURATION_SCHEMA, {"const": "never"}]}),
    ] = 21600.0
    """The age after which the janitor may delete the clusters, or never. The default is 6h."""
    timeout: Timeout = 5400.0
    """The limit for all of Up. The default is 90m, or 30m more than `retry_for`."""
    timing: Timing = Timing.from_valid({}, {})
    stockout_memory: Annotated[float, duration(0, OFF, 0.0), DURATION_OR_OFF] = 1800.0
    """How long other runs' stockouts demote a location, or false. The default is 30m."""
    leftovers: Annotated[LeftoverChoice, one_of(LeftoverChoice, "a choice")] = "clean"
    """What to do about disks and load balancers that outlive a cluster. The default is clean."""
    spares: Flag = True
    """Claim a matching spare from the state store, if there is one. The default is true."""
    ignore_warnings: CommaList[Annotated[WarningId, one_of(WarningId, "a warning's id")]] = ()
    """The ids of lint warnings to silence."""
    defaults: Defaults | None = None
    """Keys for every profile. Loading merges them into `up`."""
    up: Annotated[tuple[Item[Profile], ...], listed(least=1, most=MAX_CLUSTERS)]
    """The profiles, which come up side by side."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            up: Sequence[Profile | Mapping[str, object]],
            project: str | None = ...,
            boskos: Boskos | Mapping[str, float | str] | None = ...,
            ttl: float | str | None = ...,
            timeout: float | str = ...,
            timing: Timing | Mapping[str, float | str] = ...,
            stockout_memory: float | str = ...,
            leftovers: LeftoverChoice = ...,
            spares: bool = ...,
            ignore_warnings: Sequence[WarningId] = ...,
            defaults: Mapping[str, object] = ...,
        ) -> None: ...

    @property
    def notices(self) -> tuple[str, ...]:
        """One line for each name or label that was made valid, or shortened."""
        return *self._notices, *filter(None, (profile.name_notice for profile in self.up))

    @property
    def digest(self) -> str:
        """A SHA-256 of the resolved content, which comments and formatting do not affect."""
        return whole_digest(self)

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        if not isinstance(node.value, dict):
            return node
        keys = Profile.model_fields.keys() - cls.model_fields.keys()
        problem = "unknown key at this level. It belongs in a profile under up, or in defaults."
        return drop_misplaced(node, keys, problem)

    def completed(self) -> Spec:
        spec = self._with_defaults()
        longest = max((profile.retry_for or 0 for profile in spec.up), default=0)
        if self.mentions("timeout") or longest + _LAST_ROUND <= self.timeout:
            return spec
        return spec.model_copy(update={"timeout": longest + _LAST_ROUND})

    def _with_defaults(self) -> Spec:
        if self.defaults is None:
            return self
        up = tuple(overlay(Profile, self.defaults, profile) for profile in self.up)
        for written, layered in zip(self.up, up, strict=True):
            layered._in_format_2 = layered_in_format_2(self.defaults, written, layered)
        return self.model_copy(update={"up": up, "defaults": None})

    def faults(self) -> Faults:
        if (total := sum(profile.count for profile in self.up)) > MAX_CLUSTERS:
            yield self.where("up"), f"asks for {total:,} clusters. The most is {MAX_CLUSTERS}."
        for section in list[Spec | Profile]((self, *self.up)):
            if self.boskos and section.project:
                problem = "cannot stand beside boskos, which leases the project. Remove one."
                yield section.where("project"), problem
        for profile in (profile for profile in self.up if self.boskos and profile.existing_cluster):
            problem = "cannot stand beside boskos, which leases an empty project. Remove one."
            yield profile.where("existing_cluster"), problem
        taken: set[str] = set()
        for profile in self.up:
            yield from profile.faults()
            names = {profile.name, *profile.contexts}
            if clash := names & taken:
                problem = f"another profile already uses {min(clash)}. Rename one."
                yield profile.where("name"), problem
            taken |= names
        yield from shared_range_faults(
            (profile.project or self.project, profile.places[index].settings, profile.count)
            for profile in self.up
            if any(place.settings.create_network for place in profile.places)
            for index, _ in expand_places(profile.places)
        )


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    *,
    env: Mapping[str, str] | None = None,
) -> Spec:
    """Read a file, standard input (`-`) or a mapping, or raise SpecError with every fault.

    Variables come from `env`, by default the process's environment.
    """
    if isinstance(source, Spec):
        return source
    builder = TreeBuilder(os.environ if env is None else env)
    if isinstance(source, Mapping):
        return Spec.from_tree(builder.from_data(source, Where()))
    if not isinstance(source, str | os.PathLike):
        raise SpecError([f"a spec is a path, a mapping or a Spec, not {type(source).__name__}."])
    name, text = read_text(os.fsdecode(source))
    return Spec.from_tree(builder.from_text(text, name))
