import signal

import pytest

from agent.model import Event
from tests.support.machine import free_port
from tests.support.receiver import Receiver
from tests.web.conftest import BEARER
from tests.web.test_api import events_until
from tests.web.test_commands import say


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_session_that_began_over_https_stays_there(serve, scheme):
    site = await serve(f'public_url = "{scheme}://ci.example.org"')
    headers = BEARER | {"Origin": f"{scheme}://ci.example.org"}
    (cookie,) = (await site.ask("POST", "/sign-in", headers=headers)).cookies.values()
    assert bool(cookie["secure"]) == (scheme == "https")


async def test_a_log_that_retention_removed_is_not_shown_as_empty(site):
    site.remember(1).abis["x86_64"].attempts = 1
    assert b"Retention has removed" in (await site.ask("GET", "/api/runs/1/logs/x86_64")).body


async def test_events_can_be_narrowed_to_one_project(site):
    async with site.http.get("/api/events?project=tiny") as stream:
        for project in ("other", "tiny"):
            site.engine.journal.announce(Event("source.failed", project))
        (event,) = await events_until(stream, "source.failed")
    assert event["data"]["project"] == "tiny"


def test_logs_takes_one_run(project):
    assert "at most one run" in say(project, "logs", 1, 2, code=2)


def test_commands_reach_the_daemon_whatever_the_proxy(project, monkeypatch):
    project.configure('branches = "none"')
    with project.daemon():
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
        monkeypatch.setenv("no_proxy", "")
        assert say(project, "pause").startswith("paused")


def test_the_token_is_not_sent_to_the_port_of_a_daemon_that_died(project):
    project.configure('branches = "none"')
    with project.daemon() as daemon:
        daemon.stop(signal.SIGKILL)
    with Receiver(port=int(daemon.url.rpartition(":")[2])) as stranger:
        assert "No daemon is running" in say(project, "pause", code=2)
    assert stranger.requests == []
