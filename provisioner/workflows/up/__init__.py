"""Up, whose steps are in `steps.py`, and the parts that only it uses."""
