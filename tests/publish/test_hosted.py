"""The ways of hosted repositories, and of servers that misbehave."""

import asyncio
import socket
import sys
import time

import pytest
from aiohttp import web

from agent.errors import PublishError
from agent.publish.targets import check_target, publish_to
from tests.publish import standins
from tests.publish.samples import (
    DEMO,
    SNAPSHOT,
    assert_sound,
    current,
    listed,
    publish_history,
    sample,
    stamp,
    target,
)
from tests.publish.standins import LOGIN, PASSWORD, serving

AAR = f"{DEMO}/1.0/demo-1.0.aar"
METADATA = f"{DEMO}/maven-metadata.xml"
HOSTS = ["Plain", "Nexus", "OldNexus", "Artifactory", "Reposilite", "GitHub", "GitLab"]


@pytest.fixture
async def server(request):
    server = getattr(standins, getattr(request, "param", "Plain"))()
    async with serving(server.handle) as server.url:
        server.target = target(server.url, **server.keys)
        yield server


def answering(method, ending, status, times=99, **options):
    left = [times]

    async def interfere(request, path):
        if request.method == method and path.endswith(ending) and left[0]:
            left[0] -= 1
            return web.Response(status=status, **options)
        return None

    return interfere


@pytest.mark.parametrize("server", HOSTS, indirect=True)
async def test_each_host(server, tmp_path):
    assert "reachable" in await check_target(server.target)
    assert server.writes == []
    await publish_history(server.target, tmp_path)
    assert_sound(server.files, kinds=("md5", "sha1"))
    assert listed(server.files) == ["1.0.9", "1.0.10", SNAPSHOT]
    assert current(server.files) == b"second"
    assert server.files[f"{DEMO}/1.0.10/demo-1.0.10.aar"] == b"ten"


@pytest.mark.parametrize("server", HOSTS, indirect=True)
async def test_every_write_arrives_but_loses_its_reply(server, tmp_path):
    async def lose_reply(request, path):
        if request.method == "PUT" and server.writes.count(path) == 1:
            body = await request.read()
            if server.put(path, body, request.headers) is None:
                server.files[path] = body
            request.transport.abort()
            return web.Response()
        return None

    server.interfere = lose_reply
    assert await publish_to(server.target, [sample(tmp_path)]) == "published"
    assert listed(server.files) == ["1.0"]
    assert_sound(server.files, kinds=("md5", "sha1"))


async def test_stopping_at_any_write_announces_nothing_early_and_is_completed(tmp_path):
    publication = sample(tmp_path, SNAPSHOT, b"new", stamp(1))
    for allowed in range(25):
        server = standins.Reposilite()

        async def stop(request, path, server=server, allowed=allowed):
            return web.Response(status=507) if len(server.writes) > allowed else None

        server.interfere = stop
        async with serving(server.handle) as url:
            try:
                await publish_to(target(url, **LOGIN), [publication])
            except PublishError:
                assert_sound(server.files, complete=False, kinds=())
            server.interfere = None
            await publish_to(target(url, **LOGIN), [publication])
        assert_sound(server.files)
        assert current(server.files) == b"new"


async def test_order_of_writes_and_a_repeat_writes_nothing(server, tmp_path):
    both = [sample(tmp_path, SNAPSHOT, b"x", stamp(1), name) for name in ("demo", "demo-desktop")]
    await publish_to(server.target, both)
    kinds = [path.rpartition(".")[2] for path in server.writes]
    kinds = [kind for kind in kinds if f".{kind}" not in standins.CHECKSUMS]
    assert kinds == ["aar", "jar", "pom"] * 2 + ["xml"] * 4
    server.requests.clear()
    assert await publish_to(server.target, both) == "already there"
    assert server.writes == []


async def test_a_conflict_in_any_file_is_found_before_the_first_write(server, tmp_path):
    server.files[f"{DEMO}/1.0/demo-1.0.pom"] = b"<project>theirs</project>"
    with pytest.raises(PublishError, match=r"different content \(demo-1\.0\.pom\)"):
        await publish_to(server.target, [sample(tmp_path)])
    assert server.writes == []


async def test_a_torn_upload_is_replaced_but_not_a_shorter_release(server, tmp_path):
    server.files[AAR] = b"the A"
    await publish_to(server.target, [sample(tmp_path, content=b"the AAR")])
    with pytest.raises(PublishError, match="never overwritten"):
        await publish_to(server.target, [sample(tmp_path, content=b"the AAR, longer")])
    assert server.files[AAR] == b"the AAR"


async def test_versions_that_others_published_stay(server, tmp_path):
    server.files[METADATA] = b"""<metadata xmlns="http://maven.apache.org/METADATA/1.1.0">
        <versioning><versions><version> 3.0 </version></versions></versioning></metadata>"""
    await publish_to(server.target, [sample(tmp_path)])
    assert listed(server.files) == ["1.0", "3.0"]
    assert b"<release>3.0</release>" in server.files[METADATA]


