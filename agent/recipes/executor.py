"""What the pipeline asks of whoever builds ABIs: this machine, or a cluster."""

from typing import Protocol

from agent.model import AbiResult
from agent.process.output import BuildLog
from agent.recipes.request import AbiRequest


class Observer(Protocol):
    """Follows one attempt. A cache hit neither waits nor starts."""

    log: BuildLog

    def waiting(self, reason: str) -> None:
        """`reason` continues "waiting for"."""

    def started(self, worker: str | None = None) -> None: ...

    def warn(self, warning: str) -> None: ...


class Executor(Protocol):
    async def build(self, request: AbiRequest, observer: Observer) -> AbiResult:
        """One attempt, whose files end up in this machine's cache. Cancelling stops the build.

        Raises `TransientBuildError` when another attempt may succeed. After a restart, an
        attempt that was under way is asked for again, under the same number.
        """
