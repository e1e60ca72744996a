"""Finds the shortest profile whose request matches a recorded one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from provisioner.errors import SpecError
from provisioner.importing.gcloud.comparison import (
    Fields,
    Path,
    as_gke_reads,
    describe,
    differences,
    expected_cluster,
    leaves,
    nested,
    our_fields,
)
from provisioner.importing.gcloud.proposals import proposed_keys, proposed_pool_keys
from provisioner.importing.gcloud.recorder import Create
from provisioner.nested import dig
from provisioner.spec import Profile
from provisioner.spec.request.fields import Json

_PASSWORD = ("masterAuth", "password")
_PROFILE = ""

# Each key of a spec, after its owner: a further pool's number, or `_PROFILE`.
_Keys = dict[tuple[str, str], object]


class Translation:
    """Makes a profile of keys, where they give the same requests, and of passed fields.

    `refused` names the fields that no spec can hold.
    """

    def __init__(self, create: Create) -> None:
        self._project = create.project
        cluster = expected_cluster(create)
        self._base: Json = {"name": create.cluster["name"], "location": create.location}
        if dig(cluster, "autopilot", "enabled"):
            self._base["autopilot"] = True
        if create.existing:
            self._base["existing_cluster"] = create.cluster["name"]
        self._further = {
            number: pool["name"]
            for number, pool in cluster.get("nodePools", {}).items()
            if create.existing or number != "0"
        }
        # A name or a location that is not valid is the user's to mend, so that fault is raised.
        Profile(**self._written({}, {}))
        self.refused: list[str] = []
        self._leaves = dict(self._passable(leaves(cluster)))
        self._read = {path: as_gke_reads(nested([(path, v)])) for path, v in self._leaves.items()}
        self._cluster = nested(self._leaves.items())
        self._expected = as_gke_reads(self._cluster)

    def profile(self) -> Json:
        keys: _Keys = {}
        faults = self._faults(keys)
        for key, value in self._proposals().items():
            with contextlib.suppress(SpecError):
                if (found := self._faults(keys | {key: value})) <= faults:
                    keys[key], faults = value, found
        passed = self._missing(keys)
        request = self._request(keys, passed)
        # A key that changes nothing only repeats a default.
        for key in list(keys):
            others = {other: value for other, value in keys.items() if other != key}
            with contextlib.suppress(SpecError):
                if self._request(others, passed) == request:
                    keys = others
        return self._written(keys, passed)

    def mismatches(self, profile: Profile) -> list[str]:
        """Name each field in which this profile's request differs from the recorded one."""
        ours = our_fields(profile, self._project)
        paths = differences(self._expected, ours)
        return [
            f"{self._describe(path, self._expected[path])}: the spec does not send this."
            if path in self._expected
            else f"{self._describe(path, ours[path])}: the spec sends this, and gcloud does not."
            for path in sorted(paths - {path[:-1] for path in paths})
        ]

    def _proposals(self) -> _Keys:
        """The pools' keys come first, so that a pool can undo what it would inherit."""
        keys: _Keys = {}
        for number in self._further:
            own = proposed_pool_keys(dig(self._cluster, "nodePools", number) or {})
            keys |= {(number, key): value for key, value in own.items()}
        if "existing_cluster" not in self._base:
            keys |= {(_PROFILE, key): value for key, value in proposed_keys(self._cluster).items()}
        return keys

    def _describe(self, path: Path, value: object) -> str:
        return describe(path, value, self._further)

    def _passable(self, fields: Fields) -> Iterator[tuple[Path, object]]:
        for path, value in fields.items():
            if path == _PASSWORD:
                self.refused.append("--password: a secret is not written into a spec.")
                continue
            try:
                Profile(**self._written({}, {path: value}))
            except SpecError as error:
                reason = error.faults[0].partition(": ")[2]
                self.refused.append(f"{self._describe(path, value)}: {reason}")
            else:
                yield path, value

    def _faults(self, keys: _Keys) -> set[Path]:
        """Return where the request still differs once all that the keys leave out is passed."""
        return differences(self._expected, self._request(keys, self._missing(keys)))

    def _missing(self, keys: _Keys) -> Fields:
        """Return the recorded values that must be passed beside these keys."""
        passed: Fields = {}
        # A passed field can change the default of another, as a machine type does the disk's.
        while True:
            ours = self._request(keys, passed)
            more = {
                path: self._leaves[path]
                for path, read in self._read.items()
                if path not in passed and any(read.get(p) != ours.get(p) for p in (path, *read))
            }
            if not more:
                return {path: value for path, value in self._leaves.items() if path in passed}
            passed |= more

    def _request(self, keys: _Keys, passed: Fields) -> Fields:
        return our_fields(Profile(**self._written(keys, passed)), self._project)

    def _written(self, keys: _Keys, passed: Fields) -> Json:
        def section(owner: str, **rest: object) -> Json:
            own = {key: value for (whose, key), value in keys.items() if whose == owner}
            return own | {key: value for key, value in rest.items() if value}

        cluster = nested(passed.items())
        pools = cluster.pop("nodePools", {})
        further = [
            {"name": name} | section(number, node_pool=pools.pop(number, None))
            for number, name in self._further.items()
        ]
        own = section(_PROFILE, cluster=cluster, node_pool=pools.get("0"), node_pools=further)
        return self._base | own
