"""nginx, SeaweedFS and Gitea, with Maven and Ivy as the judges."""

import asyncio
import base64
import random
import tracemalloc

import pytest
import trustme

from agent.errors import PublishError
from agent.publish.folder import FolderRepository
from agent.publish.http import HttpStore
from agent.publish.targets import check_target, publish_to
from tests.publish.samples import (
    DEMO,
    SNAPSHOT,
    assert_sound,
    contents,
    current,
    listed,
    publish_history,
    sample,
    stamp,
    target,
)
from tests.publish.wires import relay
from tests.support import servers
from tests.support.consumers import resolve_with_ivy, resolve_with_maven
from tests.support.servers import fetch

BIG = random.Random(1).randbytes(1 << 20) * 24


def login(server):
    return {"username": server.username, "password": server.password}


def assert_resolves(resolve, work, url):
    assert resolve(work, url, f"com.example:demo:{SNAPSHOT}").read_bytes() == b"second"
    assert resolve(work, url, "com.example:demo:[1.0,1.0.99)").read_bytes() == b"ten"


@pytest.fixture
def nginx():
    with servers.nginx() as server:
        yield server


@pytest.mark.heavy
async def test_ivy_resolves_from_nginx(nginx, tmp_path):
    await publish_history(target(nginx.url, **login(nginx)), tmp_path)
    assert_sound(contents(nginx.root))
    assert_resolves(resolve_with_ivy, tmp_path, nginx.url)


@pytest.mark.heavy
async def test_maven_resolves_from_nginx(nginx, tmp_path):
    await publish_history(target(nginx.url, **login(nginx)), tmp_path)
    assert_resolves(resolve_with_maven, tmp_path, nginx.url)


@pytest.mark.heavy
async def test_maven_resolves_from_a_pruned_folder(tmp_path):
    root = tmp_path / "repository"
    await publish_history(target(root), tmp_path)
    await FolderRepository(root).prune(1, None, None)
    assert_resolves(resolve_with_maven, tmp_path, root.as_uri())


@pytest.mark.heavy
async def test_the_judge_notices_a_wrong_checksum(tmp_path):
    root = tmp_path / "repository"
    await publish_to(target(root), [sample(tmp_path)])
    (root / DEMO / "1.0/demo-1.0.aar").write_bytes(b"damaged")
    with pytest.raises(AssertionError, match="Checksum validation failed"):
        resolve_with_maven(tmp_path, root.as_uri(), "com.example:demo:1.0")


async def test_an_upload_that_is_cut_off_is_repeated_and_streams(nginx, tmp_path):
    publication = sample(tmp_path, content=BIG)
    await check_target(target(nginx.url))  # imports the client before memory is traced
    async with relay(nginx.port, cut_after=2 << 20, cuts=3) as wire:
        tracemalloc.start()
        try:
            await publish_to(target(wire.url, **login(nginx)), [publication])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    files = contents(nginx.root)
    assert wire.cuts == 3 and files[f"{DEMO}/1.0/demo-1.0.aar"] == BIG
    assert peak < len(BIG) / 2
    assert_sound(files)


async def test_a_publication_that_never_gets_through_is_not_announced(nginx, tmp_path):
    await publish_to(
        target(nginx.url, **login(nginx)), [sample(tmp_path, SNAPSHOT, b"1", stamp(1))]
    )
    before, publication = contents(nginx.root), sample(tmp_path, SNAPSHOT, BIG, stamp(2))
    async with relay(nginx.port, cut_after=1 << 20, cuts=99) as wire:
        with pytest.raises(PublishError, match=r"failed 2 times at writing demo-1\.1-.*-2\.aar"):
            await publish_to(target(wire.url, attempts=2, **login(nginx)), [publication])
    assert contents(nginx.root) == before
    await publish_to(target(nginx.url, **login(nginx)), [publication])
    assert current(contents(nginx.root)) == BIG


async def test_concurrent_runs_lose_no_version(nginx, tmp_path):
    to, versions = target(nginx.url, **login(nginx)), [f"1.{n}" for n in range(6)]
    await asyncio.gather(*(publish_to(to, [sample(tmp_path, version)]) for version in versions))
    assert listed(contents(nginx.root)) == versions
    assert_sound(contents(nginx.root))


async def test_nginx_refusals_name_the_fix(tmp_path):
    with servers.nginx(max_body="1m") as nginx:
        wrong = target(nginx.url, username="ci", password="not-the-password")
        with pytest.raises(
            PublishError, match=r"401 Unauthorized when writing .* Check `username`"
        ):
            await publish_to(wrong, [sample(tmp_path, content=BIG[:900_000])])
        with pytest.raises(PublishError, match=r"413 .* Raise the upload limit"):
            await publish_to(target(nginx.url, **login(nginx)), [sample(tmp_path, content=BIG)])
        assert contents(nginx.root) == {}


@pytest.fixture
def private(tmp_path):
    """nginx under a private CA, whose certificate is ca.pem."""
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with servers.nginx(certificate=tmp_path / "server.pem") as server:
        yield server


async def test_a_private_ca(private, tmp_path):
    with pytest.raises(PublishError, match=r"certificate is not trusted .* set `ca_file`"):
        await check_target(target(private.url))
    with pytest.raises(PublishError, match="no PEM certificate"):
        await check_target(target(private.url, ca_file=__file__))
    to = target(private.url, ca_file=tmp_path / "ca.pem", **login(private))
    assert await publish_to(to, [sample(tmp_path)]) == "published"
    assert listed(contents(private.root)) == ["1.0"]


