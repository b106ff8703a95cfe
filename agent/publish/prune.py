"""Retention in a local repository. Releases are never touched. These functions block."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.files import remove, size_of
from agent.publish.layout import METADATA, Stamp
from agent.publish.shelf import RESERVED, STAGING, Shelf

_RESERVATION_SECONDS = 86400


@dataclass(frozen=True, order=True)
class Build:
    stamp: Stamp
    artifact: Path
    version: str
    size: int


def expired(
    builds: Sequence[Build], keep: int, max_age: float | None, max_bytes: int | None, now: float
) -> set[Build]:
    """A version's newest build stays, unless it is a branch's and older than `max_age`."""
    doomed, spare = set(), []
    seen: dict[tuple[Path, str], int] = {}
    for build in sorted(builds, reverse=True):
        key = build.artifact, build.version
        newer = seen[key] = seen.get(key, -1) + 1
        old = max_age is not None and now - build.stamp.time > max_age
        if (old or newer >= keep) if newer else (old and build.version.startswith("branch-")):
            doomed.add(build)
        elif newer:
            spare.append(build)
    total = sum(build.size for build in builds if build not in doomed)
    while max_bytes is not None and total > max_bytes and spare:
        total -= spare[-1].size
        doomed.add(spare.pop())
    return doomed


def prune(root: Path, keep: int, max_age: float | None, max_bytes: int | None) -> None:
    shelves = [Shelf(root, folder) for folder in _artifact_folders(root)]
    builds = [build for shelf in shelves for build in _snapshots(shelf)]
    doomed = expired(builds, keep, max_age, max_bytes, time.time())
    # Deleting needs no room, and makes some for the metadata on a disk that is full.
    for step in (_delete, _reindex):
        for shelf in shelves:
            with shelf.locked():
                step(shelf, {(b.version, b.stamp) for b in doomed if b.artifact == shelf.folder})


def _artifact_folders(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folder = Path(parent)
        may_be_one = folder != root and not folder.name.endswith("-SNAPSHOT")
        if may_be_one and (
            STAGING in folders
            or any(name.startswith((METADATA, RESERVED)) for name in files)
            or any(name.endswith("-SNAPSHOT") for name in folders)
        ):
            yield folder
        folders[:] = [name for name in folders if not name.startswith(".")]


def _snapshot_versions(shelf: Shelf) -> list[str]:
    return [version for version in shelf.folders() if version.endswith("-SNAPSHOT")]


def _snapshots(shelf: Shelf) -> list[Build]:
    with shelf.locked():
        return [
            Build(build.stamp, shelf.folder, version, sum(size_of(f.path) for f in build.files))
            for version in _snapshot_versions(shelf)
            for build in shelf.builds(version)
            if build.stamp
        ]


def _delete(shelf: Shelf, doomed: set[tuple[str, Stamp]]) -> None:
    """All but each version's newest build, which metadata still names."""
    for version in _snapshot_versions(shelf):
        shelf.discard_incomplete(version)
        files, builds = shelf.files(version), shelf.builds(version)
        if builds:
            # After a crash the metadata may name an older build. This writes only in that case.
            shelf.stage_snapshot_metadata(builds[-1])
            shelf.commit()
        for build in builds[:-1]:
            if (version, build.stamp) in doomed:
                shelf.discard(files[build.stamp])
    for reservation in shelf.folder.glob(f"{RESERVED}*"):
        if time.time() - reservation.stat().st_mtime > _RESERVATION_SECONDS:
            remove(reservation)


def _reindex(shelf: Shelf, doomed: set[tuple[str, Stamp]]) -> None:
    """Whole versions go, once the artifact's metadata no longer lists them."""
    gone = {
        version
        for version in _snapshot_versions(shelf)
        if (builds := shelf.builds(version)) and (version, builds[-1].stamp) in doomed
    }
    if versions := shelf.versions() - gone:
        shelf.stage_artifact_metadata(versions)
        shelf.commit()
    else:
        shelf.remove_checksums(Path(METADATA))
        remove(shelf.folder / METADATA)
    for version in gone:
        shelf.discard_version(version)
