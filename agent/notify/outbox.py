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
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from agent.backoff import Backoff
from agent.config.notify import Notifier
from agent.logs import log
from agent.model import Event
from agent.notify import routes
from agent.notify.exchange import TIMEOUT, Notice, SendResult, Verdict
from agent.notify.routes import Route
from agent.store import outbox
from agent.store.database import Database
from agent.store.outbox import Backlog, OutboxEntry, Selection
from agent.tasks import cancel_and_wait, wait_at_most

if TYPE_CHECKING:
    from agent.notify.sender import Sender

T = TypeVar("T")
# Only a retry shows that a receiver is back, so the pauses stop growing at half a minute.
BACKOFF = Backoff(0.5, 25, factor=2.2, jitter=0.2)
THROTTLED_BACKOFF = Backoff(0.5, 600, factor=2.2, jitter=0.2)
FEWEST_ATTEMPTS = 25  # a delivery that expired while the daemon was down still gets these
EVERYTHING = Selection()
_LONGEST_PAUSE = 86400  # the most that a server can ask for
_DATABASE_PAUSE = 2.0


def new_id() -> str:
    return f"msg_{uuid.uuid4().hex}"


@dataclass(frozen=True)
class Outage:
    """Why an endpoint's deliveries wait."""

    cause: str
    next_try: float  # in Unix seconds; past while that attempt is being made


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._routes: dict[str, list[Route]] = {}
        self._base_url: str | None = None
        self._woken = asyncio.Event()
        self._sender: Sender | None = None
        self._not_before: dict[str, float] = {}  # by endpoint, on the monotonic clock
        self._gone: dict[str, SendResult] = {}  # by endpoint
        self._outages: dict[str, Outage] = {}  # by endpoint
        self._next_results: dict[str, asyncio.Future[SendResult]] = {}  # by endpoint
        self._reconfigured = False

    def configure(self, notifiers: Mapping[str, Sequence[Notifier]], base_url: str | None) -> None:
        """Take the notifiers of each project. One that is new or changed is tried at once."""
        known = [route for project in self._routes.values() for route in project]
        self._routes = {project: routes.routes(its) for project, its in notifiers.items()}
        self._base_url = base_url
        current = [route for project in self._routes.values() for route in project]
        for route in (*known, *current):
            if (route in known) != (route in current):
                self._reset_backoff(route.endpoint)
        self._reconfigured = True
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

    async def held_up(self, chosen: Selection = EVERYTHING) -> list[tuple[Backlog, Outage]]:
        """What waits for an endpoint whose last attempt failed."""
        if not self._outages:
            return []
        pending = await self._database.call(outbox.backlogs, replace(chosen, state="pending"))
        return [(b, outage) for b in pending if (outage := self._outages.get(b.endpoint))]

    async def send_now(self, chosen: Selection = EVERYTHING) -> tuple[int, list[str]]:
        """Try what is held up at once. Returns how many those are, and what still goes wrong."""
        backlogs = [backlog for backlog, _ in await self.held_up(chosen)]
        results = {}
        for endpoint in (backlog.endpoint for backlog in backlogs):
            self._not_before.pop(endpoint, None)
            results[endpoint] = self._next_results.setdefault(endpoint, asyncio.Future())
        self.wake()
        if results:
            await asyncio.wait(results.values(), timeout=TIMEOUT + 5)
        errors = []
        for backlog in backlogs:
            future = results[backlog.endpoint]
            result = (
                future.result() if future.done() else SendResult(Verdict.RETRY, "no answer yet")
            )
            if result.verdict is not Verdict.DELIVERED:
                errors.append(f"{backlog.project}, {backlog.label}: {result.detail}")
        return sum(backlog.count for backlog in backlogs), errors

    async def replay(self, chosen: Selection = EVERYTHING) -> int:
        """Queue failed deliveries again, under the same ids. Returns how many."""

        def requeue(db: sqlite3.Connection) -> list[str]:
            entries = [entry for entry in outbox.replayable(db, chosen) if self._route(entry)]
            for entry in entries:
                outbox.requeue(db, entry)
            return [entry.endpoint for entry in entries]

        endpoints = await self._database.call(requeue)
        for endpoint in endpoints:
            self._reset_backoff(endpoint)
        self.wake()
        return len(endpoints)

    async def discard(self, chosen: Selection = EVERYTHING) -> int:
        """Give up deliveries that wait or have failed. Returns how many."""

        def discard(db: sqlite3.Connection) -> tuple[int, set[str]]:
            return outbox.discard(db, chosen), {e.endpoint for e in outbox.next_in_line(db)}

        count, still_waiting = await self._database.call(discard)
        for endpoint in self._outages.keys() - still_waiting:
            self._reset_backoff(endpoint)
        return count

    async def _dispatch(self, deadline: float) -> None:
        busy: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._woken.clear()
                if self._reconfigured:
                    self._reconfigured = False
                    await self._persist(lambda db: routes.settle_strays(db, self._routes))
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
            pause = max(pause, (THROTTLED_BACKOFF if result.throttled else BACKOFF).pause(attempts))
        self._not_before[entry.endpoint] = time.monotonic() + pause
        earlier = self._outages.pop(entry.endpoint, None)
        if retry:
            self._outages[entry.endpoint] = Outage(error, time.time() + pause)
        if awaited := self._next_results.pop(entry.endpoint, None):
            awaited.set_result(result)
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
            # An outage of two days has thousands of attempts, which would drown the log.
            tell = about.debug if earlier and attempts > 10 and attempts % 100 else about.warning
            tell("notification will be retried", error=error, seconds=round(pause, 1))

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
        self._outages.pop(endpoint, None)
