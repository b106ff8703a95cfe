"""Runs, from queueing to publication. `steps` is one run; `Engine` holds them all."""
