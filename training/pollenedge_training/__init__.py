"""Data sets, networks and training. Needs the `train` extra."""
