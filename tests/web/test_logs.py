import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.web import search
from tests.support.machine import write


@given(st.lists(st.sampled_from([b"a", b"Ab", b"C", b"\n", b"\xff"])), st.integers(4, 30))
def test_a_search_finds_the_same_lines_wherever_the_chunks_end(tmp_path, pieces, chunk):
    text = b"".join(pieces)
    write(tmp_path, {"log": text})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_CHUNK", chunk)
        offsets = search.search(tmp_path / "log", "aBc", 0).offsets
    expected = {text.count(b"\n", 0, each.start()) for each in re.finditer(b"AbC", text)}
    assert {text.count(b"\n", 0, offset) for offset in offsets} == expected
    assert all(text.startswith(b"AbC", offset) for offset in offsets)


async def test_a_search_ignores_colours_and_comes_in_pages(site):
    site.remember(1)
    line = b"a.c: \x1b[31merror\x1b[0m\n"
    write(site.project.state, {"runs/1/x86_64.1.log": line * 1001})
    path = "/api/runs/1/logs/x86_64/search?text=C:+error"
    first = await site.get(path)
    assert first["offsets"] == list(range(0, 1000 * len(line), len(line)))
    last = await site.get(f"{path}&offset={first['next']}")
    assert last == {"offsets": [1000 * len(line)], "next": None}
    assert await site.status("GET", "/api/runs/1/logs/x86_64/search?text=") == 400


async def test_every_steps_log_is_listed_and_an_old_one_has_its_first_error(site):
    site.remember(1, variant='a"b')
    names = ["x86_64", "dependencies", "resources", "aidl", "kotlin", "java", "java-desktop"]
    old = {f"runs/1/{name}.1.log": "fine\nA.java:1: error: no\n" for name in [*names, "smoke"]}
    write(site.project.state, old)
    assert [log["name"] for log in await site.get("/api/runs/1/logs")] == [*names, "smoke"]
    assert await site.get("/api/runs/1/logs/java/first-error") == {"attempt": 1, "offset": 5}
    headers = (await site.ask("GET", "/api/runs/1/logs/java?download=true")).headers
    assert headers["Content-Disposition"].endswith('="tiny-a_b-run1-java-attempt1.log"')


async def test_any_part_of_a_log_can_be_read(site):
    site.remember(1)
    text = b"<b>\xff\n" + b"0123456789" * 60_000
    write(site.project.state, {"runs/1/x86_64.2.log": "older", "runs/1/x86_64.10.log": text})
    for query, expected in {
        "": text,
        "follow=true": text,
        "offset=5&limit=3": b"012",
        "offset=-2": b"89",
        "offset=-9000000&limit=3": b"<b>",
        "offset=9000000": b"",
        "attempt=2": b"older",
    }.items():
        response = await site.ask("GET", f"/api/runs/1/logs/x86_64?{query}")
        assert (response.body, response.content_type) == (expected, "text/plain"), query
        assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert await site.status("GET", "/api/runs/1/logs/x86_64?attempt=3") == 404
    assert [log["attempt"] for log in await site.get("/api/runs/1/logs")] == [2, 10]


async def test_a_log_is_followed_from_before_its_start_to_its_end(site):
    site.project.hook("echo early; gate more; echo late")
    await site.post("/api/pause")
    path = f"/api/runs/{await site.trigger()}/logs/x86_64"
    assert await site.get(path) == ""
    async with site.http.get(f"{path}?follow=true") as stream:
        await site.post("/api/resume")
        head = await stream.content.readuntil(b"early\n")
        site.project.release("more")
        assert (head + await stream.read()).decode() == await site.get(path)
    assert "late" in await site.get(path)
