"""Watchers on the kernel's real events."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agent.source import watcher as watcher_module
from agent.source.debounce import Debounce
from agent.source.watch import Scope, Watch
from agent.source.watcher import Watcher, Watchers
from agent.tasks import cancel_and_wait, wait_at_most
from tests.support.machine import write
from tests.support.project import git, repository


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(watcher_module, "_RECHECK", 0.01)
    monkeypatch.setattr(watcher_module, "_QUIET_FILES", 0.001)


@pytest.fixture
async def watchers():
    watchers = Watchers()
    recheck = asyncio.create_task(watchers.recheck_for_ever())
    yield watchers
    await cancel_and_wait([recheck])
    watchers.inotify.close()


@pytest.fixture
def tree(tmp_path):
    write(tmp_path, {"parent/tree/old/deep/file": ""})
    return tmp_path / "parent/tree"


@asynccontextmanager
async def watching(watchers, tree, planner=None):
    woken = asyncio.Event()
    watcher = Watcher(planner or (lambda: {Watch.of(tree, Scope.TREE)}), woken.set)
    task = asyncio.create_task(watcher.run(watchers))
    try:
        await woken.wait()
        yield woken
    finally:
        await cancel_and_wait([task])


def watched_inodes():
    """As the kernel lists them for this process."""
    lines = []
    for descriptor in Path("/proc/self/fd").iterdir():
        if "inotify" in os.path.realpath(descriptor):
            lines += Path("/proc/self/fdinfo", descriptor.name).read_text().splitlines()
    return {int(line.split()[2][4:], 16) for line in lines if line.startswith("inotify ")}


async def until_exactly_watched(tree):
    folders = [tree, *(path for path in tree.rglob("*") if path.is_dir())]
    async with asyncio.timeout(30):
        while watched_inodes() != {folder.stat().st_ino for folder in folders}:
            await asyncio.sleep(0.002)


async def assert_woken_by_a_save(woken, folder):
    while await wait_at_most(woken, 0.05):  # a walk of the folders wakes too
        pass
    write(folder, {"saved": ""})
    await asyncio.wait_for(woken.wait(), 30)


def make_folders(tree):
    write(tree, {"new/deep/file": ""})


def move_a_folder_in(tree):
    write(tree.parent, {"outside/deep/file": ""})
    (tree.parent / "outside").rename(tree / "new")


def move_a_folder_out(tree):
    (tree / "old").rename(tree.parent / "outside")


def make_the_tree_anew(tree):
    shutil.rmtree(tree)
    write(tree, {"old/deep/file": ""})  # most file systems give these the same inodes again


def replace_the_parent(tree):
    tree.parent.rename(tree.parent.with_name("away"))  # which sends no event
    make_folders(tree)


@pytest.mark.parametrize(
    "change",
    [make_folders, move_a_folder_in, move_a_folder_out, make_the_tree_anew, replace_the_parent],
)
async def test_the_watches_follow_the_folders(watchers, tree, change):
    async with watching(watchers, tree) as woken:
        change(tree)
        await until_exactly_watched(tree)
        await assert_woken_by_a_save(woken, tree)
    assert watched_inodes() == set()


async def test_a_folder_is_watched_once_it_exists(watchers, tmp_path):
    async with watching(watchers, tmp_path / "later"):
        make_folders(tmp_path / "later")
        await until_exactly_watched(tmp_path / "later")


async def test_a_watcher_that_ends_leaves_a_shared_folder_to_the_other(watchers, tree):
    async with watching(watchers, tree / "old") as woken:
        async with watching(watchers, tree):
            pass
        await until_exactly_watched(tree / "old")
        await assert_woken_by_a_save(woken, tree / "old/deep")


async def test_a_folder_is_found_although_the_kernel_dropped_its_event(watchers, tree):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    async with watching(watchers, tree):
        with (tree / "a").open("wb", 0) as one, (tree / "b").open("wb", 0) as other:
            for _ in range(capacity // 2):  # in turns, since the kernel merges equal events
                one.write(b"."), other.write(b".")
        make_folders(tree)
        await until_exactly_watched(tree)


async def test_a_commit_does_not_wait_for_further_refs(watchers, tree, monkeypatch):
    repository(tree, {})
    planned = {Watch.of(tree / ".git", Scope.GIT), Watch.of(tree / ".git/refs", Scope.REFS)}
    async with watching(watchers, tree, lambda: planned) as woken:
        monkeypatch.setattr(Debounce, "touch", lambda _: None)  # no pause ever ends
        write(tree, {"old/deep/file": "edited"})
        woken.clear()
        git(tree, "commit", "-am", "Change")
        await asyncio.wait_for(woken.wait(), 30)
