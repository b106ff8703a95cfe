"""From the configuration, the settings and a commit, to all that one run is to do."""
