"""Notices of undelivered notifications in the API, the views and the commands."""

import asyncio
import json
import shlex

import pytest
from structlog.testing import capture_logs

from agent.backoff import Backoff
from agent.model import Event, now
from agent.notify import outbox
from agent.plan.configuration import load_config
from agent.tasks import cancel_and_wait
from tests.support.machine import until
from tests.support.receiver import SECRET, Answer, Receiver
from tests.web.test_commands import say
from tests.web.test_views import MARKUP


def notifier(url, more=""):
    return f'[[project.notify]]\nurl = "{url}"\nsecret = "{SECRET}"\n{more}\n'


@pytest.fixture
def receiver():
    with Receiver(respond=lambda _: Answer(503, f"down {MARKUP}")) as receiver:
        yield receiver


@pytest.fixture
async def site(serve, receiver, monkeypatch):
    """Two events of run 1 wait for `webhook 2`, and `webhook` has refused them."""
    monkeypatch.setattr(outbox, "BACKOFF", Backoff(3000, 3000))
    with Receiver(respond=lambda _: Answer(422, "unknown field")) as refusing:
        site = await serve(project=notifier(refusing.url) + notifier(f"{receiver.url}/s3cret"))
        site.engine.serve_at(site.url)
        sending = asyncio.create_task(site.engine.outbox.run())
        run = site.remember(1, finished_at=now())
        for kind in ("run.started", "run.succeeded"):
            site.engine.journal.announce(Event(kind, "tiny", run))

        async def stuck():
            return [problem["count"] for problem in await problems(site)] == [2, 2]

        await until(stuck)
        yield site
        await cancel_and_wait([sending])


async def problems(site):
    return (await site.get("/api/status"))["problems"]


async def command(site, *args, code=0):
    with capture_logs():  # or the engine's lines would pass for the command's
        return await asyncio.to_thread(say, site.project, *args, code=code)


async def test_a_notice_has_the_project_the_cause_and_the_next_try(site):
    failed, waiting = await problems(site)
    assert (failed["kind"], failed["notifier"]) == ("deliveries", "webhook")
    assert failed["cause"] == "HTTP 422 unknown field"
    assert (waiting["kind"], waiting["notifier"]) == ("outbox", "webhook 2")
    assert waiting["project"] == "tiny"
    assert waiting["cause"] == f"HTTP 503 down {MARKUP}"
    assert waiting["next_try"] > now()
    rows = await site.get("/api/deliveries?project=tiny&notifier=webhook 2")
    assert [(row["error"], row["due"]) for row in rows] == [
        (waiting["cause"], waiting["next_try"])
    ] * 2
    for path in ("/", "/runs/1"):
        page = await site.get(path)
        assert "HTTP 503 down &lt;i x=" in page
        assert "Send now" in page
        assert "s3cret" not in page


async def test_the_commands_that_status_names_clear_its_notices(site, receiver):
    status = await command(site, "status")
    assert "problem with outbox tiny\n  2 events waiting for webhook 2: HTTP 503" in status
    assert "The next try is at " in status
    _, discard_failed, send_now, _ = (shlex.split(c)[1:] for c in status.split("`")[1::2])
    listed = await command(site, "deliveries", "--waiting")
    assert listed.count("to webhook 2 (tiny): HTTP 503") == listed.count("; next try in ") == 2

    assert "tiny, webhook 2: HTTP 503" in await command(site, *send_now, code=1)
    assert await command(site, *discard_failed) == "discarded: 2\n"
    receiver.respond = None
    assert await command(site, *send_now) == "the receiver is back; sending: 2\n"
    assert await problems(site) == []
    await until(lambda: receiver.types == ["run.started", "run.succeeded"])
    assert await command(site, *send_now) == "nothing waits for a retry\n"


async def test_discarding_takes_only_what_is_chosen(site):
    for flag, known in (("--project", "tiny"), ("--notifier", "webhook, webhook 2")):
        said = await command(site, "deliveries", "--discard", flag, "typo", code=2)
        assert f"Choose from: {known}." in said
    assert await command(site, "deliveries", "--discard", 2) == "discarded: 1\n"
    assert "is not waiting" in await command(site, "deliveries", "--discard", 2, code=2)
    answer = await command(site, "deliveries", "--discard", "--waiting", "--json")
    assert json.loads(answer) == {"discarded": 1}
    assert [problem["kind"] for problem in await problems(site)] == ["deliveries"]
    assert len(await site.get("/api/deliveries?state=discarded")) == 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--discard --replay", "Choose one"),
        ("--discard --run 1", "--run only without"),
        ("3", "An ID goes only"),
        ("--send-now --failed", "do not go with"),
    ],
)
async def test_flags_that_contradict_each_other_are_refused(serve, flags, complaint):
    assert complaint in await command(await serve(), "deliveries", *flags.split(), code=2)


async def test_removing_the_notifiers_removes_their_notices(site):
    site.project.configure(server=f'token = "{site.engine.config.server.token.get_secret_value()}"')
    await site.engine.configure(load_config(site.project.config))

    async def healthy():
        return not await problems(site)

    await until(healthy)
    assert 'outbox_deliveries{state="failed"} 0' in await site.get("/metrics")
    assert "Send again" not in await site.get("/runs/1")


@pytest.mark.parametrize("has_notifier", [False, True])
async def test_only_a_project_without_a_notifier_is_advised_to_add_one(serve, has_notifier):
    table = notifier("http://127.0.0.1:1", 'events = ["run.failed"]')
    site = await serve(project=table if has_notifier else "")
    site.engine.journal.announce(Event("run.succeeded", "tiny", site.remember(1)))
    page = await site.get("/runs/1")
    assert "Nobody was told of this run." in page
    assert ("[[project.notify]]" in page) is not has_notifier
    assert ("<code>events</code>" in page) is has_notifier
