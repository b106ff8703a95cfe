"""The daemon's side of runs: tracking refs, the queue, the journal and housekeeping."""
