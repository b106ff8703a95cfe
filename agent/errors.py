"""Every error that a user is meant to read. A message names the cause and the next step."""

from collections.abc import Iterable


class AgentError(Exception):
    """A build, check or publication failed."""

    exit_code = 1


class UsageError(AgentError):
    """Bad usage, configuration or input."""

    exit_code = 2


class ConfigError(UsageError):
    """All the mistakes in the configuration, one per line."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(self.problems))


class StateError(UsageError):
    """The state folder is held by another process, corrupt, or of a newer format."""


class ToolError(AgentError):
    """A program is missing, or ended with an error."""


class SourceError(AgentError):
    """The source cannot be read."""


class BuildError(AgentError):
    """A build failed in a way that trying again will not change."""


class TransientBuildError(BuildError):
    """One attempt failed, and another may succeed."""

    def __init__(self, message: str, *, out_of_memory: bool = False) -> None:
        super().__init__(message)
        self.out_of_memory = out_of_memory


class PackageError(AgentError):
    """The Java half, the AAR or the desktop JAR cannot be put together."""


class GateError(AgentError):
    """The AAR would not load, so it is not published."""


class PublishError(AgentError):
    """A repository did not take the publication."""
