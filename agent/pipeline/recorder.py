"""Keeps one run's record up to date as its steps go: the timeline, warnings and logs."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent import redact
from agent.logs import log
from agent.model import Run, State, Step, now
from agent.pipeline.record import Journal, Record
from agent.process.output import BuildLog
from agent.store.folder import StateFolder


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
            yield
            step.state = State.SUCCEEDED
        except asyncio.CancelledError:
            step.state = State.CANCELLED
            raise
        finally:
            step.state = step.state if step.state.final else State.FAILED
            step.finished_at = now()

    def log_for(self, name: str, attempt: int = 1) -> BuildLog:
        return BuildLog(self.state.log(self.run.id, name, attempt), self.log_size)
