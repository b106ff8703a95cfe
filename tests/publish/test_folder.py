import asyncio
import errno
import itertools
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agent.errors import PublishError
from agent.model import Coordinates
from agent.publish.folder import FolderRepository
from agent.publish.layout import Stamp
from agent.publish.targets import check_target, publish_to
from tests.publish.samples import (
    DEMO,
    SNAPSHOT,
    assert_sound,
    contents,
    current,
    listed,
    sample,
    stamp,
    target,
)
from tests.support.machine import write

COORDINATES = Coordinates("com.example", "demo", SNAPSHOT)
TODAY = Stamp.after([]).timestamp[:8]


@pytest.fixture
def repository(tmp_path):
    return FolderRepository(tmp_path / "repository")


async def builds(repository, version=SNAPSHOT):
    return [b.stamp.build for b in await repository.builds(replace(COORDINATES, version=version))]


async def test_a_release(repository, tmp_path):
    content = os.urandom(5 << 20)
    published = await repository.publish(sample(tmp_path, content=content))
    assert published.files[1].path == repository.root / DEMO / "1.0/demo-1.0.aar"
    assert published.files[1].path.read_bytes() == content
    assert set((await repository.find(published.coordinates, None)).files) == set(published.files)
    assert await repository.next_stamp(published.coordinates) is None
    assert await repository.find(COORDINATES, stamp(1)) is None
    assert_sound(contents(repository.root))


async def test_the_same_release_changes_nothing_and_another_is_refused(repository, tmp_path):
    def state():
        return {p: p.stat().st_ino for p in repository.root.rglob("*")}, contents(repository.root)

    published = await repository.publish(sample(tmp_path))
    before = state()
    await repository.publish(sample(tmp_path))
    await repository.publish(published)
    with pytest.raises(PublishError) as caught:
        await repository.publish(sample(tmp_path, content=b"other"))
    assert str(caught.value) == (
        f"com.example:demo:1.0 is already in {repository.root} with different content "
        "(demo-1.0.aar). A release is never overwritten; tag a new version."
    )
    assert state() == before


async def test_a_scratch_repository_replaces_a_release(tmp_path):
    repository = FolderRepository(tmp_path / "out", scratch=True)
    await repository.publish(sample(tmp_path))
    published = await repository.publish(sample(tmp_path, content=b"other"))
    await repository.publish(published)
    assert published.files[1].path.read_bytes() == b"other"
    assert_sound(contents(repository.root))


async def test_stamps_are_unique_and_survive_a_clock_set_back(repository, tmp_path):
    stamps = await asyncio.gather(*(repository.next_stamp(COORDINATES) for _ in range(8)))
    assert [each.build for each in sorted(stamps)] == list(range(1, 9))
    await repository.publish(sample(tmp_path, SNAPSHOT, stamp=stamp(20, "29990101")))
    assert await repository.next_stamp(COORDINATES) == stamp(21, "29990101")


async def test_an_older_run_does_not_replace_a_newer_snapshot(repository, tmp_path):
    older, newer = [await repository.next_stamp(COORDINATES) for _ in range(2)]
    await repository.publish(sample(tmp_path, SNAPSHOT, b"newer", newer))
    await repository.publish(sample(tmp_path, SNAPSHOT, b"older", older))
    assert current(contents(repository.root)) == b"newer"
    assert_sound(contents(repository.root))


async def test_damaged_metadata_is_rebuilt(repository, tmp_path):
    await repository.publish(sample(tmp_path, "2.0"))
    write(repository.root, {f"{DEMO}/maven-metadata.xml": "<metadata><ver"})
    await repository.publish(sample(tmp_path, "1.5"))
    files = contents(repository.root)
    assert listed(files) == ["1.5", "2.0"]
    assert b"<release>2.0</release>" in files[f"{DEMO}/maven-metadata.xml"]


@pytest.mark.parametrize("version", ["..", "1/../../x", "", ".hidden", "1 0"])
async def test_coordinates_cannot_leave_their_folder(repository, tmp_path, version):
    with pytest.raises(PublishError, match="has no place in a Maven repository"):
        await repository.publish(sample(tmp_path, version))
    assert not repository.root.exists()


# Forks a child for each number on its input. The child publishes or prunes, and gets SIGKILL
# just before that change to the file system; the answer is its exit code.
CRASHER = """
import asyncio, os, pickle, signal, sys
from pathlib import Path
from agent.publish.folder import FolderRepository
publication = pickle.loads(Path(sys.argv[1]).read_bytes())
for line in sys.stdin:
    left, root = int(line.split()[0]), FolderRepository(Path(line.split()[1]))
    if pid := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        continue
    def count(event, arguments):
        global left
        if event in ("os.rename", "os.remove", "os.mkdir") and (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(count)
    asyncio.run(root.publish(publication) if publication else root.prune(1, 3600, None))
    os._exit(0)
"""


def crasher(work, publication):
    job = write(work, {"job": pickle.dumps(publication)}) / "job"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen([sys.executable, "-c", CRASHER, job], **pipes)


def crashes(work, before, publication):
    """Copies of a repository, each as a kill at another moment left it."""
    with crasher(work, publication) as child:
        for moment in itertools.count():
            root = write(work / f"crash-{moment}", before)
            print(moment, root, file=child.stdin)
            if (code := int(child.stdout.readline())) == 0:
                assert moment > 15
                return
            assert code == -signal.SIGKILL
            yield FolderRepository(root)


