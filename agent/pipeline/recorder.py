"""A run's record, and keeping it up to date as the steps go: timeline, warnings and logs."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import AliasChoices, Field

from agent import redact
from agent.errors import AgentError, DamagedState
from agent.logs import log
from agent.model import AbiResult, Run, State, Step, now
from agent.process.output import BuildLog
from agent.publish.layout import Stamp
from agent.store.folder import StateFolder


@dataclass
class Checkpoint:
    """What a run must remember across a restart, beyond its public record."""

    key: str  # what was queued: the commit and the settings
    main: bool = False
    own_settings: bool = False  # it is built with those of its commit, not the folder's
    protected: bool = False
    built_with: str | None = None  # the settings that `results` came from
    results: dict[str, AbiResult] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    # Earlier releases stored this under another name.
    oom_retries: Annotated[
        dict[str, int], Field(validation_alias=AliasChoices("oom_retries", "halvings"))
    ] = field(default_factory=dict)
    stamps: dict[str, Stamp | None] = field(default_factory=dict)  # by coordinates
    published: dict[str, str] = field(default_factory=dict)  # SHA-256s, by file name


@dataclass(eq=False)
class Record:
    run: Run
    checkpoint: Checkpoint


class Stopped(Exception):
    """How a run ends. One that is `dropped` is queued again, should its commit still be wanted."""

    def __init__(self, state: State, reason: str | None = None, *, dropped: bool = False) -> None:
        self.state = state
        self.reason = reason
        self.dropped = dropped


class Journal(Protocol):
    """What a run needs of the journal that keeps its record."""

    def save(self, record: Record, event: str | None = None, **detail: Any) -> None: ...
    def show(self, run: Run) -> None: ...
    def note(self, kind: str, key: str, document: Any) -> None: ...
    async def recall(self, kind: str, key: str) -> Any: ...

    async def flush(self) -> None: ...


@dataclass(frozen=True)
class Recorder:
    record: Record
    journal: Journal
    state: StateFolder
    log_size: int

    @property
    def run(self) -> Run:
        return self.record.run

    @property
    def folder(self) -> Path:
        return self.state.run(self.run.id)

    def save(self) -> None:
        self.journal.save(self.record)

    def show(self) -> None:
        self.journal.show(self.run)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in map(redact.mask, warnings):
            if warning not in self.run.warnings:
                self.run.warnings.append(warning)
                log.warning(warning)

    @contextmanager
    def step(self, name: str, abi: str | None = None, attempt: int | None = None) -> Iterator[None]:
        """A stretch of the timeline."""
        self.run.steps.append(step := Step(name, now(), abi=abi, attempt=attempt))
        self.show()
        try:
            with nullcontext() if abi else self.failing_into(name):
                yield
            step.state = State.SUCCEEDED
        except asyncio.CancelledError:
            step.state = State.CANCELLED
            raise
        finally:
            step.state = step.state if step.state.final else State.FAILED
            step.finished_at = now()

    @contextmanager
    def failing_into(self, name: str) -> Iterator[None]:
        """An error that no tool's log holds goes into the log of that name."""
        try:
            yield
        except DamagedState:  # the run starts over
            raise
        except AgentError as error:
            if not (error.is_logged or getattr(error.__cause__, "is_logged", False)):
                with suppress(OSError), closing(self.log_for(name)) as output:
                    output.conclude(error)
            raise

    def note(self, name: str, lines: Iterable[str]) -> None:
        """Add to the log of a step that runs no tool. That is not worth failing the run for."""
        with suppress(OSError), closing(self.log_for(name)) as output:
            output.note("\n".join(lines))

    def log_for(self, name: str, attempt: int = 1) -> BuildLog:
        return BuildLog(self.state.log(self.run.id, name, attempt), self.log_size)
