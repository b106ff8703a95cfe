"""The [cluster] table."""

from agent.config.fields import Model


class Cluster(Model):
    temporal: str
    """The Temporal server, as HOST:PORT."""
