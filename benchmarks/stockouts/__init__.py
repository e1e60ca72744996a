"""What stockouts cost a job, for clusters and for pools, in virtual time."""
