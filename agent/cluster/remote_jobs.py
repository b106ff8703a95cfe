"""The attempts that the daemon has handed out, as its routes find them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from agent.cluster.messages import Report, StatusUpdate
from agent.model import Blob
from agent.native.executor import Observer
from agent.recipes.request import AbiRequest


@dataclass
class Job:
    key: str  # starts with the run's id and a dot
    request: AbiRequest
    observer: Observer
    wants: str  # the kind of worker, as it continues "waiting for"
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
        """Returns what is new of the piece: a worker that missed our answer sends it again."""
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
        """Whether an absent job may yet be asked for again, by a daemon that has just started."""
        run_id, abi, *_ = [*key.split("."), ""]
        if any(other.startswith(f"{run_id}.{abi}.") for other in self.jobs):
            return False
        return run_id.isdecimal() and self._is_unfinished(int(run_id))
