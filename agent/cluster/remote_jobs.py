"""The build attempts that the daemon has handed to workers, for its routes to look up."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from agent.cluster.messages import Report, StatusUpdate
from agent.model import Blob
from agent.recipes.request import AbiRequest, Observer


@dataclass
class Job:
    key: str  # starts with the run's id and a dot
    request: AbiRequest
    observer: Observer
    wants: str  # the kind of worker, in words that follow "waiting for"
    worker: str | None = None
    started: bool = False
    stopping: bool = False
    report: Report | None = None
    reported: asyncio.Event = field(default_factory=asyncio.Event)
    awaited: dict[str, Blob] = field(default_factory=dict)  # the files that may be uploaded
    _waiting_for: str | None = None
    _stream: str | None = None
    _received: int = 0

    def wait_for(self, reason: str) -> None:
        if reason != self._waiting_for:
            self._waiting_for = reason
            self.observer.waiting(reason)

    def advance(self, progress: StatusUpdate, piece: bytes) -> bytes:
        """Returns the new part of a piece of log; a worker that missed our answer resends it."""
        if progress.stream != self._stream:
            self._stream, self._received = progress.stream, progress.offset
            self.worker, self.started = progress.worker, False
        if progress.started and not self.started:
            self.started, self._waiting_for = True, None
            self.observer.started(progress.worker)
        elif progress.waiting_for and not self.started:
            self.wait_for(progress.waiting_for)
        news = piece[max(0, self._received - progress.offset) :]
        self._received = max(self._received, progress.offset + len(piece))
        return news


class RemoteJobs:
    def __init__(self, is_unfinished: Callable[[int], bool]) -> None:
        self.jobs: dict[str, Job] = {}
        self._is_unfinished = is_unfinished

    def may_return(self, key: str) -> bool:
        """Whether an unknown job belongs to a run that a restarted daemon has yet to resume."""
        run_id, abi, *_ = [*key.split("."), ""]
        if any(other.startswith(f"{run_id}.{abi}.") for other in self.jobs):
            return False
        return run_id.isdecimal() and self._is_unfinished(int(run_id))
