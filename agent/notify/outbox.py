"""Events are stored with the change that caused them, and sent at least once, in order.

Each endpoint has one request in flight at most, for its oldest pending row. When an endpoint
may be tried next is known only in memory, so a new process tries everything at once.
"""

import asyncio
import math
import sqlite3
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from agent.backoff import Backoff
from agent.config.notify import Notifier
from agent.logs import log
from agent.model import Event
from agent.notify import routes
from agent.notify.exchange import Notice, SendResult, Verdict
from agent.notify.routes import Route
from agent.store import outbox
from agent.store.database import Database
from agent.store.outbox import OutboxEntry
from agent.tasks import cancel_and_wait, wait_at_most

if TYPE_CHECKING:
    from agent.notify.sender import Sender

T = TypeVar("T")
# Later deliveries wait behind one that fails, so its pauses stop growing at ten minutes.
BACKOFF = Backoff(0.5, 600, factor=2.2, jitter=0.2)
FEWEST_ATTEMPTS = 10  # a delivery that expired while the daemon was down still gets these
_LONGEST_PAUSE = 86400  # the most that a server can ask for
_DATABASE_PAUSE = 2.0


def new_id() -> str:
    return f"msg_{uuid.uuid4().hex}"


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._routes: dict[str, list[Route]] = {}
        self._base_url: str | None = None
        self._woken = asyncio.Event()
        self._sender: Sender | None = None
        self._not_before: dict[str, float] = {}  # by endpoint, on the monotonic clock
        self._gone: dict[str, SendResult] = {}  # by endpoint

    def configure(self, notifiers: Mapping[str, Sequence[Notifier]], base_url: str | None) -> None:
        """Take the notifiers of each project. One that is new or changed is tried at once."""
        known = [route for project in self._routes.values() for route in project]
        self._routes = {project: routes.routes(its) for project, its in notifiers.items()}
        self._base_url = base_url
        current = [route for project in self._routes.values() for route in project]
        for route in (*known, *current):
            if (route in known) != (route in current):
                self._reset_backoff(route.endpoint)
        self.wake()

    def record(self, db: sqlite3.Connection, event: Event) -> None:
        """Store an event in the caller's transaction. Call `wake` once that has committed."""
        if wanted := [r for r in self._routes.get(event.project, ()) if r.notifier.wants(event)]:
            document = routes.dump(event)
            for route in wanted:
                routes.post(db, route, event, new_id(), document)

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        await self._dispatch(math.inf)

    async def flush(self, timeout: float) -> int:
        """In place of `run`: send what can be sent in time, and return how many remain."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._dispatch(time.monotonic() + timeout)
        return (await self._database.call(outbox.counts))["pending"]

    async def replay(self, delivery_id: int | None = None) -> int:
        """Queue one failed delivery again, or all, under the same ids. Returns how many."""

        def requeue(db: sqlite3.Connection) -> list[str]:
            endpoints = []
            for entry in outbox.failed(db, delivery_id):
                # The usual fix is a new URL, which changes the endpoint but not the label.
                alike = (r for r in self._routes.get(entry.project, ()) if r.label == entry.label)
                if route := self._route(entry) or next(alike, None):
                    outbox.requeue(db, entry, route.endpoint)
                    endpoints.append(route.endpoint)
            return endpoints

        endpoints = await self._database.call(requeue)
        for endpoint in endpoints:
            self._reset_backoff(endpoint)
        self.wake()
        return len(endpoints)

    async def _dispatch(self, deadline: float) -> None:
        busy: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._woken.clear()
                # Filter before the query, which may still list a row whose task ends meanwhile.
                busy = {endpoint: task for endpoint, task in busy.items() if not task.done()}
                soonest = math.inf
                for entry in await self._persist(outbox.next_in_line):
                    if entry.endpoint in busy:
                        continue
                    if (due := self._not_before.get(entry.endpoint, 0)) > time.monotonic():
                        soonest = min(soonest, due)
                    else:
                        busy[entry.endpoint] = asyncio.create_task(self._deliver(entry))
                        busy[entry.endpoint].add_done_callback(lambda _: self.wake())
                if not busy and soonest > deadline:
                    return
                await wait_at_most(self._woken, min(soonest - time.monotonic(), 3600))
        finally:
            await cancel_and_wait(busy.values())
            if self._sender is not None:
                await self._sender.close()

    async def _deliver(self, entry: OutboxEntry) -> None:
        result = await self._attempt(entry)
        attempts, error = entry.attempts + 1, result.detail
        retry = result.verdict is Verdict.RETRY
        pause = min(result.pause, _LONGEST_PAUSE)
        if retry:
            pause = max(pause, BACKOFF.pause(attempts))
        self._not_before[entry.endpoint] = time.monotonic() + pause
        about = log.bind(
            project=entry.project, run=entry.run_id, notifier=entry.label, type=entry.type
        )
        if result.verdict is Verdict.DELIVERED:
            await self._persist(lambda db: outbox.note_attempt(db, entry, "delivered", None))
            about.debug("notification delivered")
        elif not retry:
            await self._persist(lambda db: outbox.note_attempt(db, entry, "failed", error))
            about.error("notification refused", error=error)
        elif attempts >= FEWEST_ATTEMPTS and time.time() >= entry.expires:
            await self._persist(lambda db: outbox.give_up(db, entry, error))
            about.error("notification given up", error=error, attempts=attempts)
        else:
            await self._persist(lambda db: outbox.note_attempt(db, entry, "pending", error, pause))
            about.warning("notification will be retried", error=error, seconds=round(pause, 1))

    async def _attempt(self, entry: OutboxEntry) -> SendResult:
        if (route := self._route(entry)) is None:
            return SendResult(Verdict.REFUSED, "its notifier was removed, or has another URL now")
        if entry.endpoint in self._gone:
            return self._gone[entry.endpoint]
        try:
            if self._sender is None:
                from agent.notify.sender import Sender  # brings in aiohttp

                self._sender = Sender()
            event = routes.load(entry.document)
            notice = Notice(route.notifier, event, entry.event_id, self._base_url)
            result = await self._sender.send(notice)
        except Exception as error:
            # One bad row must not stop the rest. The error's text could hold the URL.
            return SendResult(Verdict.REFUSED, f"could not be sent ({type(error).__name__})")
        if result.verdict is Verdict.GONE:
            detail = f"not sent, since the endpoint is gone ({result.detail})"
            self._gone[entry.endpoint] = SendResult(Verdict.GONE, detail)
        return result

    async def _persist(self, call: Callable[[sqlite3.Connection], T]) -> T:
        """Retry while the disk is full. A delivery that was not recorded would be sent again."""

        def complain(error: sqlite3.Error, pause: float) -> None:
            log.error("notifications wait for the database", error=str(error), seconds=pause)

        backoff = Backoff(_DATABASE_PAUSE, 30)
        return await backoff.retry(lambda: self._database.call(call), sqlite3.Error, complain)

    def _route(self, entry: OutboxEntry) -> Route | None:
        found = [r for r in self._routes.get(entry.project, ()) if r.endpoint == entry.endpoint]
        return min(found, key=lambda route: route.label != entry.label, default=None)

    def _reset_backoff(self, endpoint: str) -> None:
        self._not_before.pop(endpoint, None)
        self._gone.pop(endpoint, None)
