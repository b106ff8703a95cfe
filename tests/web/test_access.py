import base64
import re
import time

import pytest
from aiohttp import web
from pydantic import SecretStr
from yarl import URL

from agent import redact
from agent.config.root import Server
from agent.errors import ConfigError
from agent.plan.configuration import load_config
from agent.web.access import has_bearer_token, reading_is_open
from agent.web.server import ROUTES
from tests.support.machine import write
from tests.support.project import CONFIG
from tests.web.conftest import BEARER, READ_TOKEN, TOKEN

PROXIED = 'public_url = "https://ci.example.org"'
READER = {"Authorization": f"Bearer {READ_TOKEN}"}
READS = ["/", "/runs", "/metrics", "/maven/", "/badge/tiny/default.svg", "/api/runs", "/api/status"]
POSTS = ["/api/projects/tiny/trigger", "/api/runs/1/cancel", "/api/pause", "/api/deliveries/replay"]


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("settings", "is_open"),
    [
        ({}, True),
        ({"read_token": READ_TOKEN}, False),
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


async def test_the_read_token_reads_everything_and_steers_nothing(serve):
    site = await serve(f'read_token = "{READ_TOKEN}"')
    for path in READS:
        assert await site.status("GET", path) == 401, path
        assert await site.status("GET", path, headers=READER) == 200, path
        assert await site.status("HEAD", path, headers=basic(READ_TOKEN)) == 200, path
        assert await site.status("GET", path, headers=BEARER) == 200, path
    posts = {route.path for route in ROUTES if route.method == "POST"}
    for route in posts - {"/sign-in", "/sign-out", "/hooks/{project}"}:
        path = re.sub(r"\{id.*\}", "1", route).replace("{project}", "tiny")
        assert await site.status("POST", path, headers=basic(READ_TOKEN)) == 401, path
        refusal = await site.ask("POST", path, headers=READER)
        assert refusal.status == 401, path
        assert b"read_token can only read" in refusal.body
    assert not site.engine.dispatcher.paused and not site.engine.dispatcher.runs
    assert redact.mask(f"sent {READ_TOKEN}") == "sent ***"


async def test_a_new_read_token_signs_out_only_the_readers(serve):
    site = await serve(f'read_token = "{READ_TOKEN}"')

    async def session(headers):
        (cookie,) = (await site.ask("POST", "/sign-in", headers=headers)).cookies.values()
        return {"Cookie": f"{cookie.key}={cookie.value}"}

    reader, owner = await session(READER), await session(BEARER)
    assert await site.status("GET", "/", headers=reader) == 200
    server = site.engine.config.server.model_copy(update={"read_token": SecretStr("another one")})
    await site.engine.configure(site.engine.config.model_copy(update={"server": server}))
    assert await site.status("GET", "/", headers=reader) == 401
    assert await site.status("GET", "/", headers=READER) == 401
    assert await site.status("GET", "/", headers=owner) == 200


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (f'token = " {READ_TOKEN}"', "equals token, so it could do more than read"),
        (f'worker_token = "{READ_TOKEN}"', "equals worker_token, so it could do more than read"),
        ("public = true", "protects nothing"),
        ("", "equals the token in .*state/token"),
    ],
)
def test_a_read_token_that_would_not_only_read_is_refused(tmp_path, other, complaint):
    server = f'read_token = "{READ_TOKEN}"\n{other}'
    text = CONFIG.format(top="", port=0, server=server, limits="", source="source", project="")
    write(tmp_path, {"agent.toml": text, "state/token": f"{READ_TOKEN}\n"})
    with pytest.raises(ConfigError, match=complaint) as refusal:
        load_config(tmp_path / "agent.toml")
    assert READ_TOKEN not in str(refusal.value)
