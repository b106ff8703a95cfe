"""agent.toml and the settings files, as frozen models."""
