"""A Maven repository in a local folder, safe to share between tasks and processes."""

import asyncio
import errno
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from agent.errors import PublishError
from agent.files import file_digest
from agent.model import Coordinates
from agent.publish import checksums, sameness
from agent.publish.artifact_directory import ArtifactDirectory
from agent.publish.layout import File, Publication, Stamp, version_folder
from agent.publish.prune import prune
from agent.publish.sameness import Standing
from agent.publish.versions import in_order

T = TypeVar("T")


class FolderRepository:
    def __init__(self, root: Path, *, scratch: bool = False) -> None:
        """A `scratch` repository is build output: a release in it may be replaced."""
        self.root = root.absolute()
        self._scratch = scratch
        self.revision = object()  # another one after each publication or pruning

    async def next_stamp(self, coordinates: Coordinates) -> Stamp | None:
        """A stamp that is later than every other, and is given to nobody else."""
        if not coordinates.is_snapshot:
            return None
        return await self._with_lock(coordinates, ArtifactDirectory.reserve, coordinates.version)

    async def publish(self, publication: Publication) -> Publication:
        """The publication as the repository now has it, with the paths and hashes there.

        Publishing it again completes whatever is missing, and changes nothing else.
        """
        return await self._with_lock(publication.coordinates, self._add, publication)

    async def builds(self, coordinates: Coordinates) -> list[Publication]:
        """The complete publications of a version, oldest first."""
        return await self._off_loop(self._directory(coordinates).builds, coordinates.version)

    async def find(self, coordinates: Coordinates, stamp: Stamp | None) -> Publication | None:
        return next((each for each in await self.builds(coordinates) if each.stamp == stamp), None)

    async def release_before(self, coordinates: Coordinates) -> Publication | None:
        """The highest one below that version, in Maven's order."""

        def find() -> Publication | None:
            directory, own = self._directory(coordinates), coordinates.version
            known = directory.versions() if directory.folder.is_dir() else ()
            releases = in_order({own, *(v for v in known if not v.endswith("-SNAPSHOT"))})
            lower = releases[: releases.index(own)]
            return next(iter(directory.builds(lower[-1])), None) if lower else None

        return await self._off_loop(find)

    async def prune(self, keep: int, max_age: float | None, max_bytes: int | None) -> None:
        """Remove old snapshots and what a crash left. `max_bytes` counts snapshots only."""
        await self._change(prune, self.root, keep, max_age, max_bytes)

    async def trim(self, coordinates: Coordinates, keep: int) -> None:
        """Keep the newest builds of one snapshot, and leave the rest of the repository alone."""
        await self._with_lock(coordinates, ArtifactDirectory.trim, coordinates.version, keep)

    def _add(self, directory: ArtifactDirectory, publication: Publication) -> Publication:
        version, stamp = publication.coordinates.version, publication.stamp
        directory.discard_incomplete(version)
        replacing = self._scratch and not stamp
        standings = {
            file: Standing.ABSENT if replacing else self._standing(publication, file)
            for file in sameness.to_compare(publication)
        }
        standings |= dict.fromkeys(sameness.to_replace(standings), Standing.ABSENT)
        for file in sameness.to_write(publication, standings):
            path = Path(version, publication.name(file))
            if standings[file] is Standing.ABSENT:
                directory.stage_file(path, file)
            elif not file.is_signature:
                directory.stage_checksums(path, checksums.of_file(file.path))
        held = sameness.as_held(publication, standings)
        if stamp:
            newer = [b for b in directory.builds(version) if b.stamp and b.stamp > stamp]
            directory.stage_snapshot_metadata(newer[-1] if newer else held)
        directory.stage_artifact_metadata(directory.versions() | {version})
        if replacing:
            directory.discard_version(version)
        directory.commit(durable=not self._scratch)
        if stamp:
            directory.reservation(version, stamp).unlink(missing_ok=True)
        placed = (self._placed(held, file, standings[file]) for file in held.files)
        return replace(held, files=tuple(placed))

    def _standing(self, publication: Publication, file: File) -> Standing:
        """Different content under the file's name is an error."""
        if not (theirs := self._path(publication, file)).exists():
            return Standing.ABSENT
        if file.is_signature:
            return Standing.IDENTICAL
        file.require(ours := file_digest(file.path))
        if (stored := file_digest(theirs)) == ours:
            return Standing.IDENTICAL
        # What stays may be signed and sent on, so it must be what was once published.
        if stored == checksums.beside(theirs) and sameness.are_equivalent(file, theirs):
            return Standing.EQUIVALENT
        pom = self._path(publication, publication.pom)
        their_pom = pom.read_bytes() if pom.exists() else None
        raise sameness.conflict(publication, file, self.root, their_pom)

    def _placed(self, publication: Publication, file: File, standing: Standing) -> File:
        path = self._path(publication, file)
        sha256 = checksums.beside(path) if standing is Standing.EQUIVALENT else file.sha256
        return replace(file, path=path, sha256=sha256)

    def _path(self, publication: Publication, file: File) -> Path:
        return self.root / publication.folder / publication.name(file)

    def _directory(self, coordinates: Coordinates) -> ArtifactDirectory:
        return ArtifactDirectory(self.root, (self.root / version_folder(coordinates)).parent)

    async def _with_lock(self, coordinates: Coordinates, work: Callable[..., T], *args: Any) -> T:
        """Call `work(directory, *args)` in a thread, with the artifact's directory locked."""

        def locked() -> T:
            with self._directory(coordinates).locked() as directory:
                return work(directory, *args)

        return await self._change(locked)

    async def _change(self, work: Callable[..., T], *args: Any) -> T:
        def change() -> T:
            try:
                return work(*args)
            finally:  # in the thread, which goes on when the caller is cancelled
                self.revision = object()

        return await self._off_loop(change)

    async def _off_loop(self, work: Callable[..., T], *args: Any) -> T:
        try:
            return await asyncio.to_thread(work, *args)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = "Free some disk space" if full else "Check the path and its rights"
            path = f" ({error.filename})" if error.filename and not full else ""
            raise PublishError(
                f"Cannot update the repository {self.root}: {error.strerror}{path}. "
                f"{advice}, and try again."
            ) from error
