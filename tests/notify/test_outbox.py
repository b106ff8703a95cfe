import asyncio
import json
import sqlite3
import ssl
import sys
import time
from dataclasses import asdict

import pytest
import trustme
from structlog.testing import capture_logs

from agent import redact
from agent.backoff import Backoff
from agent.model import Event
from agent.notify import outbox as dispatcher
from agent.notify.webhook import sign
from agent.store import outbox as table
from agent.store.outbox import Selection
from tests.notify.samples import event, webhook
from tests.support.machine import free_port, sh, until
from tests.support.receiver import DROP, HANG, SECRET, Answer, Receiver

LIFE = ["run.queued", "run.started", "run.succeeded"]
OTHER_SECRET = "whsec_" + "A" * 43 + "="


def test_the_signature_matches_a_known_vector():
    signature = sign(bytes(range(32)), "msg_1", 1700000000, b'{"a":1}')
    assert signature == "v1,AMaOha7DUT/0J0JMycRuYOBSvbx3WtwLd2khXXbaVj4="


def test_importing_the_package_loads_no_http_library():
    code = "import sys, agent.notify; print({'aiohttp', 'apprise'} & set(sys.modules))"
    assert sh(sys.executable, "-c", code) == "set()"


async def test_a_webhook_is_signed_and_carries_the_run(office, receiver):
    office.start(webhook(receiver.url, token="bearer-token"))
    sent = event()
    await office.emit(sent, Event("source.failed", "demo", detail={"error": "no route"}))
    assert await office.settled() == ["delivered"] * 2
    first, second = receiver.events()
    data = json.loads(json.dumps(sent.data))
    assert first == {"type": "run.succeeded", "timestamp": sent.timestamp, "data": data}
    assert second["data"] == {"project": "demo", "error": "no route"}
    assert receiver.requests[0].headers["authorization"] == "Bearer bearer-token"


async def test_both_secrets_sign_during_a_rotation(office, receiver):
    office.start(webhook(receiver.url, secret=f"{OTHER_SECRET} {SECRET}"))
    await office.emit(event())
    await office.settled()
    receiver.secret = OTHER_SECRET
    await office.emit(event())
    assert await office.settled() == ["delivered"] * 2


async def test_a_rolled_back_change_tells_nobody(office, receiver):
    def change(db):
        office.outbox.record(db, event())
        raise RuntimeError

    office.configure(webhook(receiver.url))
    with pytest.raises(RuntimeError):
        await office.database.call(change)
    assert await office.rows() == []


async def test_order_and_ids_survive_failures(office, receiver, quick_retries):
    receiver.script(503, DROP, 404, 200, 500)
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    await office.settled()
    assert receiver.types == LIFE
    first, second, third = [row.event_id for row in await office.rows()]
    assert [request.id for request in receiver.requests] == [first] * 4 + [second] * 2 + [third]


async def test_dead_and_hanging_endpoints_delay_no_other(office, receiver):
    with Receiver(respond=lambda _: HANG) as hanging:
        dead = f"http://127.0.0.1:{free_port()}/hook"
        office.start(webhook(dead), webhook(hanging.url), webhook(receiver.url))
        await office.emit(*map(event, LIFE))
        await until(lambda: receiver.types == LIFE and hanging.requests)
        assert len(hanging.requests) == 1


async def test_a_restart_tries_at_once_under_the_same_id(office, receiver, slow_retries):
    receiver.script(503, HANG)
    office.start(webhook(receiver.url))
    await office.emit(event())
    await office.attempted()
    for requests in (2, 3):
        await office.stop()
        office.start(webhook(receiver.url))
        await until(lambda wanted=requests: len(receiver.requests) == wanted)
    assert await office.settled() == ["delivered"]
    assert len({request.id for request in receiver.requests}) == 1


async def test_retry_after_is_honoured(office, receiver, quick_retries):
    receiver.script(Answer(429, headers={"Retry-After": "1"}))
    office.start(webhook(receiver.url))
    await office.emit(event(), event())
    await office.settled()
    assert receiver.requests[1].at - receiver.requests[0].at >= 1


@pytest.mark.parametrize("status", [301, 302, 303, 307])
async def test_a_redirect_is_no_success(office, receiver, slow_retries, status):
    receiver.script(Answer(status, headers={"Location": "/login"}))
    office.start(webhook(receiver.url))
    await office.emit(event())
    row = await office.attempted()
    assert row.state == "pending"
    assert "never followed" in row.error
    assert len(receiver.requests) == 1


async def test_a_refused_event_is_kept_and_holds_up_nothing(office, receiver):
    receiver.script(Answer(422, "unknown field"), 200, 400)
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    assert await office.settled() == ["failed", "delivered", "failed"]
    first, second, _ = await office.rows()
    assert first.error == "HTTP 422 unknown field"
    assert await office.outbox.replay(Selection(second.id)) == 0
    assert await office.outbox.replay(Selection(first.id)) == 1
    assert await office.settled() == ["delivered", "delivered", "failed"]
    assert receiver.accepted[-1].id == first.event_id


async def test_an_endpoint_that_is_gone_is_left_alone_until_a_replay(office, receiver):
    receiver.script(410)
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    assert await office.settled() == ["failed"] * 3
    assert len(receiver.requests) == 1
    assert await office.outbox.replay() == 3
    await office.settled()
    assert receiver.types == LIFE


