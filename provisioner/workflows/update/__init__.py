"""`up --update`: brings the pools of a run that is in use to a changed spec."""
