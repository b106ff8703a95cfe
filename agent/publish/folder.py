"""A Maven repository in a local folder, safe to share between tasks and processes."""

import asyncio
import errno
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from agent.errors import PublishError
from agent.model import Coordinates
from agent.publish import checksums
from agent.publish.layout import Publication, Stamp, conflict, version_folder
from agent.publish.prune import prune
from agent.publish.shelf import Shelf

T = TypeVar("T")


class FolderRepository:
    def __init__(self, root: Path, *, scratch: bool = False) -> None:
        """A `scratch` repository is build output: a release in it may be replaced."""
        self.root = root.absolute()
        self._scratch = scratch

    async def next_stamp(self, coordinates: Coordinates) -> Stamp | None:
        """A stamp that is later than every other, and is given to nobody else."""
        if not coordinates.is_snapshot:
            return None
        return await self._with_lock(coordinates, lambda shelf: _reserve(shelf, coordinates))

    async def publish(self, publication: Publication) -> Publication:
        """The same publication, with its paths inside the repository.

        Publishing it again completes whatever is missing, and changes nothing else.
        """
        await self._with_lock(publication.coordinates, lambda shelf: self._add(shelf, publication))
        folder = self.root / publication.folder
        files = (replace(file, path=folder / publication.name(file)) for file in publication.files)
        return replace(publication, files=tuple(files))

    async def builds(self, coordinates: Coordinates) -> list[Publication]:
        """The complete publications of a version, oldest first."""
        return await self._off_loop(lambda: self._shelf(coordinates).builds(coordinates.version))

    async def find(self, coordinates: Coordinates, stamp: Stamp | None) -> Publication | None:
        return next((each for each in await self.builds(coordinates) if each.stamp == stamp), None)

    async def prune(self, keep: int, max_age: float | None, max_bytes: int | None) -> None:
        """Remove old snapshots and what a crash left. `max_bytes` counts snapshots only."""
        await self._off_loop(lambda: prune(self.root, keep, max_age, max_bytes))

    async def trim(self, coordinates: Coordinates, keep: int) -> None:
        """Keep the newest builds of one snapshot, and leave the rest of the repository alone."""

        def trim(shelf: Shelf) -> None:
            files = shelf.files(coordinates.version)
            for build in shelf.builds(coordinates.version)[: -max(keep, 1)]:
                shelf.discard(files[build.stamp])

        await self._with_lock(coordinates, trim)

    def _add(self, shelf: Shelf, publication: Publication) -> None:
        version, stamp = publication.coordinates.version, publication.stamp
        shelf.discard_incomplete(version)
        replacing = self._scratch and not stamp
        for file in publication.in_order():
            path = Path(version, publication.name(file))
            if replacing or not (shelf.folder / path).exists():
                shelf.stage_file(path, file)
            elif not file.is_signature:
                sums = checksums.of_file(file.path)
                if sums != checksums.of_file(shelf.folder / path):
                    raise conflict(publication, file, self.root)
                shelf.stage_checksums(path, sums)
        if stamp:
            newer = [b for b in shelf.builds(version) if b.stamp and b.stamp > stamp]
            shelf.stage_snapshot_metadata(newer[-1] if newer else publication)
        shelf.stage_artifact_metadata(shelf.versions() | {version})
        if replacing:
            shelf.discard_version(version)
        shelf.commit(durable=not self._scratch)
        if stamp:
            shelf.reservation(version, stamp).unlink(missing_ok=True)

    def _shelf(self, coordinates: Coordinates) -> Shelf:
        return Shelf(self.root, (self.root / version_folder(coordinates)).parent)

    async def _with_lock(self, coordinates: Coordinates, work: Callable[[Shelf], T]) -> T:
        def locked() -> T:
            with self._shelf(coordinates).locked() as shelf:
                return work(shelf)

        return await self._off_loop(locked)

    async def _off_loop(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = "Free some disk space" if full else "Check the path and its rights"
            path = f" ({error.filename})" if error.filename and not full else ""
            raise PublishError(
                f"Cannot update the repository {self.root}: {error.strerror}{path}. "
                f"{advice}, and try again."
            ) from error


def _reserve(shelf: Shelf, coordinates: Coordinates) -> Stamp:
    version = coordinates.version
    stamp = Stamp.after([*filter(None, shelf.files(version)), *shelf.reserved(version)])
    shelf.reservation(version, stamp).touch()
    return stamp
