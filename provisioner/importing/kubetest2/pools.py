"""Turns kubetest2's Windows pool and extra pools into entries of `node_pools`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from provisioner.errors import SpecError, UsageError
from provisioner.importing.kubetest2.flags import Flags
from provisioner.spec import NodePool
from provisioner.spec.reading.keys import normalized, spellings
from provisioner.spec.request.fields import Json

_KEYS = spellings(NodePool.model_fields)
_BOUNDS = spellings(("min", "max", "total_min", "total_max"))


def further_pools(flags: Flags, refused: list[str]) -> list[Json]:
    """Return the pools, and add to `refused` each option that no key stands for."""
    pools = []
    if flags.enable_windows:
        options = [
            ("name", "windows-pool"),
            ("image-type", flags.windows_image_type or "windows_ltsc_containerd"),
            ("num-nodes", str(flags.windows_num_nodes)),
            *([("machine-type", flags.windows_machine_type)] if flags.windows_machine_type else ()),
        ]
        extra = (word.lstrip("-") for words in flags.windows_extra_args for word in words.split())
        options += [word.partition("=")[::2] for word in extra]
        pools.append(_pool(options, "--windows-extra-args", refused))
    for query in flags.extra_nodepool:
        pools.append(_pool(parse_qsl(query, keep_blank_values=True), "--extra-nodepool", refused))
        if "name" not in pools[-1]:
            raise UsageError(f"--extra-nodepool: {query!r} has no name=.")
    return pools


def _pool(options: Iterable[tuple[str, str]], flag: str, refused: list[str]) -> Json:
    """An option is a flag of `gcloud container node-pools create`, and most are also keys."""
    pool: Json = {}
    for option, text in options:
        name = normalized(option)
        value: Any = int(text) if text.isdecimal() else text or not name.startswith("no_")
        if name in _BOUNDS:
            pool.setdefault("autoscaling", {})[_BOUNDS[name]] = value
        elif key := _KEYS.get(name.removeprefix("no_")):
            try:
                NodePool(**{"name": "pool", key: value})
            except SpecError as error:
                raise UsageError(f"{flag}: {error}") from None
            pool[key] = value
        elif name != "enable_autoscaling":
            refused.append(f"{flag}: no key stands for {option}. In a spec, use node_pool.")
    return pool
