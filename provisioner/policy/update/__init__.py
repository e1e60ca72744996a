"""The decisions of `up --update`, which changes the pools of a run that is in use."""
