"""Every error that a user is meant to read. A message names the cause and the next step."""

import errno
from collections.abc import Iterable

from agent import redact


class AgentError(Exception):
    """A build, check or publication failed."""

    exit_code = 1
    line = ""  # the line of a tool's output that tells the cause, where the message quotes one
    is_logged = False  # whether one of the run's logs ends with it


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


class UnusableSource(SourceError):
    """Asking for the source again would not help."""


class DamagedState(AgentError):
    """Something in the state folder was damaged. Starting the run over makes it anew."""


class BuildError(AgentError):
    """A build failed in a way that trying again will not change."""


class SomethingMissing(BuildError):
    """A header, a library, a symbol or a package was not found."""


class TransientBuildError(BuildError):
    """One attempt failed, and another may succeed."""


class OutOfMemory(TransientBuildError):
    """An attempt with fewer jobs may fit."""


class LockTimeout(TransientBuildError):
    """Gradle gave up waiting for another Gradle."""


class PackageError(AgentError):
    """The files of a publication cannot be put together."""


class GateError(AgentError):
    """The AAR would not load, so it is not published."""


class PublishError(AgentError):
    """A repository did not take the publication."""


def explain(error: BaseException) -> str:
    """A run's `error`. Its first line tells the cause, and quoted output keeps its lines."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        text = f"The disk is full ({error}). Free some space, or lower the limits in [retention]."
    elif isinstance(error, AgentError | OSError):
        text = str(error)
    else:
        text = f"aar-agent has a bug: {error!r}. Its log has the details; please report it."
    return redact.mask("\n".join(line.rstrip() for line in text.strip().splitlines()))
