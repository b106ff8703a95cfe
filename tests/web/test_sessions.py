"""The end of a session, and the daemon's own address when `public_url` has a path."""

import sqlite3
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from agent.runs import journal
from agent.store import notes
from agent.web import sessions
from agent.web.server import serving
from tests.web.conftest import BEARER
from tests.web.test_access import PROXIED

BROWSER = {"User-Agent": "Mozilla/5.0", "Accept": "text/html"}


async def sign_in(site, headers=None):
    answer = await site.ask("POST", "/sign-in", headers=BEARER | (headers or {}))
    cookie = answer.cookies["aar-agent-0"]
    return {"Cookie": f"{cookie.key}={cookie.value}"}


async def reads(site, session):
    return await site.status("GET", "/api/runs", headers=session) == 200


@asynccontextmanager
async def restarted(site):
    """Another server, which knows only what the database holds."""
    await site.engine.journal.flush()
    async with serving(site) as url, aiohttp.ClientSession(url) as site.http:
        yield


async def test_signing_out_ends_that_session_for_good_and_no_other(serve):
    site = await serve(PROXIED)
    copied, other = await sign_in(site), await sign_in(site)
    assert await site.status("POST", "/sign-out", headers=copied) == 200
    assert not await reads(site, copied)
    async with restarted(site):
        assert not await reads(site, copied)
        assert await reads(site, other)
    stored = await site.engine.database.call(notes.every, "session")
    assert len(stored) == 1
    assert other["Cookie"].partition("=")[2] not in str(stored)


async def test_the_sign_out_mark_ends_the_session_at_any_request(serve):
    site = await serve(PROXIED)
    session = await sign_in(site)
    marked = {"Cookie": session["Cookie"] + "; aar-agent-0-signed-out=1"}
    assert not await reads(site, marked)
    async with restarted(site):
        assert not await reads(site, session)


async def test_signing_in_again_ends_the_earlier_session(serve):
    site = await serve(PROXIED)
    earlier = await sign_in(site)
    assert await reads(site, await sign_in(site, earlier))
    assert not await reads(site, earlier)


async def test_signing_out_cuts_off_the_sessions_streams(serve):
    site = await serve(PROXIED)
    session = await sign_in(site)
    async with site.http.get("/api/events", headers=session) as stream:
        await site.ask("POST", "/sign-out", headers=session)
        with pytest.raises(aiohttp.ClientError):
            await stream.read()


async def test_the_oldest_sessions_make_room(serve, monkeypatch):
    monkeypatch.setattr(sessions, "MOST", 2)
    site = await serve(PROXIED)
    begun = [await sign_in(site) for _ in range(3)]
    assert [await reads(site, session) for session in begun] == [False, True, True]
    assert len(await site.engine.database.call(notes.keys, "session")) == 2


async def test_on_a_full_disk_one_can_sign_in_but_a_sign_out_is_not_confirmed(serve, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    site = await serve(PROXIED)
    with monkeypatch.context() as patch:
        patch.setattr(journal, "_write", full)
        session = await sign_in(site)
        assert await reads(site, session)
        assert await site.status("POST", "/sign-out", headers=session) == 503
        assert not await reads(site, session)
    assert await site.status("POST", "/sign-out", headers=session) == 200
    assert await site.engine.database.call(notes.keys, "session") == []


async def test_a_browser_keeps_no_copy_and_no_password_that_would_outlive_a_session(serve):
    site = await serve(PROXIED)
    for path in ("/", "/api/runs", "/maven/"):
        assert (await site.ask("GET", path, headers=BEARER)).headers["Cache-Control"] == "no-store"
    refusal = await site.ask("GET", "/maven/", headers=BROWSER)
    assert refusal.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize(
    ("prefix", "path", "location"),
    [
        ("/aar", "/aar", "/"),
        ("/ci/aar/", "/ci/aar/runs?ref=a%26b", "/runs?ref=a%26b"),
        ("/büro", "/b%C3%BCro/runs/1", "/runs/1"),
        ("/aar", "/aar//other.example", "/other.example"),
        ("/aar", "/aardvark", None),
        ("/runs", "/runs", None),
        ("/runs", "/runs/runs", "/runs"),
    ],
)
async def test_the_public_path_leads_to_the_same_page_at_the_daemons_own_address(
    serve, prefix, path, location
):
    site = await serve(f'public_url = "https://ci.example.org{prefix}"')
    answer = await site.ask("GET", URL(path, encoded=True))
    assert answer.headers.get("Location") == location
    assert answer.status == (307 if location else 401)


async def test_the_form_names_the_public_address_without_its_password(serve):
    site = await serve('public_url = "https://me:hunter22@ci.example.org/aar"')
    form = (await site.ask("GET", "/", headers=BROWSER)).body.decode()
    assert 'href="https://ci.example.org/aar/"' in form
    assert "hunter22" not in form
