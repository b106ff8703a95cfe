import asyncio
import hashlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agent.model import Event, State
from agent.web.events import Broadcast
from tests.support.machine import until
from tests.web.conftest import BEARER


async def events_until(stream, last):
    seen = []
    while not seen or seen[-1]["type"] != last:
        frame = (await stream.content.readuntil(b"\n\n")).decode()
        if frame.startswith("event: "):
            seen.append(json.loads(frame.partition("data: ")[2]))
            assert frame.startswith(f"event: {seen[-1]['type']}\n")
    return seen


async def test_a_run_from_trigger_to_download_with_its_events_and_metrics(site):
    site.project.hook("if first try; then echo 'Connection reset'; exit 1; fi")
    async with site.http.get("/api/events") as stream:
        run = await site.ended(await site.trigger())
        events = await events_until(stream, "run.succeeded")
    assert [e["type"] for e in events] == [
        "run.queued",
        "run.started",
        "abi.retrying",
        "run.succeeded",
    ]
    assert events[-1]["data"]["artifact"] == run["artifact"]
    assert run == json.loads(json.dumps((await site.engine.journal.record(1)).run.to_json()))

    path = Path(run["artifact"]["path"]).relative_to(site.project.state)
    download = await site.ask("GET", f"/{path}")
    assert hashlib.sha256(download.body).hexdigest() == run["artifact"]["sha256"]
    assert (await site.ask("GET", f"/{path}", headers={"Range": "bytes=0-1"})).body == b"PK"
    assert "Connection reset" in await site.get("/api/runs/1/logs/x86_64?attempt=1")
    assert "Connection reset" not in await site.get("/api/runs/1/logs/x86_64")

    assert (await site.ended(await site.trigger()))["abis"]["x86_64"]["cached"]
    await site.post("/api/pause")
    await site.trigger()
    families = text_string_to_metric_families(await site.get("/metrics"))
    samples = {
        (sample.name.removeprefix("aar_agent_"), sample.labels.get("state")): sample.value
        for family in families
        for sample in family.samples
    }
    expected = {
        ("queue_runs", "queued"): 1,
        ("runs_total", "succeeded"): 2,
        ("retries_total", None): 1,
        ("cache_hits_total", None): 1,
        ("cache_misses_total", None): 1,
        ("run_duration_seconds_count", None): 2,
        ("abi_duration_seconds_count", None): 1,
        ("outbox_deliveries", "pending"): 0,
        ("paused", None): 1,
    }
    assert {key: samples[key] for key in expected} == expected
    assert 0 < samples["disk_free_bytes", None] <= samples["disk_size_bytes", None]


async def test_runs_are_paged_and_filtered(site):
    for number in range(1, 8):
        ref = "refs/heads/main" if number % 2 else "refs/tags/v1"
        site.remember(number, ref, State.FAILED if number == 3 else State.SUCCEEDED)

    async def pages(query):
        response = await site.ask("GET", query)
        following = response.links.get("next")
        rest = await pages(following["url"].relative()) if following else []
        return [[run["id"] for run in await response.json()], *rest]

    assert await pages("/api/runs?limit=3") == [[7, 6, 5], [4, 3, 2], [1]]
    assert await pages("/api/runs?ref=main&limit=2") == [[7, 5], [3, 1]]
    assert await pages("/api/runs?ref=v1&before=6") == [[4, 2]]
    assert await pages("/api/runs?state=failed&project=tiny&variant=default") == [[3]]
    assert await pages("/api/runs?project=other") == [[]]


