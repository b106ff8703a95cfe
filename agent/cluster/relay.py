"""Passes a worker's log, and whether it waits or builds, on to the daemon as they change."""

import asyncio
import os
import secrets

from agent.cluster.link import Link
from agent.cluster.messages import LOG_CHUNK, StatusUpdate
from agent.process.output import BuildLog
from agent.tasks import wait_at_most

_INTERVAL = 0.5  # also how soon we hear that the run was cancelled


class Relay:
    """An `Observer`. It sends from the log file, so a build never waits for the daemon."""

    def __init__(self, link: Link, worker: str, log: BuildLog) -> None:
        self.log = log
        self.has_started = False
        self.stop_wanted = asyncio.Event()
        self._link = link
        self._worker = worker
        self._stream = secrets.token_hex(8)
        self._offset = 0
        self._waiting_for = ""
        self._closed = False
        self._news = asyncio.Event()

    def waiting(self, reason: str) -> None:
        self._waiting_for = f"{reason} on the worker {self._worker}"
        self._news.set()

    def started(self, worker: str | None = None) -> None:
        self.has_started = True
        self.log.note(f"aar-agent: building on the worker {self._worker}")
        self._news.set()

    def warn(self, warning: str) -> None:
        """The daemon's run learns of it from the result."""
        self.log.note(f"aar-agent: {warning}")

    def close(self) -> None:
        self.log.close()
        self._closed = True
        self._news.set()

    async def run(self) -> None:
        """Returns once the log is closed, and the daemon has all of it."""
        with self.log.path.open("rb") as file:
            while True:
                last = self._closed
                piece = await asyncio.to_thread(os.pread, file.fileno(), LOG_CHUNK, self._offset)
                progress = StatusUpdate(
                    worker=self._worker,
                    stream=self._stream,
                    offset=self._offset,
                    waiting_for=self._waiting_for,
                    started=self.has_started,
                )
                if await self._link.progress(progress, piece):
                    self.stop_wanted.set()
                self._offset += len(piece)
                if len(piece) < LOG_CHUNK:
                    if last:
                        return
                    await wait_at_most(self._news, _INTERVAL)
