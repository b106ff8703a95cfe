"""Retention in a local repository. Releases are never touched. These functions block."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.files import remove, size_of
from agent.publish.artifact_directory import RESERVED, STAGING, ArtifactDirectory
from agent.publish.layout import METADATA, Stamp

_RESERVATION_SECONDS = 86400


@dataclass(frozen=True, order=True)
class Build:
    stamp: Stamp
    artifact: Path
    version: str
    size: int

    @property
    def is_of_pull_request(self) -> bool:
        return bool(re.fullmatch(r"pr-\d+-SNAPSHOT", self.version))


def expired(
    builds: Sequence[Build], keep: int, max_age: float | None, max_bytes: int | None, now: float
) -> set[Build]:
    """A version's newest build stays, unless it is a branch's and older than `max_age`.

    For their size, pull requests' builds go first, and all of them: anybody can open more.
    """
    doomed, spare = set(), []
    seen: dict[tuple[Path, str], int] = {}
    for build in sorted(builds, reverse=True):
        key = build.artifact, build.version
        newer = seen[key] = seen.get(key, -1) + 1
        old = max_age is not None and now - build.stamp.time > max_age
        may_expire = build.is_of_pull_request or build.version.startswith("branch-")
        if (old or newer >= keep) if newer else (old and may_expire):
            doomed.add(build)
        elif newer or build.is_of_pull_request:
            spare.append(build)
    spare.sort(key=lambda build: build.is_of_pull_request)
    total = sum(build.size for build in builds if build not in doomed)
    while max_bytes is not None and total > max_bytes and spare:
        total -= spare[-1].size
        doomed.add(spare.pop())
    return doomed


def prune(root: Path, keep: int, max_age: float | None, max_bytes: int | None) -> None:
    directories = [ArtifactDirectory(root, folder) for folder in _artifact_folders(root)]
    builds = [build for directory in directories for build in _snapshots(directory)]
    doomed = expired(builds, keep, max_age, max_bytes, time.time())
    # Delete first: on a full disk, that frees the space for writing the new metadata.
    for step in (_delete, _reindex):
        for directory in directories:
            own = {(b.version, b.stamp) for b in doomed if b.artifact == directory.folder}
            with directory.locked():
                step(directory, own)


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


def _snapshot_versions(directory: ArtifactDirectory) -> list[str]:
    return [version for version in directory.folders() if version.endswith("-SNAPSHOT")]


def _snapshots(directory: ArtifactDirectory) -> list[Build]:
    with directory.locked():
        return [
            Build(build.stamp, directory.folder, version, sum(size_of(f.path) for f in build.files))
            for version in _snapshot_versions(directory)
            for build in directory.builds(version)
            if build.stamp
        ]


def _delete(directory: ArtifactDirectory, doomed: set[tuple[str, Stamp]]) -> None:
    """Delete the expired builds, except each version's newest, which metadata still names."""
    for version in _snapshot_versions(directory):
        directory.discard_incomplete(version)
        files, builds = directory.files(version), directory.builds(version)
        if builds:
            # After a crash the metadata may name an older build. This writes only in that case.
            directory.stage_snapshot_metadata(builds[-1])
            directory.commit()
        for build in builds[:-1]:
            if (version, build.stamp) in doomed:
                directory.discard(files[build.stamp])
    for reservation in directory.folder.glob(f"{RESERVED}*"):
        if time.time() - reservation.stat().st_mtime > _RESERVATION_SECONDS:
            remove(reservation)


def _reindex(directory: ArtifactDirectory, doomed: set[tuple[str, Stamp]]) -> None:
    """Take the versions whose newest build has expired out of the metadata, then delete them."""
    gone = {
        version
        for version in _snapshot_versions(directory)
        if (builds := directory.builds(version)) and (version, builds[-1].stamp) in doomed
    }
    if versions := directory.versions() - gone:
        directory.stage_artifact_metadata(versions)
        directory.commit()
    else:
        directory.remove_checksums(Path(METADATA))
        remove(directory.folder / METADATA)
    for version in gone:
        directory.discard_version(version)
