"""Defines a profile: a group of like clusters with one ordered list of locations."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from provisioner.spec.commands import OR_OFF, Command, Readiness
from provisioner.spec.conflicts.locations import location_faults
from provisioner.spec.conflicts.route import route_faults
from provisioner.spec.conflicts.settings import settings_faults
from provisioner.spec.places import Place, every_pool_in, places_of
from provisioner.spec.reading.keys import drop_misplaced
from provisioner.spec.reading.section import CommaList, Item, ListOf, listed
from provisioner.spec.reading.tree import Faults, Node
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.layers import overlay
from provisioner.spec.settings.variants import SeparatePool
from provisioner.spec.values.locations import Location
from provisioner.spec.values.names import MAX_NAME, Name, name_stem
from provisioner.spec.values.scalars import (
    DURATION_OR_OFF,
    OFF,
    Flag,
    Project,
    Regex,
    duration,
    one_of,
    within,
)

MAX_CLUSTERS = 500
# Each is a route's entry in the ledger, for every zone of its location.
MAX_FALLBACKS_IN_ALL = 1000

RetryClass = Literal[
    "stockout", "quota_location", "unsupported_location", "bringup", "network", "custom"
]
_RetryClass = Annotated[RetryClass, one_of(RetryClass, "a class to retry on")]


class RetryLocation(Settings):
    """An entry of `retry_locations`: a location, or a mapping that overrides settings there."""

    example: ClassVar[str] = "a location, or one with overrides: {location: us-east1-b, spot: no}"

    location: Location

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        if not isinstance(node.value, dict):
            return node.with_value({"location": node}) if isinstance(node.value, str) else node
        keys = Profile.model_fields.keys() - cls.model_fields.keys()
        return drop_misplaced(node, keys, "cannot differ by location. Set it in the profile.")

    def content(self) -> dict[str, Any]:
        # A key at its default counts too, since it undoes the profile's value.
        return {key: getattr(self, key) for key in self.model_fields_set}


class Defaults(Settings):
    """The `defaults` section: every key of a profile but its name."""

    none_means: ClassVar[Mapping[str, object]] = {"readiness": False}

    count: Annotated[int, within(1, MAX_CLUSTERS)] = 1
    """How many like clusters."""
    project: Project | None = None
    """A project for this profile alone."""
    exact_name: Flag = False
    """Name the clusters NAME, or NAME-0, NAME-1, with no random suffix."""
    location: Location = ""
    """A zone, a region, or a region's zones: us-central1-*."""
    retry_locations: Annotated[tuple[Item[RetryLocation], ...], listed(commas=True, most=100)] = ()
    """Where to go next, in order."""
    retry_on: CommaList[_RetryClass] = ("stockout",)
    """The error classes that move the profile on. A list replaces the default, stockout."""
    retry_patterns: ListOf[Regex] = ()
    """Regular expressions for further errors that move the profile on."""
    retry_for: Annotated[float | None, duration(0.001, OFF), DURATION_OR_OFF] = None
    """When every choice has had a stockout, go round again until this much time has passed."""
    colocate: Flag = True
    """Move the whole group when one cluster fails, so that all end in one location."""
    shuffle: Flag = False
    """Try the locations in random order, to spread a fleet of jobs."""
    hedge_after: Annotated[float | None, duration(0, OFF), DURATION_OR_OFF] = None
    """Also start the next location once an attempt is this old."""
    max_parallel: Annotated[int, within(1, 100)] = 2
    """The most candidates that hedging keeps in play."""
    readiness: Annotated[Readiness | None, OR_OFF] = Readiness.from_valid({}, {})
    """Tune the readiness wait, or turn it off with false."""
    setup: ListOf[Command] = ()
    """Commands to run in order on each ready cluster, each followed by the readiness wait."""
    teardown: ListOf[Command] = ()
    """Commands to run on each cluster before it is deleted. A failure does not stop the delete."""

    @classmethod
    def advise_misplaced(cls, key: str) -> str:
        if key in ("ttl", "timeout", "timing", "stockout_memory", "spares", "ignore_warnings"):
            return "It belongs at the top level."
        return super().advise_misplaced(key)