async def test_mistakes_are_named(site):
    site.remember(1)
    trigger = "/api/projects/tiny/trigger"
    for path, body, status, words in [
        ("/api/runs?limit=0", None, 400, "limit: Input should be greater"),
        ("/api/runs?state=done", None, 400, "'succeeded'"),
        (f"/api/runs?before={10**30}", None, 400, "before"),
        ("/api/runs?projet=tiny", None, 400, "no parameter 'projet'. Known here: project"),
        ("/api/runs/9", None, 404, "There is no run 9"),
        (f"/api/runs/{10**30}", None, 404, "nothing at this address"),
        ("/api/runs/1/logs/mips", None, 404, "Choose from: x86_64"),
        ("/api/runs/1/refused.aar", None, 404, "No refused AAR"),
        ("/badge/tiny/huge.svg", None, 404, "Choose from: default"),
        ("/api/projects/other/trigger", "", 404, "Choose from: tiny"),
        (trigger, "{", 400, "not JSON"),
        (trigger, "[]", 400, "JSON object"),
        (trigger, " " * 70_000, 413, "too large"),
        (trigger, '{"variant": "huge"}', 400, "no variant 'huge'"),
        (trigger, '{"ref": "--help"}', 400, "no branch or tag"),
        (trigger, '{"ref": "\\ud800"}', 400, "ref"),
        ("/api/runs/1/cancel", "", 409, "already succeeded"),
        ("/api/runs/1/republish", "", 400, "has not ended with an AAR"),
    ]:
        method = "GET" if body is None else "POST"
        response = await site.ask(method, path, data=body, headers=BEARER)
        assert response.status == status and words in (await response.json())["error"], path
    assert not site.engine.dispatcher.runs


async def test_cancel_is_safe_to_repeat(site):
    site.project.hook("gate never")
    run_id = await site.trigger()
    await until(lambda: site.project.builds)
    for _ in range(2):
        await site.post(f"/api/runs/{run_id}/cancel")
        assert (await site.ended(run_id))["state"] == "cancelled"


async def test_health_and_status_name_what_is_wrong(serve):
    site = await serve(limits='min_free_disk = "900000GB"')
    assert await site.get("/healthz") == {"ok": True, "dead": []}
    site.casualties.append("watcher of tiny")
    site.engine.problems["source", "tiny"] = "It is gone."
    response = await site.ask("GET", "/healthz")
    assert (response.status, (await response.json())["dead"]) == (503, ["watcher of tiny"])
    problems = (await site.get("/api/status"))["problems"]
    assert [problem["kind"] for problem in problems] == ["source", "service", "disk"]
    page = await site.get("/")
    assert "The source cannot be read: tiny" in page and "Low on disk space" in page


async def test_a_badge_shows_the_main_branchs_last_outcome(site):
    async def badge(query=""):
        return ElementTree.fromstring(await site.get(f"/badge/tiny/default.svg{query}"))[0].text

    assert await badge() == "tiny: unknown"
    site.remember(1)
    site.remember(2, "refs/heads/topic", State.FAILED)
    site.remember(3, state=State.CANCELLED)
    await site.engine.journal.flush()
    assert await badge("?cache=1") == "tiny: passing"
    assert await badge("?ref=topic") == "tiny: failing"


async def test_updates_are_sent_only_to_those_who_ask(site):
    async with (
        site.http.get("/api/events") as plain,
        site.http.get("/api/events?updates=true&run=2") as narrow,
    ):
        site.remember(1), site.remember(2)
        assert [e["data"]["id"] for e in await events_until(narrow, "run.updated")] == [2]
        site.engine.journal.announce(Event("source.failed", "tiny"))
        assert len(await events_until(plain, "source.failed")) == 1


@pytest.mark.parametrize("vanishes", [False, True])
async def test_a_client_that_stalls_or_vanishes_is_dropped(site, vanishes):
    owners = (getattr(each, "__self__", None) for each in site.engine.journal.listeners)
    (broadcast,) = (owner for owner in owners if isinstance(owner, Broadcast))
    reader, writer = await asyncio.open_connection(*site.url.removeprefix("http://").split(":"))
    writer.write(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await reader.readuntil(b"retry")
    assert len(broadcast.clients) == 1
    if vanishes:
        writer.transport.abort()

    def flooded():
        for _ in range(1 if vanishes else 300):
            broadcast.on_event(Event("source.failed", "tiny", detail={"error": "x" * 8000}))
        return not broadcast.clients

    await until(flooded)
    writer.close()
    assert await site.status("GET", "/healthz") == 200


def test_the_template_library_waits_for_its_first_use():
    probe = "import sys, agent.daemon.daemon; print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"