async def test_metadata_that_a_rival_overwrote_is_merged_again(server, tmp_path):
    async def rival(request, path):
        if path == f"{METADATA}.sha1" and server.writes.count(METADATA) == 1:
            server.files[METADATA] = server.files[METADATA].replace(b">1.0<", b">2.0<")

    server.interfere = rival
    await publish_to(server.target, [sample(tmp_path)])
    assert listed(server.files) == ["1.0", "2.0"]


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, "", "403 Forbidden when reading maven-metadata.xml"),
        (500, "", "failed 5 times at reading maven-metadata.xml: 500"),
        (200, "<metadata><vers", "is no Maven metadata"),
        (200, "<!DOCTYPE html><title>Sign in</title>", "answered with a web page"),
    ],
)
async def test_only_404_means_no_metadata_yet(server, tmp_path, status, body, message):
    server.interfere = answering("GET", METADATA, status, text=body)
    with pytest.raises(PublishError, match=message):
        await publish_to(server.target, [sample(tmp_path)])
    assert METADATA not in server.writes


async def test_retry_after_is_honoured(server, tmp_path):
    server.interfere = answering("PUT", ".aar", 429, 1, headers={"Retry-After": "0.3"})
    start = time.monotonic()
    await publish_to(server.target, [sample(tmp_path)])
    assert time.monotonic() - start >= 0.3
    assert server.files[AAR] == b"the AAR"


async def test_a_refusal_is_quoted_without_secrets_and_not_retried(server, tmp_path):
    reply = {"reason": "Version policy mismatch", "text": f"for {PASSWORD}\n{standins.ENCODED}"}
    server.interfere = answering("PUT", ".aar", 400, **reply)
    with pytest.raises(PublishError) as caught:
        await publish_to(target(server.url.replace("//", f"//ci:{PASSWORD}@")), [sample(tmp_path)])
    assert str(caught.value) == (
        f"{server.url} answered 400 Version policy mismatch (for *** ***) when writing "
        "demo-1.0.aar. Check that it takes this kind of version (`snapshots`, `releases`) and "
        "these coordinates."
    )
    assert server.writes == [AAR]


@pytest.mark.parametrize("server", ["GitHub"], indirect=True)
async def test_github_wants_lower_case(server, tmp_path):
    with pytest.raises(PublishError, match="lower-case"):
        await publish_to(server.target, [sample(tmp_path, artifact="Demo")])


async def test_a_redirected_write_is_no_success(server, tmp_path):
    server.interfere = answering("PUT", "", 303, headers={"Location": "/login?next=x"})
    with pytest.raises(PublishError, match="It redirects to /login; set `url`"):
        await publish_to(server.target, [sample(tmp_path)])


@pytest.mark.parametrize("server", ["GitLab"], indirect=True)
async def test_the_token_does_not_follow_a_redirect_to_object_storage(server, tmp_path):
    await publish_to(server.target, [sample(tmp_path)])
    seen = []

    async def storage(request):
        seen.append((request.raw_path, "Private-Token" in request.headers))
        return web.Response(body=server.files[AAR])

    async with serving(storage) as url:
        server.interfere = answering("GET", ".aar", 302, headers={"Location": f"{url}/o?s=a%2Fb"})
        assert await publish_to(server.target, [sample(tmp_path)]) == "already there"
    assert seen == [("/o?s=a%2Fb", False)]


async def test_netrc_is_not_used(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login ci password {PASSWORD}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with pytest.raises(PublishError, match="401"):
        await check_target(target(server.url))


async def test_an_upload_that_stalls_times_out(server, tmp_path):
    done = asyncio.Event()

    async def stall(request, path):
        return await done.wait() and web.Response() if request.method == "PUT" else None

    server.interfere = stall
    to = target(server.url, timeout=0.3, attempts=1, **LOGIN)
    with pytest.raises(PublishError, match="no answer in time"):
        await publish_to(to, [sample(tmp_path, content=bytes(32 << 20))])
    done.set()


async def test_cancelling_ends_the_retries(server, tmp_path):
    async def cancel(request, path):
        task.cancel()
        return web.Response(status=503)

    server.interfere = cancel
    task = asyncio.create_task(publish_to(server.target, [sample(tmp_path)]))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(server.requests) == 1


async def test_nobody_listens():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(PublishError, match="cannot connect: connection refused"):
            await check_target(target(f"http://127.0.0.1:{held.getsockname()[1]}"))


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:port", "socks5://127.0.0.1"])
async def test_a_proxy_that_cannot_be_used_is_not_bypassed(server, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(PublishError, match="the variable http_proxy is not valid"):
        await check_target(server.target)
    assert server.requests == []


async def test_a_target_takes_only_its_kind(server, tmp_path):
    assert "skipped" in await publish_to(target(server.url, releases=False), [sample(tmp_path)])
    assert server.requests == []


async def test_a_file_that_was_pruned_meanwhile(server, tmp_path):
    publication = sample(tmp_path)
    publication.files[1].path.unlink()
    with pytest.raises(PublishError, match="It may have been pruned; build again"):
        await publish_to(server.target, [publication])


async def test_s3_without_its_extra(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    to = target("s3://b", endpoint=server.url, access_key_id="id", secret_access_key="secret")
    with pytest.raises(PublishError, match=r"pip install 'aar-agent\[s3\]'"):
        await check_target(to)
