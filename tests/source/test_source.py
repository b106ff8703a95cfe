import asyncio
import os
import shutil

import pytest

from agent import files
from agent.config.project import Project
from agent.errors import SourceError, UsageError
from agent.source import progress
from agent.source.checkout import check_out
from agent.source.mirror import Mirror
from agent.source.pinning import resolve_url
from agent.source.project import Source
from agent.store.cache import Cache
from tests.support.machine import need, until, write
from tests.support.project import commit, git, repository


def source_of(location, root, **keys):
    project = Project(name="p", source=str(location), group="g", **keys)
    return Source(project, Mirror(root / "mirror"), [root / "repo" / "state"])


async def checked_out(source, ref=None, pristine=False):
    folder = source.mirror.path.with_name("checkout")
    tree = await source.tree((await source.resolve(ref)).id)
    await check_out(source.mirror, tree.pinned, folder, pristine=pristine)
    found = files.files_under(folder).items()
    return {name: path.read_text() for name, path in found if ".git" not in name}


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"a": "1", "b": "1", ".gitignore": "*.o\n"})


async def test_a_checkout_follows_the_source_and_keeps_ignored_output(repo, tmp_path):
    source, checkout = source_of(repo, tmp_path), tmp_path / "checkout"
    await checked_out(source)
    write(checkout, {"x.o": "built", "stray": "", ".git/index.lock": ""})
    untouched = (checkout / "a").stat().st_mtime_ns
    (repo / "b").unlink()
    head = commit(repo, {"c": "2"})
    assert await checked_out(source) == {"a": "1", "c": "2", "x.o": "built"}
    assert (checkout / "a").stat().st_mtime_ns == untouched
    assert git(checkout, "rev-parse", "HEAD") == head
    assert await checked_out(source, pristine=True) == {"a": "1", "c": "2"}


@pytest.mark.parametrize("damaged", ["checkout/.git/index", "checkout/.git/HEAD", "mirror/objects"])
async def test_damage_heals(repo, tmp_path, damaged):
    source = source_of(repo, tmp_path)
    await checked_out(source)
    for path in files.files_under(tmp_path / damaged).values() or [tmp_path / damaged]:
        path.unlink()
        path.write_text("garbage")
    assert await checked_out(source) == {"a": "1", "b": "1"}


async def test_saved_files_become_a_commit_and_the_repository_is_not_written(repo, tmp_path):
    source = source_of(repo, tmp_path, trigger="save")
    clean = await source.resolve(None)
    assert (clean.id, clean.revision.uncommitted) == (git(repo, "rev-parse", "HEAD"), False)
    write(repo, {"a": "2", "new é": "3", "x.o": "", "forced.o": "4", ".a.swp": "", "state/x": ""})
    (repo / "b").unlink()
    git(repo, "add", "-f", "forced.o")
    before = {name: path.read_bytes() for name, path in files.files_under(repo).items()}
    assert await checked_out(source) == {"a": "2", "new é": "3", "forced.o": "4"}
    first, again = await source.resolve(None), await source.resolve(None)
    assert (first == again, first.revision.uncommitted) == (True, True)
    assert before == {name: path.read_bytes() for name, path in files.files_under(repo).items()}


async def test_saved_trees_with_links_nested_clones_and_untrusted_modes(repo, tmp_path):
    commit(repo, {"inc/x": "1"})
    git(repo, "config", "core.fileMode", "false")
    (repo / "a").chmod(0o755)
    source = source_of(repo, tmp_path, trigger="save")
    assert not (await source.resolve(None)).revision.uncommitted
    (repo / "inc").rename(repo / "real")
    (repo / "inc").symlink_to("real")
    repository(repo / "vendored", {"v": "2"})
    assert await checked_out(source) == {"a": "1", "b": "1", "real/x": "1", "vendored/v": "2"}


async def test_a_repository_that_lost_its_git_folder_is_not_built(repo, tmp_path):
    await source_of(repo, tmp_path).resolve(None)
    shutil.rmtree(repo / ".git")
    with pytest.raises(SourceError, match="no longer a git repository"):
        await source_of(repo, tmp_path).resolve(None)


async def test_a_folder_without_git(tmp_path):
    folder = write(tmp_path / "plain", {"a": "1", "d/b": "2", "x.o": "", ".gitignore": "*.o"})
    source = source_of(folder, tmp_path)
    assert await checked_out(source) == {"a": "1", "d/b": "2"}
    shutil.rmtree(folder / "d")
    write(folder, {"d": "now a file"})
    assert await checked_out(source) == {"a": "1", "d": "now a file"}
    assert not (await source.resolve(None)).revision.uncommitted
    assert not (folder / ".git").exists()


