"""A checkout and an export hold what the commit holds, whatever has happened on this machine."""

import asyncio
import hashlib
import json
import os
import socket
from contextlib import closing

import pytest

from agent.errors import DamagedState, PackageError
from agent.package.export import Export
from agent.source.checkout import check_out
from agent.store.cache import Cache
from tests.source.test_source import checked_out, source_of
from tests.support.damage import flip_a_byte, flip_every_file
from tests.support.machine import need, write
from tests.support.project import commit, git, repository
from tests.support.receiver import Answer, Receiver

LFS = {".gitattributes": "*.bin filter=lfs -text\n"}
WEIGHTS = "weights" * 100
OID = hashlib.sha256(WEIGHTS.encode()).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {len(WEIGHTS)}\n"


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"a/x.txt": "1\n", "b/x.txt": "1\n"})


@pytest.fixture
def with_lfs(repo):
    need("git-lfs")
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit(repo, LFS | {"model.bin": WEIGHTS})
    return repo


async def exported(source, name):
    tree = await source.tree((await source.resolve(None)).id)
    return (await tree.read(name, Cache(source.mirror.path.with_name("cache")))).decode()


async def test_a_checkout_follows_attributes_that_appear_and_move(repo, tmp_path):
    async def endings():
        await checked_out(source_of(repo, tmp_path))
        return [(tmp_path / "checkout" / folder / "x.txt").read_bytes() for folder in "ab"]

    assert await endings() == [b"1\n", b"1\n"]
    commit(repo, {"a/.gitattributes": "*.txt eol=crlf\n"})
    assert await endings() == [b"1\r\n", b"1\n"]
    git(repo, "mv", "a/.gitattributes", "b")
    commit(repo, {})
    assert await endings() == [b"1\n", b"1\r\n"]


async def test_the_machines_git_preferences_change_no_content(with_lfs, tmp_path, monkeypatch):
    write(tmp_path, {"attributes": "*.txt eol=crlf\n"})
    settings = {"core.autocrlf": "true", "core.attributesFile": tmp_path / "attributes"}
    settings["lfs.fetchexclude"] = "*"
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", " ".join(f"'{k}={v}'" for k, v in settings.items()))
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    source = source_of(with_lfs, tmp_path)
    assert (await checked_out(source))["model.bin"] == WEIGHTS
    assert (tmp_path / "checkout/a/x.txt").read_bytes() == b"1\n"
    assert await exported(source, "model.bin") == WEIGHTS
    assert await exported(source, "a/x.txt") == "1\n"


def test_a_pointer_that_no_attribute_marks_is_not_packaged(tmp_path):
    export = Export(write(tmp_path, {"assets/model.bin": POINTER}))
    with pytest.raises(PackageError, match=r"assets/model\.bin is a Git LFS pointer"):
        export.folder("assets", "assets")


async def test_damaged_lfs_content_is_fetched_again(with_lfs, tmp_path):
    await checked_out(source := source_of(with_lfs, tmp_path))
    flip_every_file(tmp_path / "mirror/lfs/objects")
    assert await exported(source, "model.bin") == WEIGHTS


@pytest.mark.parametrize("where", [".lfsconfig", ".git/config"])
async def test_lfs_content_comes_from_the_server_that_the_source_names(repo, tmp_path, where):
    need("git-lfs")
    with Receiver(secret=None) as server:
        download = {"oid": OID, "size": len(WEIGHTS), "actions": {"download": {"href": server.url}}}
        kind = {"Content-Type": "application/vnd.git-lfs+json"}
        server.script(Answer(200, json.dumps({"objects": [download]}), kind), Answer(200, WEIGHTS))
        git(repo, "config", "-f", where, "lfs.url", server.url)
        commit(repo, LFS | {"model.bin": POINTER})
        assert (await checked_out(source_of(repo, tmp_path)))["model.bin"] == WEIGHTS


async def test_a_mirror_with_a_damaged_blob_is_discarded_and_fetched_again(repo, tmp_path):
    commit(repo, {"big": (big := os.urandom(50_000).hex())})
    source = source_of(repo, tmp_path)
    tree = await source.tree((await source.resolve(None)).id)
    flip_a_byte(next(tmp_path.glob("mirror/objects/pack/*.pack")))
    with pytest.raises(DamagedState):
        await check_out(source.mirror, tree.pinned, tmp_path / "checkout", pristine=False)
    tree = await source.tree(tree.pinned.commit)
    assert await tree.read("big", Cache(tmp_path / "cache")) == big.encode()


async def test_a_silent_submodule_host_holds_up_nothing_and_is_hung_up_on(repo, tmp_path):
    loop, source = asyncio.get_running_loop(), source_of(repo, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        url = f"git://127.0.0.1:{silent.getsockname()[1]}/lib"
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
        (repo / "lib").mkdir()
        commit(repo, {".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {url}\n'})
        waiting = asyncio.create_task(source.tree((await source.resolve(None)).id))
        with closing((await loop.sock_accept(silent))[0]) as connection:
            newer = commit(repo, {"more": ""})
            assert (await source.resolve(None)).id == newer
            waiting.cancel()
            while await loop.sock_recv(connection, 1000):
                pass
        await asyncio.wait([waiting])


@pytest.mark.parametrize("scheme", ["", "file://"])
async def test_lfs_content_comes_from_the_folder_that_the_source_was_cloned_from(
    with_lfs, tmp_path, scheme
):
    git(tmp_path, "clone", "-q", "--no-checkout", f"{scheme}{with_lfs}", "clone")
    assert not (tmp_path / "clone/.git/lfs/objects").exists()
    assert (await checked_out(source_of(tmp_path / "clone", tmp_path)))["model.bin"] == WEIGHTS


async def test_a_mirror_that_has_lost_a_tags_object_heals(repo, tmp_path):
    git(repo, "tag", "-m", "Release", "v1")
    await checked_out(source := source_of(repo, tmp_path))
    tag = git(repo, "rev-parse", "v1")
    (tmp_path / "mirror/objects" / tag[:2] / tag[2:]).unlink()
    commit(repo, {})
    git(repo, "tag", "-m", "Release", "v2")
    await checked_out(source)
    assert git(tmp_path / "checkout", "describe") == "v2"
    assert git(tmp_path / "mirror", "cat-file", "-t", tag) == "tag"
