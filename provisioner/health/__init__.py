"""Readiness, verification and diagnostics, through the Kubernetes API."""

from provisioner.health.await_value import EventuallyError, eventually
from provisioner.health.checks.expectation import Expectation, ExpectedPool
from provisioner.health.client.kube import Kube
from provisioner.health.client.kubeconfig import api_client
from provisioner.health.client.transport import KubeError
from provisioner.health.diagnostics.bundle import BUNDLE_TIMEOUT, write_bundle
from provisioner.health.diagnostics.lost_nodes import lost_nodes
from provisioner.health.readiness import await_context, await_ready
from provisioner.health.redaction import redact

__all__ = [
    "BUNDLE_TIMEOUT",
    "EventuallyError",
    "Expectation",
    "ExpectedPool",
    "Kube",
    "KubeError",
    "api_client",
    "await_context",
    "await_ready",
    "eventually",
    "lost_nodes",
    "redact",
    "write_bundle",
]
