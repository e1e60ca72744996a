"""Checks that a node offers its GPUs or TPU chips to pods, which it does only once it is Ready."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from provisioner.health.checks.expectation import Expectation
from provisioner.health.checks.nodes import Node
from provisioner.health.checks.problems import Problem, Ref
from provisioner.health.client.kube import quantity
from provisioner.text import counted

# Without GKE's device plugin, the GPUs may be offered under another name.
NO_GPU_PLUGIN_LABEL = "gke-no-default-nvidia-gpu-device-plugin"


def accelerator_problems(nodes: Sequence[Node], expectation: Expectation) -> Iterator[Problem]:
    declared = {pool.name: (pool.gpus or 0, pool.tpus or 0) for pool in expectation.pools or ()}
    no_spec = expectation.pools is None
    for node in nodes:
        if node.leaving or node.unready:
            continue
        gpus, tpus = _by_labels(node) if no_spec else declared.get(node.pool or "", (0, 0))
        for wanted, offered, noun, check in (
            (gpus, node.allocatable_gpus, "GPU", "driver and device plugin"),
            (tpus, node.allocatable_tpus, "TPU chip", "device plugin"),
        ):
            if wanted and quantity(offered) < wanted:
                reason = f"{offered} of {counted(wanted, noun)} allocatable; check its {check}"
                yield Problem(Ref("Node", node.name), reason)


def _by_labels(node: Node) -> tuple[int, int]:
    """Return the GPUs and the TPU chips that GKE's labels promise, where no spec is at hand."""
    labels = node.labels
    count = int(quantity(labels.get("cloud.google.com/gke-accelerator-count") or "1"))
    # A driver that GKE does not install may be what the caller installs next.
    has_driver = labels.get("cloud.google.com/gke-gpu-driver-version") in ("default", "latest")
    has_gpus = has_driver and labels.get(NO_GPU_PLUGIN_LABEL) != "true"
    has_tpus = "cloud.google.com/gke-tpu-accelerator" in labels
    return (count if has_gpus else 0), (count if has_tpus else 0)
