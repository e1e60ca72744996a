"""The JSON form of results. These keys are public."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from provisioner.results import Cleanup, Cluster, Run


def cluster_document(cluster: Cluster) -> dict[str, Any]:
    return {key: value for key, value in asdict(cluster).items() if key != "kubeconfig"}


def run_document(run: Run | None) -> dict[str, Any]:
    """Return the same keys whether or not a run began."""
    return {
        "run_id": run and run.id,
        "state": run and run.state,
        "expires_at": run and run.expires_at,
        "spare": run and run.spare,
        "kubeconfig": str(run.kubeconfig) if run and run.kubeconfig else None,
        "clusters": [cluster_document(cluster) for cluster in run.clusters] if run else [],
        "pending_cleanup": [cluster_document(c) for c in run.pending_cleanup] if run else [],
        "deleting": [cluster_document(cluster) for cluster in run.deleting] if run else [],
        "unwanted_pools": [asdict(pool) for pool in run.unwanted_pools] if run else [],
        "networks": [asdict(part) for part in run.networks] if run else [],
        "lease": asdict(run.lease) if run and run.lease else None,
        "attempts": [asdict(attempt) for attempt in run.attempts] if run else [],
    }


def cleanup_document(cleanup: Cleanup) -> dict[str, Any]:
    return {
        "clusters": [asdict(removal) for removal in cleanup.clusters],
        "pools": [asdict(removal) for removal in cleanup.pools],
        "networks": [asdict(removal) for removal in cleanup.networks],
        "remaining": [asdict(removal) for removal in cleanup.remaining],
        "problems": list(cleanup.problems),
        "leftovers": [asdict(leftover) for leftover in cleanup.leftovers],
    }
