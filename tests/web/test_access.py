import base64
import time

import pytest
from aiohttp import web
from yarl import URL

from agent.config.root import Server
from agent.web.access import has_bearer_token, reading_is_open
from tests.support.machine import write
from tests.web.conftest import BEARER, TOKEN

PROXIED = 'public_url = "https://ci.example.org"'
READS = ["/", "/runs", "/metrics", "/maven/", "/badge/tiny/default.svg", "/api/runs", "/api/status"]
POSTS = ["/api/projects/tiny/trigger", "/api/runs/1/cancel", "/api/pause", "/api/deliveries/replay"]


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("settings", "is_open"),
    [
        ({}, True),
        ({"listen": "[::1]:1"}, True),
        ({"listen": "0.0.0.0:1"}, False),
        ({"listen": "0.0.0.0:1", "public": True}, True),
        ({"public_url": "https://ci.example.org"}, False),
        ({"public_url": "https://ci.example.org", "public": True}, True),
    ],
)
def test_when_reading_needs_no_token(settings, is_open):
    assert reading_is_open(Server(**settings)) is is_open


async def test_behind_a_proxy_reading_takes_the_token(serve):
    site = await serve(PROXIED)
    wrong = [{}, basic("no"), {"Authorization": "Bearer é"}, {"Authorization": "Basic é!"}]
    for path in READS:
        assert {await site.status("GET", path, headers=given) for given in wrong} == {401}, path
        assert await site.status("GET", path, headers=BEARER) == 200, path
        assert await site.status("GET", path, headers=basic(TOKEN)) == 200, path
    assert await site.status("GET", "/api/events") == 401
    assert await site.status("GET", "/healthz") == 200
    assert (await site.ask("GET", "/maven/x")).headers["WWW-Authenticate"].startswith("Basic ")


@pytest.mark.parametrize("server", ["", "public = true"])
async def test_a_post_takes_the_bearer_token_even_where_reading_is_open(serve, server):
    site = await serve(server)
    assert {await site.status("GET", path) for path in READS} == {200}
    for headers in ({}, basic(TOKEN), {"Authorization": "Bearer "}):
        assert {await site.status("POST", path, headers=headers) for path in POSTS} == {401}
    assert not site.engine.dispatcher.paused and not site.engine.dispatcher.runs


async def test_a_session_only_reads_and_expires(serve, monkeypatch):
    site = await serve(PROXIED)
    assert await site.status("POST", "/sign-in") == 401
    (cookie,) = (await site.ask("POST", "/sign-in", headers=BEARER)).cookies.values()
    assert cookie["httponly"] and TOKEN not in cookie.value
    session = {"Cookie": f"{cookie.key}={cookie.value}"}
    assert await site.status("GET", "/api/runs", headers=session) == 200
    assert await site.status("POST", "/api/pause", headers=session) == 401
    prolonged = {"Cookie": f"{cookie.key}=9{cookie.value}"}
    assert await site.status("GET", "/api/runs", headers=prolonged) == 401
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert await site.status("GET", "/api/runs", headers=session) == 401


async def test_a_foreign_host_is_refused_on_loopback(site):
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", "["):
        refusal = await site.ask("GET", "/api/runs", headers={"Host": host})
        assert refusal.status == 403 and b"server.public_url" in refusal.body
    for host in ("localhost:9000", "[::1]:9000", "127.0.0.1"):
        assert await site.status("GET", "/api/runs", headers={"Host": host}) == 200
    assert await site.status("GET", "/healthz", headers={"Host": "other.example"}) == 200


async def test_only_our_own_pages_may_post(serve):
    site = await serve(PROXIED)
    foreign = [{"Origin": "https://other.example"}, {"Origin": "null"}]
    for headers in (*foreign, {"Sec-Fetch-Site": "same-site"}):
        assert await site.status("POST", "/api/pause", headers=BEARER | headers) == 403
    assert not site.engine.dispatcher.paused
    through_proxy = {"Origin": "https://ci.example.org", "Host": "ci.example.org"}
    for headers in (through_proxy, {"Origin": site.url}):
        assert await site.status("POST", "/api/pause", headers=BEARER | headers) == 200


async def test_a_reload_changes_the_rules_at_once(site):
    server = Server(token="a-new-token", public_url="https://ci.example.org")
    await site.engine.configure(site.engine.config.model_copy(update={"server": server}))
    assert await site.status("GET", "/api/runs", headers=BEARER) == 401
    assert await site.status("GET", "/api/runs", headers=basic("a-new-token")) == 200


async def test_nothing_outside_the_repository_is_served(site):
    state = write(site.project.state, {"private": "PRIVATE", "maven/a/.lock": "PRIVATE"})
    write(state, {"maven/a/b.pom": "<project/>"})
    (state / "maven/a/link").symlink_to(state / "private")
    (state / "maven/up").symlink_to(state)
    (state / "maven/loop").symlink_to("loop")
    paths = ["../private", "%2e%2e/private", "a/..%2f..%2fprivate", f"{state}/private", "a/.lock"]
    for path in (*paths, "a/link", "up/private", "up/", "loop", "a%00", "x" * 5000):
        response = await site.ask("GET", URL(f"/maven/{path}", encoded=True))
        assert response.status == 404 and b"PRIVATE" not in response.body, path
    assert await site.status("GET", URL("/static/..%2faccess.py", encoded=True)) == 404
    assert await site.status("PUT", "/maven/a/b.pom", headers=BEARER, data="new") == 405
    assert await site.get("/maven/a/b.pom") == "<project/>"
    listing = await site.get("/maven/a/")
    assert 'href="b.pom"' in listing and ".lock" not in listing


async def test_workers_have_rules_of_their_own(serve):
    async def hello(request):
        return web.Response(status=200 if has_bearer_token(request, "worker-token") else 418)

    workers = web.Application()
    workers.router.add_post("/hello", hello)
    site = await serve(PROXIED, workers)
    headers = {"Authorization": "Bearer worker-token", "Host": "daemon.internal"}
    assert await site.status("POST", "/worker/hello", headers=headers) == 200
    assert await site.status("POST", "/worker/hello", headers=BEARER) == 418
    assert await site.status("GET", "/api/runs", headers=basic("worker-token")) == 401
