"""Clusters that somebody else keeps, and that a run adds its own pools to."""
