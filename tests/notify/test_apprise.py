import json
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from agent.config.notify import Notifier
from agent.notify.exchange import Verdict
from tests.notify.samples import BASE_URL, COMPILE_ERROR, event, notice
from tests.support.machine import free_port, need, until
from tests.support.receiver import DROP, Receiver


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [(200, Verdict.DELIVERED), (403, Verdict.REFUSED), (503, Verdict.RETRY), (DROP, Verdict.RETRY)],
)
async def test_a_refusal_is_told_from_an_outage(sender, answer, verdict):
    with Receiver(secret=None, respond=lambda _: answer) as service:
        url = f"{service.origin.replace('http', 'json')}/hidden"
        outcome = await sender.send(notice(Notifier(kind="apprise", url=url), event()))
    assert outcome.verdict is verdict
    assert service.requests[0].json["title"] == "demo: run 7 succeeded"
    assert "hidden" not in outcome.detail


async def test_an_unknown_service_is_refused(sender):
    outcome = await sender.send(notice(Notifier(kind="apprise", url="nosuch://x"), event()))
    assert outcome.verdict is Verdict.REFUSED
    assert "does not understand `url`" in outcome.detail


@pytest.mark.heavy
async def test_a_real_ntfy_gets_what_was_sent_while_it_was_down(office, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    argv = [need("ntfy"), "serve", "--listen-http", address, "--web-root", "disable"]

    def messages():
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/aar/json?poll=1") as got:
            found = [json.loads(line) for line in got]
            return len(found) == 2 and found

    office.start(Notifier(kind="apprise", url=f"ntfy://{address}/aar?mode=private"))
    await office.emit(event("run.failed"), event(id=8, recovered=True))
    assert (await office.attempted()).state == "pending"
    with subprocess.Popen(argv, cwd=tmp_path) as server:
        try:
            assert await office.settled() == ["delivered"] * 2
            failure, recovery = await until(messages)
        finally:
            server.terminate()
    assert (failure["title"], recovery["title"]) == ("demo: run 7 failed", "demo: run 8 recovered")
    assert COMPILE_ERROR in failure["message"]
    assert "com.example:demo:1.0.0-SNAPSHOT" in recovery["message"]
    assert recovery["message"].endswith(f"{BASE_URL}/runs/8")
