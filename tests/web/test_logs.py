import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.web import logs
from tests.support.machine import write

HARMLESS = [
    b"[3/9] Building CXX object error.cc.o",
    b"clang -Werror -Wno-error=unused -c src/error:1.c",
    b"-- Performing Test HAVE_strerror: Success",
    b"fatal: not a git repository (or any of the parent directories): .git",
    b"a.c:1:2: warning: unused variable 'error' \xff",
    b"",
]
ERRORS = [
    b"a.c:1:2: error: expected ';'",
    b"\x1b[1ma.c:1:2: \x1b[0m\x1b[0;1;31merror: \x1b[0mexpected ';'",
    b"error[E0425]: cannot find value",
    b"FAILED: libx.so",
    b"CMake Error at CMakeLists.txt:3 (project):",
    b"a.o: undefined reference to `f'",
]


@given(st.lists(st.sampled_from(HARMLESS)), st.lists(st.sampled_from(ERRORS)), st.integers(80, 300))
def test_the_first_error_is_found_wherever_the_chunks_end(tmp_path, before, errors, chunk):
    head = b"".join(line + b"\n" for line in before)
    write(tmp_path, {"log": head + b"\n".join(errors)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_CHUNK", chunk)
        assert logs.first_error(tmp_path / "log") == (len(head) if errors else None)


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