@pytest.mark.parametrize("version", ["2.0", SNAPSHOT])
@pytest.mark.heavy
async def test_kill_at_any_moment_of_publishing(repository, tmp_path, version):
    await repository.publish(sample(tmp_path, SNAPSHOT, b"old", stamp(1)))
    new = sample(tmp_path, version, b"new", stamp(2) if version == SNAPSHOT else None)
    for number, crashed in enumerate(crashes(tmp_path, contents(repository.root), new)):
        assert_sound(contents(crashed.root), complete=False)
        assert current(contents(crashed.root)) in (b"old", b"new")
        if number % 2:  # the run is never resumed
            await crashed.prune(5, None, None)
            assert_sound(contents(crashed.root))
        await crashed.publish(new)
        files = contents(crashed.root)
        assert_sound(files)
        assert version in listed(files) and current(files) == (b"new" if new.stamp else b"old")


@pytest.mark.heavy
async def test_kill_at_any_moment_of_pruning(repository, tmp_path):
    for version, build in ((SNAPSHOT, 1), (SNAPSHOT, 2), ("branch-x-SNAPSHOT", 1)):
        await repository.publish(sample(tmp_path, version, b"%d" % build, stamp(build)))
    for crashed in crashes(tmp_path, contents(repository.root), None):
        assert_sound(contents(crashed.root), complete=False)
        await crashed.prune(1, 3600, None)
        files = contents(crashed.root)
        assert_sound(files)
        assert listed(files) == [SNAPSHOT] and len(files) == 25 and current(files) == b"2"


async def test_processes_share_a_repository(repository, tmp_path):
    versions = [f"1.{n}" for n in range(3)]
    children = [crasher(tmp_path / v, sample(tmp_path, v, bytes(4 << 20))) for v in versions]
    for child in children:
        print(10**6, repository.root, file=child.stdin)
    assert [child.communicate()[0] for child in children] == ["0\n"] * 3
    assert listed(contents(repository.root)) == versions
    assert_sound(contents(repository.root))


async def test_a_disk_that_fills_at_any_write_changes_nothing(repository, tmp_path, monkeypatch):
    await repository.publish(sample(tmp_path, "1.0"))
    before, new = contents(repository.root), sample(tmp_path, SNAPSHOT, b"new", stamp(1))
    real_open, writes = Path.open, None

    def filling(path, mode="r", *args, **options):
        if "w" in mode and next(writes) == room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real_open(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", filling)
    for room in range(25):  # three files and two of metadata, each with four checksums
        writes = itertools.count()
        with pytest.raises(PublishError, match=r"No space left on device\. Free some disk space"):
            await repository.publish(new)
        assert contents(repository.root) == before, room
    await repository.publish(new)
    assert_sound(contents(repository.root))


async def test_pruning_by_count_age_and_size(repository, tmp_path):
    await repository.publish(sample(tmp_path, "1.0", bytes(100_000)))
    await repository.publish(sample(tmp_path, "branch-old-SNAPSHOT", stamp=stamp(1, "20200101")))
    await repository.publish(sample(tmp_path, "branch-new-SNAPSHOT", stamp=stamp(1, TODAY)))
    await repository.publish(sample(tmp_path, "0.9-SNAPSHOT", stamp=stamp(1, "20200101")))
    for build in range(1, 7):
        when = stamp(build, "20200101" if build < 3 else TODAY)
        await repository.publish(sample(tmp_path, SNAPSHOT, bytes(10_000), when))
    await repository.prune(5, None, None)
    assert await builds(repository) == [2, 3, 4, 5, 6]
    await repository.prune(5, 7 * 86400, None)
    assert await builds(repository) == [3, 4, 5, 6]
    await repository.prune(5, None, 25_000)
    assert await builds(repository) == [5, 6]
    await repository.prune(0, None, 0)
    assert await builds(repository) == [6]
    files = contents(repository.root)
    assert listed(files) == ["branch-new-SNAPSHOT", "0.9-SNAPSHOT", "1.0", SNAPSHOT]
    assert not any("branch-old" in name for name in files)
    assert_sound(files)


async def test_pruning_the_last_version_and_what_a_cancelled_run_reserved(repository, tmp_path):
    await repository.prune(1, 1, 1)
    await repository.publish(sample(tmp_path, "branch-x-SNAPSHOT", stamp=stamp(1, "20200101")))
    await repository.next_stamp(COORDINATES)
    for path in repository.root.rglob(".*"):
        os.utime(path, (0, 0))
    await repository.prune(1, 1, None)
    assert contents(repository.root) == {}


async def test_a_folder_target_trims_only_what_it_publishes(repository, tmp_path):
    for build in (1, 2, 3):
        await repository.publish(sample(tmp_path, "9-SNAPSHOT", stamp=stamp(build)))
        ours = sample(tmp_path, SNAPSHOT, stamp=stamp(build))
        await publish_to(target(repository.root, keep_snapshots=2), [ours])
    assert await builds(repository) == [2, 3]
    assert await builds(repository, "9-SNAPSHOT") == [1, 2, 3]
    assert_sound(contents(repository.root))


async def test_checking_a_folder(tmp_path):
    assert await check_target(target(tmp_path)) == "writable"
    assert await check_target(target(tmp_path / "a/b")) == "will be created"
    assert list(tmp_path.iterdir()) == []
    blocked = target(write(tmp_path, {"file": ""}) / "file/below")
    with pytest.raises(PublishError, match="file is no folder"):
        await check_target(blocked)
    with pytest.raises(PublishError, match="Not a directory"):
        await publish_to(blocked, [sample(tmp_path)])
