"""Finds, reports and deletes what a cluster's controllers made in Compute and GKE left behind.

A *look* lists a project's collections. A *clearing* is a look and the deletes that follow from it,
either for clusters that have gone (`of_clusters`) or for a network of the run's own (`of_network`).
"""
