"""What waits for a receiver that is down, and what becomes of it."""

import asyncio

import pytest
from structlog.testing import capture_logs

from agent.backoff import Backoff
from agent.notify import outbox as dispatcher
from agent.store import outbox as table
from agent.store.outbox import Selection
from tests.notify.samples import event, webhook
from tests.notify.test_outbox import LIFE
from tests.support.machine import until
from tests.support.receiver import HANG, Answer, Receiver


async def test_send_now_tells_what_still_goes_wrong_and_then_keeps_the_order(
    office, receiver, slow_retries
):
    receiver.script(503, Answer(500, "still starting"))
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    await office.attempted()
    assert await office.outbox.send_now(Selection(label="another")) == (0, [])
    assert await office.outbox.send_now() == (3, ["demo, webhook: HTTP 500 still starting"])
    assert await office.outbox.send_now() == (3, [])
    assert await office.outbox.held_up() == []
    await office.settled()
    assert receiver.types == LIFE


async def test_send_now_joins_an_attempt_that_is_under_way(office, receiver, slow_retries):
    receiver.script(503, HANG)
    office.start(webhook(receiver.url))
    await office.emit(event())
    await office.attempted()
    first = asyncio.create_task(office.outbox.send_now())
    await until(lambda: len(receiver.requests) == 2)
    second = asyncio.create_task(office.outbox.send_now())
    await office.rows()
    await office.rows()  # the database answers in order, so `second` is waiting by now
    receiver.release()
    assert await first == await second == (1, ["demo, webhook: the connection was cut"])
    assert len(receiver.requests) == 2


@pytest.mark.parametrize(("status", "is_slow"), [(429, True), (503, False), (403, False)])
async def test_only_a_rate_limit_gets_long_pauses(office, receiver, monkeypatch, status, is_slow):
    monkeypatch.setattr(dispatcher, "BACKOFF", Backoff(0.01, 0.01))
    monkeypatch.setattr(dispatcher, "THROTTLED_BACKOFF", Backoff(3000, 3000))
    receiver.script(status)
    office.configure(webhook(receiver.url))
    await office.emit(event())
    assert await office.outbox.flush(500) == is_slow


async def test_a_long_outage_does_not_fill_the_log(office, receiver, quick_retries):
    receiver.script(*[503] * 15)
    with capture_logs() as logs:
        office.start(webhook(receiver.url))
        await office.emit(event())
        await office.settled()
    assert sum(line["log_level"] == "warning" for line in logs) == 10


async def test_what_is_discarded_holds_up_nothing_and_returns_only_by_its_id(
    office, receiver, slow_retries
):
    receiver.script(422, 503)
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    await until(office.outbox.held_up)
    assert await office.outbox.discard(Selection(state="pending")) == 2
    await office.emit(event("run.failed"))
    assert await office.settled() == ["failed", "discarded", "discarded", "delivered"]
    assert await office.outbox.discard() == 1
    assert await office.outbox.replay() == 0
    assert await office.outbox.replay(Selection(id=2)) == 1
    await office.settled()
    assert receiver.types == ["run.failed", "run.started"]
    assert await office.database.call(table.prune, keep=100, max_age=0) == 4


async def test_a_discarded_delivery_stays_so_when_its_attempt_fails(office, receiver):
    receiver.script(HANG)
    office.start(webhook(receiver.url))
    await office.emit(event())
    await until(lambda: receiver.requests)
    assert await office.outbox.discard() == 1
    receiver.release()
    await office.emit(event("run.failed"))
    assert await office.settled() == ["discarded", "delivered"]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_removed_webhooks_events_do_not_go_to_the_one_that_takes_its_label(
    office, receiver, slow_retries, restart
):
    with Receiver() as removed:
        removed.script(422, 503)
        other = webhook(receiver.url, events=["run.failed"])
        office.start(webhook(removed.url), other)
        await office.emit(*map(event, LIFE))
        await until(office.outbox.held_up)
    if restart:
        await office.stop()
        office.start(other)
    else:
        office.configure(other)
    assert await office.settled() == ["discarded"] * 3
    assert {row.error for row in await office.rows()} == {"its notifier was removed"}
    assert await office.outbox.replay(Selection(id=1)) == 0
