"""Up. Its steps are in `steps.py`, and the other modules are parts of its loop."""
