"""Node pools that are created on their own, once their cluster runs."""