async def test_https_through_a_proxy_that_wants_a_password(private, tmp_path, monkeypatch):
    to = target(private.url, ca_file=tmp_path / "ca.pem", **login(private))
    async with relay(private.port, proxy=True) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:proxy-password@"))
        await publish_to(to, [sample(tmp_path)])
        head, tunnels = proxy.heads[0], len(proxy.heads)
        assert head.startswith(f"CONNECT 127.0.0.1:{private.port} ")
        assert (
            f"Proxy-Authorization: Basic {base64.b64encode(b'me:proxy-password').decode()}" in head
        )
        monkeypatch.setenv("no_proxy", "example.org,127.0.0.1")
        await publish_to(to, [sample(tmp_path, "2.0")])
        assert len(proxy.heads) == tunnels
    assert listed(contents(private.root)) == ["1.0", "2.0"]


async def test_http_through_a_proxy(nginx, tmp_path, monkeypatch):
    async with relay(nginx.port, proxy=True) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        await publish_to(target(nginx.url, **login(nginx)), [sample(tmp_path)])
    assert proxy.heads[0].startswith(f"GET {nginx.url}/{DEMO}/")
    assert_sound(contents(nginx.root))


@pytest.mark.heavy
async def test_gitea(tmp_path):
    with servers.gitea() as gitea:
        with pytest.raises(PublishError, match="401"):
            await check_target(target(gitea.maven_url, username="ci", password="wrong-password"))
        to = target(gitea.maven_url, token=gitea.token)
        assert "reachable" in await check_target(to)
        await publish_history(to, tmp_path)
        assert_resolves(resolve_with_maven, tmp_path, gitea.maven_url)
        async with relay(gitea.port, cut_after=2 << 20, cuts=2) as wire:
            url = gitea.maven_url.replace(gitea.url, wire.url)
            await publish_to(target(url, **login(gitea)), [sample(tmp_path, "2.0", BIG)])
        assert wire.cuts == 2
        assert fetch(f"{gitea.maven_url}/{DEMO}/2.0/demo-2.0.aar") == (200, BIG)


@pytest.mark.heavy
class TestS3:
    @pytest.fixture(scope="class")
    @staticmethod
    def seaweed():
        with servers.seaweedfs() as server:
            yield server

    @pytest.fixture
    def bucket(self, seaweed):
        def make(prefix, **keys):
            known = ("endpoint", "access_key_id", "secret_access_key")
            keys = {key: getattr(seaweed, key) for key in known} | keys
            return target(f"s3://{keys.pop('bucket', seaweed.bucket)}/{prefix}", **keys)

        return make

    async def test_maven_resolves(self, seaweed, bucket, tmp_path):
        assert "reachable" in await check_target(bucket("a/b"))
        await publish_history(bucket("a/b"), tmp_path)
        assert_resolves(resolve_with_maven, tmp_path, f"{seaweed.endpoint}/maven/a/b")

    async def test_a_cut_upload(self, seaweed, bucket, tmp_path):
        async with relay(seaweed.port, cut_after=2 << 20, cuts=2) as wire:
            await publish_to(bucket("cut", endpoint=wire.url), [sample(tmp_path, "1.0+5", BIG)])
        assert wire.cuts == 2
        assert fetch(f"{seaweed.endpoint}/maven/cut/{DEMO}/1.0%2B5/demo-1.0%2B5.aar") == (200, BIG)

    @pytest.mark.parametrize("moment", ["demo-1.0.aar", "maven-metadata.xml"])
    async def test_conditions_catch_a_writer_between_our_look_and_our_write(
        self, seaweed, bucket, tmp_path, monkeypatch, moment
    ):
        prefix, put, pending = f"race-{moment}", HttpStore.put, [True]
        rival = sample(tmp_path, "1.0" if moment.endswith("aar") else "2.0", b"theirs")
        await publish_to(bucket(prefix), [sample(tmp_path, "0.9")])

        async def late_put(store, path, *args):
            if path.endswith(moment) and pending and pending.pop():
                # Another spelling of the URL, so that it shares no lock with us.
                await publish_to(bucket(f"/{prefix}"), [rival])
            return await put(store, path, *args)

        monkeypatch.setattr(HttpStore, "put", late_put)
        base = f"{seaweed.endpoint}/maven/{prefix}"
        if moment.endswith("aar"):
            with pytest.raises(PublishError, match="never overwritten"):
                await publish_to(bucket(prefix), [sample(tmp_path)])
            assert fetch(f"{base}/{DEMO}/1.0/demo-1.0.aar")[1] == b"theirs"
        else:
            await publish_to(bucket(prefix), [sample(tmp_path)])
            path = f"{DEMO}/maven-metadata.xml"
            assert listed({path: fetch(f"{base}/{path}")[1]}) == ["0.9", "1.0", "2.0"]

    async def test_refusals(self, bucket):
        with pytest.raises(PublishError, match=r"SignatureDoesNotMatch.* Check the keys") as caught:
            await check_target(bucket("x", secret_access_key="wrong-key"))
        assert "X-Amz" not in str(caught.value)
        with pytest.raises(PublishError, match=r"NoSuchBucket.* Create the bucket"):
            await check_target(bucket("x", bucket="absent"))
