"""What the steps of one run share."""

import asyncio
import errno
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import structlog

from agent import redact
from agent.config.project import Project
from agent.config.root import Config
from agent.errors import AgentError, BuildError
from agent.model import Run, State, Step, now
from agent.native.commands import Commands
from agent.native.executor import Executor
from agent.pipeline.record import Journal, Record
from agent.process.environment import inherited
from agent.process.output import BuildLog
from agent.publish import FolderRepository
from agent.recipes.base import Variant
from agent.source.checkout import check_out
from agent.source.project import Source
from agent.source.tree import Tree
from agent.store.cache import Cache
from agent.store.database import Database
from agent.store.folder import StateFolder
from agent.tasks import lock_for
from agent.units import format_duration

log = structlog.get_logger()


class Stopped(Exception):
    """Ends a run as cancelled or superseded."""

    def __init__(self, state: State, reason: str | None = None) -> None:
        self.state = state
        self.reason = reason


def explain(error: BaseException) -> str:
    """One paragraph for a run's `error`."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        text = f"The disk is full ({error}). Free some space, or lower the limits in [retention]."
    elif isinstance(error, AgentError | OSError):
        text = str(error)
    else:
        text = f"aar-agent has a bug: {error!r}. Its log has the details; please report it."
    return redact.mask(" ".join(text.split()))


@dataclass(frozen=True, kw_only=True)
class Context:
    """The configuration and the variant are those of the moment when the run started."""

    record: Record
    variant: Variant
    source: Source
    config: Config
    state: StateFolder
    cache: Cache
    database: Database
    journal: Journal
    executor: Executor
    repository: FolderRepository
    javac_slots: asyncio.Semaphore

    @property
    def run(self) -> Run:
        return self.record.run

    @property
    def project(self) -> Project:
        return self.variant.project

    @property
    def out(self) -> Path:
        """Holds what is to be published, until the run ends."""
        return self.state.run(self.run.id) / "out"

    def save(self) -> None:
        self.journal.save(self.record)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in map(redact.mask, warnings):
            if warning not in self.run.warnings:
                self.run.warnings.append(warning)
                log.warning(warning)

    @contextmanager
    def step(self, name: str, abi: str | None = None, attempt: int | None = None) -> Iterator[None]:
        """A stretch of the timeline."""
        self.run.steps.append(step := Step(name, now(), abi=abi, attempt=attempt))
        self.journal.show(self.run)
        try:
            yield
            step.state = State.SUCCEEDED
        except asyncio.CancelledError:
            step.state = State.CANCELLED
            raise
        finally:
            step.state = step.state if step.state.final else State.FAILED
            step.finished_at = now()

    def log_for(self, name: str, attempt: int = 1) -> BuildLog:
        return BuildLog(self.state.log(self.run.id, name, attempt), self.config.limits.log_size)

    @asynccontextmanager
    async def checkout(self, name: str, tree: Tree) -> AsyncIterator[Commands]:
        """A private checkout and a log, for a step that runs the project's own commands."""
        root = self.state.workspace(self.run.project, self.run.variant, name)
        limits = self.config.limits
        async with lock_for(root):
            await check_out(tree.mirror, tree.snapshot, root / "source", pristine=self.run.clean)
            root.touch()
            env = inherited(keep=self.project.env)
            try:
                async with asyncio.timeout(limits.timeout):
                    with closing(self.log_for(name)) as output:
                        yield Commands(root / "source", env, output, limits.silence, limits.grace)
            except TimeoutError:
                raise BuildError(
                    f"The {name} step timed out after {format_duration(limits.timeout)}. "
                    "If it needs longer, raise limits.timeout."
                ) from None