@pytest.mark.parametrize("trigger", ["commit", "save"])
async def test_submodules_are_added_updated_moved_and_removed(repo, tmp_path, trigger):
    inner, outer = (repository(tmp_path / name, {name: "1"}) for name in ("inner", "outer"))
    git(outer, "submodule", "add", "../inner", "in")
    commit(outer, {})
    git(repo, "submodule", "add", str(outer), "lib")
    commit(repo, {})
    source, own = source_of(repo, tmp_path, trigger=trigger), {"a": "1", "b": "1"}
    assert await checked_out(source) == own | {"lib/outer": "1", "lib/in/inner": "1"}

    shutil.rmtree(inner)  # fetched once; and the next commit exists only in the user's copy
    commit(repo / "lib", {"outer": "2"})
    git(repo, "mv", "lib", "moved")
    commit(repo, {".gitignore": "lib"})
    assert await checked_out(source) == own | {"moved/outer": "2", "moved/in/inner": "1"}

    git(repo, "rm", "-qf", "moved")
    commit(repo, {"moved/plain": "3"})
    assert await checked_out(source) == own | {"moved/plain": "3"}


async def test_an_unreachable_submodule_is_named(repo, tmp_path):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    (repo / "lib").mkdir()
    commit(repo, {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../gone\n'})
    with pytest.raises(SourceError, match=r"submodule lib from .*/gone"):
        await checked_out(source_of(repo, tmp_path))


def test_relative_submodule_urls():
    assert resolve_url("https://h/a/b.git/", "../c.git") == "https://h/a/c.git"
    assert resolve_url("git@h:a/b.git", "../../x/c") == "git@h:x/c"
    assert resolve_url("/srv/a", "./c") == "/srv/a/c"


@pytest.mark.parametrize("kind", [["--bare"], ["--depth=1"], ["--filter=blob:none"]])
async def test_kinds_of_clone(repo, tmp_path, kind):
    git(repo, "config", "uploadpack.allowFilter", "true")
    commit(repo, {"a": "only in history"})
    commit(repo, {"a": "2"})
    git(tmp_path, "clone", "-q", *kind, repo.as_uri(), "clone")
    assert await checked_out(source_of(tmp_path / "clone", tmp_path)) == {"a": "2", "b": "1"}


async def test_refs_by_name_and_tags_for_git_describe(repo, tmp_path):
    git(repo, "tag", "-am", "Release", "v1")
    first, _ = git(repo, "rev-parse", "HEAD"), commit(repo, {"a": "2"})
    source = source_of(repo, tmp_path)
    assert [(await source.resolve(name)).id for name in ("v1", first[:8])] == [first, first]
    await checked_out(source)
    assert git(tmp_path / "checkout", "describe").startswith("v1-1-g")
    with pytest.raises(UsageError, match=r"no branch or tag '--all'.*main"):
        await source.resolve("--all")


async def test_lfs_content_is_fetched_or_its_absence_named(repo, tmp_path, monkeypatch):
    need("git-lfs")
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.bin")
    commit(repo, {"assets/model.bin": "weights"})
    source = source_of(repo, tmp_path)
    assert (await checked_out(source))["assets/model.bin"] == "weights"
    tree = await source.tree(git(repo, "rev-parse", "HEAD"))
    export = await tree.export(["assets"], Cache(tmp_path / "cache"))
    assert (export / "assets/model.bin").read_text() == "weights"

    commit(repo, {"assets/model.bin": "other weights"})
    shutil.rmtree(repo / ".git/lfs/objects")
    with pytest.raises(SourceError, match="LFS content"):
        await checked_out(source)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(SourceError, match=r"assets/model\.bin is stored in Git LFS"):
        await checked_out(source)


async def test_an_export_follows_links_inside_the_source_only(repo, tmp_path):
    (repo / "include").mkdir()
    os.symlink("../a", repo / "include/a.h")
    os.symlink("../../secret", repo / "outside")
    source, cache = source_of(repo, tmp_path), Cache(tmp_path / "cache")
    tree = await source.tree(commit(repo, {}))
    export = await tree.export(["include"], cache)
    assert (export / "include/a.h").read_text() == "1"
    assert not (export / "b").exists()
    with pytest.raises(SourceError, match="outside is a link that leaves the source"):
        await tree.export(["outside"], cache)


async def test_the_mirror_keeps_only_the_newest_commits_pinned(repo, tmp_path):
    source, commits = source_of(repo, tmp_path), []
    for age in range(4):
        commits.append(commit(repo, {"a": str(age)}))
        await source.resolve(None)
        os.utime(source.mirror.path / "refs/pins" / commits[-1], (1000 + 10 * age,) * 2)
    await source.mirror.collect(keep=2, max_age=1e12, needed_since=1e12)
    assert set(source.mirror.pins()) == set(commits[2:])


async def test_a_slow_copy_says_how_far_it_has_come(repo, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_AFTER", 0)
    source = source_of(repo, tmp_path)
    async with source.mirror.lock:
        resolving = asyncio.create_task(source.resolve(None))
        await until(lambda: caplog.messages)
    await resolving
    assert caplog.messages[0].startswith("copying the source of p: 0 B after ")