def test_retries_start_soon_slow_to_half_a_minute_and_last_two_days():
    assert 0.5 <= dispatcher.BACKOFF.pause(1) <= 0.6
    assert 25 <= dispatcher.BACKOFF.pause(6000) <= 30
    assert 600 <= dispatcher.THROTTLED_BACKOFF.pause(300) <= 720
    assert table.PATIENCE == 2 * 86400


async def test_an_expired_backlog_fails_together(office, receiver, quick_retries, monkeypatch):
    receiver.respond = lambda _: 503
    office.configure(webhook(receiver.url))
    with monkeypatch.context() as patch:
        patch.setattr(table, "PATIENCE", 0)
        await office.emit(*map(event, LIFE))
    office.start(webhook(receiver.url))
    assert await office.settled() == ["failed"] * 3
    assert len(receiver.requests) == dispatcher.FEWEST_ATTEMPTS
    receiver.respond = None
    await office.outbox.replay()
    await office.settled()
    assert receiver.types == LIFE


async def test_a_corrected_secret_is_tried_at_once(office, receiver, slow_retries):
    office.start(webhook(receiver.url, secret=OTHER_SECRET))
    await office.emit(event())
    assert (await office.attempted()).error.startswith("HTTP 401")
    office.configure(webhook(receiver.url))
    assert await office.settled() == ["delivered"]


async def test_only_a_replay_follows_a_notifier_to_its_new_url(office, receiver, slow_retries):
    office.start(webhook(f"http://127.0.0.1:{free_port()}/typo"))
    await office.emit(event())
    await office.attempted()
    office.configure(webhook(receiver.url))
    assert await office.settled() == ["failed"]
    assert receiver.requests == []
    assert await office.outbox.replay() == 1
    assert await office.settled() == ["delivered"]


async def test_a_full_disk_causes_no_repeats(office, receiver, monkeypatch):
    note, failures = table.note_attempt, iter(range(3))

    def note_or_fail(*args):
        if next(failures, None) is not None:
            raise sqlite3.OperationalError("database or disk is full")
        note(*args)

    monkeypatch.setattr(table, "note_attempt", note_or_fail)
    monkeypatch.setattr(dispatcher, "_DATABASE_PAUSE", 0.01)
    office.start(webhook(receiver.url))
    await office.emit(*map(event, LIFE))
    await office.settled()
    assert receiver.types == LIFE


async def test_a_damaged_row_stops_no_other(office, receiver):
    office.configure(webhook(receiver.url))
    await office.emit(event(), event())
    damage = "UPDATE deliveries SET document = '{' WHERE id = 1"
    await office.database.call(lambda db: db.execute(damage).rowcount)
    assert await office.outbox.flush(60) == 0
    assert await office.settled() == ["failed", "delivered"]


async def test_flush_retries_and_counts_what_remains(office, receiver, monkeypatch):
    monkeypatch.setattr(dispatcher, "BACKOFF", Backoff(0.01, 3000, factor=1e6))
    receiver.script(503)
    office.configure(webhook(receiver.url), webhook(f"http://127.0.0.1:{free_port()}/hook"))
    await office.emit(*map(event, LIFE))
    assert await office.outbox.flush(500) == 3
    assert receiver.types == LIFE


async def test_flush_leaves_a_hanging_request_pending(office, receiver):
    receiver.script(HANG)
    office.configure(webhook(receiver.url))
    await office.emit(event())
    tasks = asyncio.all_tasks()
    assert await office.outbox.flush(0.2) == 1
    assert asyncio.all_tasks() == tasks


async def test_no_secret_is_stored_logged_or_sent(office, receiver, tmp_path):
    redact.register("maven-password")
    path = "/services/T0/hidden-part-of-url"
    receiver.script(Answer(400, f"Cannot POST {path}, nor hidden-part-of-url"))
    with capture_logs() as logs:
        office.start(webhook(receiver.origin + path))
        await office.emit(event("run.failed", error="bad maven-password", subject="caf\udce9"))
        await office.settled()
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir()).decode("latin-1")
    everything = f"{logs} {stored} {receiver.requests[0].body}"
    assert "Cannot POST" in everything
    for secret in ("hidden-part", "maven-password", SECRET[6:]):
        assert secret not in everything
    assert receiver.requests[0].json["data"]["subject"] == "caf?"


async def test_a_private_authority_is_trusted_only_when_named(office, tmp_path, slow_retries):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver(tls=tls) as receiver:
        office.start(webhook(receiver.url))
        await office.emit(event())
        assert "certificate" in (await office.attempted()).error.lower()
        office.configure(webhook(receiver.url, ca_file=tmp_path / "ca.pem"))
        assert await office.settled() == ["delivered"]


async def test_listing_counting_and_pruning(office, receiver, slow_retries):
    receiver.script(400, 200, 200, 200, 503)
    office.configure(webhook(receiver.url))
    await office.emit(*(event(id=number) for number in range(1, 6)))
    await office.outbox.flush(500)
    call = office.database.call
    assert await call(table.counts) == {"pending": 1, "failed": 1}
    [row] = await office.rows(run_id=5, state="pending")
    assert json.loads(json.dumps(asdict(row)))["due"] > row.created
    assert [row.run_id for row in await office.rows(state="delivered", limit=2)] == [3, 4]
    assert await call(table.prune, keep=1, max_age=time.time()) == 2
    assert [row.run_id for row in await office.rows()] == [1, 4, 5]
    await call(table.prune, keep=100, max_age=0)
    assert [row.state for row in await office.rows()] == ["pending"]
