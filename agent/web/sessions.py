"""The browsers that are signed in. A cookie counts only while its session is listed here."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent.errors import AgentError
from agent.runs.engine import Engine
from agent.store import notes

LIFETIME = 30 * 86400
MOST = 1000  # beyond these, the oldest are signed out
_KIND = "session"


class Sessions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._expiry: dict[str, float] = {}  # by key
        self._replies: dict[object, tuple[str, asyncio.Transport]] = {}

    async def load(self) -> None:
        self._expiry = await self._engine.database.call(notes.every, _KIND)

    def __contains__(self, key: str) -> bool:
        return self._expiry.get(key, 0) > time.time()

    async def begin(self, key: str) -> None:
        self._expiry[key] = time.time() + LIFETIME
        self._engine.journal.note(_KIND, key, self._expiry[key])
        newest_first = sorted(self._expiry, key=self._expiry.__getitem__, reverse=True)
        for rank, other in enumerate(newest_first):
            if rank >= MOST or other not in self:
                self.end(other)
        with suppress(AgentError):  # one has to sign in to read that the disk is full
            await self._engine.journal.flush()

    def end(self, key: str) -> None:
        """Takes effect at once, and outlasts a restart once the journal is flushed."""
        if self._expiry.pop(key, None):
            self._engine.journal.drop_note(_KIND, key)
        for owner, transport in self._replies.values():
            if owner == key:
                transport.abort()

    @contextmanager
    def replying(self, key: str | None, transport: asyncio.Transport | None) -> Iterator[None]:
        """Have the end of the session cut off a reply, such as an endless stream of events."""
        reply = object()
        if key and transport:
            self._replies[reply] = key, transport
        try:
            yield
        finally:
            self._replies.pop(reply, None)