class Profile(Defaults):
    """`count` like clusters, which fail over together."""

    example: ClassVar[str] = "a profile such as {name: test, location: us-central1-a}"

    name: Name
    """The prefix of the clusters' names, and the name of their kubeconfig context."""

    # Older ledgers digested a profile that `defaults` had filled differently. See whole_digest.py.
    _in_format_2: Mapping[str, Any] = {}

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str,
            location: str = ...,
            count: int = ...,
            project: str | None = ...,
            exact_name: bool = ...,
            retry_locations: str | Sequence[str | Mapping[str, object] | RetryLocation] = ...,
            retry_on: Sequence[RetryClass] = ...,
            retry_patterns: Sequence[str] = ...,
            retry_for: float | str | None = ...,
            colocate: bool = ...,
            shuffle: bool = ...,
            hedge_after: float | str | None = ...,
            max_parallel: int = ...,
            readiness: Readiness | Mapping[str, object] | bool | None = ...,
            setup: Sequence[Command | Sequence[str] | Mapping[str, object]] = ...,
            teardown: Sequence[Command | Sequence[str] | Mapping[str, object]] = ...,
            version: str | None = ...,
            release_channel: str | None = ...,
            autopilot: bool = ...,
            machine_type: str | None = ...,
            num_nodes: int | None = ...,
            node_locations: str | Sequence[str] = ...,
            fallbacks: str | Sequence[str | Mapping[str, object]] = ...,
            flex_start: bool | None = ...,
            tpu_topology: str | None = ...,
            existing_cluster: str | None = ...,
            labels: Mapping[str, object] | str = ...,
            **settings: object,
        ) -> None: ...

    @property
    def contexts(self) -> tuple[str, ...]:
        """The kubeconfig context of each cluster."""
        if self.count == 1:
            return (self.name,)
        return tuple(f"{self.name}-{index}" for index in range(self.count))

    @property
    def name_notice(self) -> str | None:
        """Say what the clusters are called, if the name is too long to take a suffix."""
        context = self.contexts[-1]
        if self.exact_name or (stem := name_stem(context)) == context:
            return None
        return self.where("name").say(
            f"{context} leaves no room for a random suffix in GKE's {MAX_NAME} characters, so its "
            f"cluster is called {stem}-XXXXXX. The kubeconfig context keeps the whole name."
        )

    @cached_property
    def entries(self) -> tuple[tuple[str, Settings], ...]:
        """`location` and then `retry_locations`, each with the keys that hold there."""
        own = overlay(Settings, self, Settings.from_valid({}, {}))

        def settings(entry: RetryLocation) -> Settings:
            return own if entry.model_fields_set == {"location"} else overlay(Settings, own, entry)

        others = ((entry.location, settings(entry)) for entry in self.retry_locations)
        return ((self.location, own), *others)

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """Every entry with the default pool's own machine, and then with each of its fallbacks."""
        return places_of(self.entries)

    @cached_property
    def every_pool(self) -> Mapping[int, tuple[SeparatePool, ...]]:
        """Each entry's pools, the default one first, as they would be created on their own."""
        return every_pool_in(self.places)

    def with_places(self, places: Sequence[Place]) -> "Profile":
        """Return a copy that has these places, whatever its own keys say."""
        copy = self.model_copy()
        vars(copy)["places"] = tuple(places)
        return copy

    def faults(self) -> Faults:
        if not self.location and not self.mentions("location"):
            yield self.where(), "location is missing. Give a zone or a region: us-central1-a."
        if self.exact_name and (length := len(self.contexts[-1])) > MAX_NAME:
            problem = (
                f"gives a name of {length} characters. With exact_name the most is {MAX_NAME}."
            )
            yield self.where("name"), problem
        if self.retry_for and "stockout" not in self.retry_on:
            yield self.where("retry_for"), "goes round after stockouts, so retry_on needs stockout."
        yield from self._existing_cluster_faults()
        pools = (pool for _, there in self.entries for pool in (there, *there.node_pools))
        if sum(len(pool.fallbacks) for pool in pools) > MAX_FALLBACKS_IN_ALL:
            problem = f"has over {MAX_FALLBACKS_IN_ALL:,} fallbacks, counting each location's."
            yield self.where(), f"{problem} List fewer of either."
            return
        yield from route_faults(self.places)
        written = (self, *self.retry_locations)
        for (location, settings), entry in zip(self.entries, written, strict=True):
            if entry is self or settings is not self.entries[0][1]:
                yield from settings_faults(settings)
            if location:
                yield from location_faults(settings, location, entry.where("location"))

    def _existing_cluster_faults(self) -> Faults:
        for entry, (_, settings) in zip(self.retry_locations, self.entries[1:], strict=True):
            unknown = self.was_refused("existing_cluster") or entry.was_refused("existing_cluster")
            if bool(settings.existing_cluster) != bool(self.existing_cluster) and not unknown:
                problem = "a profile's clusters all exist or are all new. Set this in all or none."
                yield entry.where("existing_cluster"), problem
        if self.existing_cluster and self.count > 1:
            problem = "existing_cluster is one cluster. Give each cluster a profile of its own."
            yield self.where("count"), problem
        if self.existing_cluster and self.exact_name:
            problem = "is for a new cluster, and existing_cluster creates none. Remove it."
            yield self.where("exact_name"), problem
