import asyncio
from contextlib import suppress

import pytest

from agent.backoff import Backoff
from agent.notify import outbox as dispatcher
from agent.notify.outbox import Outbox
from agent.notify.sender import Sender
from agent.store import outbox as table
from agent.store.database import Database
from tests.notify.samples import BASE_URL
from tests.support.machine import until
from tests.support.receiver import Receiver


class Office:
    """An outbox, driven as the daemon drives it."""

    def __init__(self, database):
        self.database = database
        self.outbox = Outbox(database)
        self.task = None

    def configure(self, *notifiers):
        self.outbox.configure({"demo": notifiers}, BASE_URL)

    def start(self, *notifiers):
        self.configure(*notifiers)
        self.task = asyncio.create_task(self.outbox.run())

    async def stop(self):
        if self.task:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task
        self.outbox, self.task = Outbox(self.database), None

    async def emit(self, *events):
        for event in events:
            await self.database.call(self.outbox.record, event)
        self.outbox.wake()

    async def rows(self, **filters):
        return (await self.database.call(table.listing, **filters))[::-1]

    async def settled(self):
        """The states of all rows, once none is pending."""

        async def idle():
            return not await self.rows(state="pending")

        await until(idle)
        return [row.state for row in await self.rows()]

    async def attempted(self):
        async def first():
            return next((row for row in await self.rows() if row.attempts), None)

        return await until(first)


@pytest.fixture
async def office(tmp_path):
    office = Office(await Database.open(tmp_path / "state.db"))
    yield office
    await office.stop()
    await office.database.close()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
async def sender():
    sender = Sender()
    yield sender
    await sender.close()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(dispatcher, "BACKOFF", Backoff(0.01, 0.01))
    monkeypatch.setattr(dispatcher, "THROTTLED_BACKOFF", Backoff(0.01, 0.01))
    monkeypatch.setattr(dispatcher, "FEWEST_ATTEMPTS", 3)


@pytest.fixture
def slow_retries(monkeypatch):
    monkeypatch.setattr(dispatcher, "BACKOFF", Backoff(3000, 3000))
    monkeypatch.setattr(dispatcher, "THROTTLED_BACKOFF", Backoff(3000, 3000))
