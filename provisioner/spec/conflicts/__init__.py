"""Finds keys that are each valid, but that contradict or that GKE would refuse together."""
