"""Waits until the clusters and pools that GKE calls running can be used."""
