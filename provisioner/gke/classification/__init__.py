"""Reads GKE's and Compute's errors. Nothing here uses the clock, threads, the network or files."""

from provisioner.gke.classification.capacity import (
    empty_zones,
    is_cluster_limit,
    is_full_reservation,
    zones_with_capacity,
)
from provisioner.gke.classification.classifier import classify, explain, has_causes
from provisioner.gke.classification.masking import without_names
from provisioner.gke.classification.remedies import advice, is_api_disabled, with_advice
from provisioner.gke.classification.retry_patterns import matches_any

__all__ = [
    "advice",
    "classify",
    "empty_zones",
    "explain",
    "has_causes",
    "is_api_disabled",
    "is_cluster_limit",
    "is_full_reservation",
    "matches_any",
    "with_advice",
    "without_names",
    "zones_with_capacity",
]
