"""Asks a cluster what is not known about node pools, and compares that with the emulator."""
