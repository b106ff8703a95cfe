"""One artifact's directory in a local repository. Changes need its lock. Everything here blocks.

A change is first written in full to a hidden staging folder, which is where a full disk strikes,
and then renamed into place: a new version in one step, a snapshot's further build file by file
with the POM last, and then the metadata. So a build is complete exactly when its POM is there.
Metadata is derived from the complete builds and never merged, so any later change also repairs
metadata that a crash or a manual edit left wrong.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from agent.errors import PublishError
from agent.files import remove
from agent.model import Coordinates
from agent.publish import checksums, metadata
from agent.publish.layout import CHECKSUMS, METADATA, File, Publication, Stamp, recognise

STAGING = ".staging"
RESERVED = ".reserved-"  # followed by a POM's name; this empty file keeps a stamp from reuse
_LOCK_SECONDS = 300


class ArtifactDirectory:
    def __init__(self, root: Path, folder: Path) -> None:
        self.folder = folder
        self._group = ".".join(folder.parent.relative_to(root).parts)
        self._staging = folder / STAGING
        self._staged: list[Path] = []  # relative, in the order in which they are to appear

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """The lock is on the folder itself, so it leaves no file, and ends with its process."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as afterwards:
            afterwards.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
            self._wait_for(descriptor)
            remove(self._staging)
            afterwards.callback(remove, self._staging)
            yield self

    def _wait_for(self, descriptor: int) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.005)
        raise PublishError(f"Another process keeps {self.folder} locked. End it and try again.")

    def coordinates(self, version: str) -> Coordinates:
        return Coordinates(self._group, self.folder.name, version)

    def folders(self) -> list[str]:
        return [p.name for p in self.folder.iterdir() if p.is_dir() and p.name != STAGING]

    def files(self, version: str) -> dict[Stamp | None, list[File]]:
        """A version's files by build, including checksums and incomplete builds."""
        return self._files(version, lambda _: True)

    def _files(self, version: str, wanted: Callable[[str], bool]) -> dict[Stamp | None, list[File]]:
        folder = self.folder / version
        names = sorted(filter(wanted, os.listdir(folder))) if folder.is_dir() else []
        return recognise(self.coordinates(version), (folder / name for name in names))

    def builds(self, version: str) -> list[Publication]:
        """A version's complete builds, oldest first."""
        listed = self._files(version, lambda name: name.rpartition(".")[2] not in CHECKSUMS)
        builds = [
            Publication(self.coordinates(version), tuple(sorted(files, key=_order)), stamp)
            for stamp, files in listed.items()
            if any(file.is_pom for file in files)
        ]
        return sorted(builds, key=lambda build: build.stamp or 0)

    def versions(self) -> set[str]:
        """The versions that have a POM, including `mvn install`'s snapshots without timestamps."""
        return {
            version
            for version in self.folders()
            if (self.folder / version / f"{self.folder.name}-{version}.pom").exists()
            or self.builds(version)
        }

    def reserve(self, version: str) -> Stamp:
        names = (path.name.removeprefix(RESERVED) for path in self.folder.glob(f"{RESERVED}*"))
        reserved = recognise(self.coordinates(version), map(Path, names))
        stamp = Stamp.after(filter(None, [*self.files(version), *reserved]))
        self.reservation(version, stamp).touch()
        return stamp

    def reservation(self, version: str, stamp: Stamp) -> Path:
        name = f"{self.folder.name}-{version.removesuffix('SNAPSHOT')}{stamp}.pom"
        return self.folder / f"{RESERVED}{name}"

    def discard(self, files: list[File]) -> None:
        for file in sorted(files, key=lambda file: not file.is_pom):
            remove(file.path)

    def trim(self, version: str, keep: int) -> None:
        files = self.files(version)
        for build in self.builds(version)[: -max(keep, 1)]:
            self.discard(files[build.stamp])

    def discard_incomplete(self, version: str) -> None:
        for stamp, files in self.files(version).items():
            if stamp and not any(file.is_pom for file in files):
                self.discard(files)

    def discard_version(self, version: str) -> None:
        """Move the version into the staging folder, which is deleted when the lock is released."""
        if (self.folder / version).exists():
            (self.folder / version).rename(self._prepare(Path(f".discarded-{version}")))

    def stage_file(self, path: Path, file: File) -> None:
        sums = checksums.of_file(file.path, copy_to=self._prepare(path))
        file.require(sums["sha256"])
        for extension in () if file.is_signature else sums:
            self._stage_bytes(Path(f"{path}.{extension}"), sums[extension].encode())
        self._staged.append(path)

    def stage_checksums(self, path: Path, sums: checksums.Checksums) -> None:
        """Stage the checksum files that are missing or wrong."""
        for extension, value in sums.items():
            if _read(self.folder / f"{path}.{extension}") != value.encode():
                self._stage_bytes(Path(f"{path}.{extension}"), value.encode())

    def stage_snapshot_metadata(self, newest: Publication) -> None:
        path = Path(newest.coordinates.version, METADATA)
        self._stage_metadata(path, metadata.for_snapshot(newest))

    def stage_artifact_metadata(self, versions: set[str]) -> None:
        document = _read(self.folder / METADATA)
        try:
            current = metadata.versions_in(document) == versions
        except ValueError:
            current = False
        if not current:
            document = metadata.for_artifact(self._group, self.folder.name, versions)
        self._stage_metadata(Path(METADATA), document)

    def _stage_metadata(self, path: Path, document: bytes) -> None:
        if _read(self.folder / path) != document:
            self._stage_bytes(path, document)
        self.stage_checksums(path, checksums.of_bytes(document))

    def _stage_bytes(self, path: Path, data: bytes) -> None:
        self._prepare(path).write_bytes(data)
        self._staged.append(path)

    def _prepare(self, path: Path) -> Path:
        (self._staging / path).parent.mkdir(parents=True, exist_ok=True)
        return self._staging / path

    def commit(self, *, durable: bool = True) -> None:
        staged, self._staged = self._staged, []
        if durable:
            _sync([self._staging / path for path in staged])
        folders = {path.parent for path in staged}
        new = {folder for folder in folders if not (self.folder / folder).exists()}
        for folder in new:
            (self._staging / folder).rename(self.folder / folder)
        for path in (path for path in staged if path.parent not in new):
            if path.name == METADATA:
                # Five files cannot change in one step. Resolvers accept a missing checksum
                # more readily than a wrong one.
                self.remove_checksums(path)
            (self._staging / path).replace(self.folder / path)
        if durable:
            _sync([self.folder / folder for folder in folders])

    def remove_checksums(self, path: Path) -> None:
        for extension in CHECKSUMS:
            (self.folder / f"{path}.{extension}").unlink(missing_ok=True)


def _order(file: File) -> tuple[str, str]:
    return file.classifier or "", file.extension


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _sync(paths: list[Path]) -> None:
    """Flush all at once, so that the file system commits its journal once and not thirty times.

    These threads only wait for the disk, so they are not those of `CPU_POOL`.
    """

    def sync(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(sync, paths))
