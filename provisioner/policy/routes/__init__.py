"""Which locations and choices a run will try, and in which order."""
